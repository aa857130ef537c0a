// Shares the rows of an image's regions among threads. Starting in the middle of a region costs
// the rows of its halo, so a region is cut only when a thread has nothing else to do.
#pragma once

#include <algorithm>
#include <deque>
#include <mutex>

#include "cpu/int8/kernels.h"

namespace armcuda::cpu::int8 {

class SharedRows {
 public:
  // Rows of one region. Another thread may take its end away at any time.
  struct Part {
    int region;
    Span rows;  // those that are not begun
    double work_per_row;
  };

  // Before any thread starts. `rows` begin on a band.
  void add(const Part& part) {
    const auto is_longer = [](const Part& a, const Part& b) { return work(a) > work(b); };
    parts_.insert(std::upper_bound(parts_.begin(), parts_.end(), part, is_longer), part);
  }

  // The longest part that nobody has, or else half of the longest that somebody has, or null.
  // `top` becomes its first row.
  Part* take(int& top) {
    const std::lock_guard lock(mutex_);
    if (taken_ == parts_.size() && !cut_longest()) return nullptr;
    top = parts_[taken_].rows.begin;
    return &parts_[taken_++];
  }

  // Whether the part's next band is still this thread's to make.
  bool begin_band(Part& part) {
    const std::lock_guard lock(mutex_);
    return (part.rows.begin += kBandRows) - kBandRows < part.rows.end;
  }

  double work_left() {
    const std::lock_guard lock(mutex_);
    double left = 0;
    for (const Part& part : parts_)
      left += std::max(part.rows.end - part.rows.begin, 0) * part.work_per_row;
    return left;
  }

 private:
  // With fewer rows than this, computing their halo again takes as long as the cut saves.
  static constexpr int kFewestRows = 3 * kBandRows;

  static double work(const Part& part) {
    const int rows = part.rows.end - part.rows.begin;
    return rows < 2 * kFewestRows ? 0 : rows * part.work_per_row;
  }

  bool cut_longest() {
    const auto is_shorter = [](const Part& a, const Part& b) { return work(a) < work(b); };
    const auto longest = std::max_element(parts_.begin(), parts_.end(), is_shorter);
    if (longest == parts_.end() || work(*longest) == 0) return false;
    Part half = *longest;
    half.rows.begin += round_up((half.rows.end - half.rows.begin) / 2, kBandRows);
    longest->rows.end = half.rows.begin;
    parts_.push_back(half);
    return true;
  }

  std::mutex mutex_;
  std::deque<Part> parts_;  // which never move as it grows
  size_t taken_ = 0;
};

}  // namespace armcuda::cpu::int8
