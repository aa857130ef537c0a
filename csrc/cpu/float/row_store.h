// The rows of a region's values that exist now. A row's memory is reused once its readers have
// passed it, so memory depends on the network and not on the image.
#pragma once

#include <map>
#include <vector>

#include "cpu/float/schedule.h"
#include "cpu/memory.h"

namespace armcuda::cpu {

class RowStore {
 public:
  struct SpareRow {
    float* floats;
    int thread;  // that read it last, and may still have it in its cache
  };

  // A row is [block][x][lane].
  struct Rows {
    int origin;        // the x of a row's first pixel
    int block_stride;  // in floats
    int first;         // the y of `rows[0]`
    int first_kept;
    std::vector<float*> rows;
    std::vector<SpareRow>* spare;  // shared by values of one size

    // Null where the row is all zeros.
    float* at(int y) const {
      return y < first || y >= first + int(rows.size()) ? nullptr : rows[y - first];
    }
  };

  // The region's columns start at `left`, in pixels of value 0.
  RowStore(const PackedProgram& program, const Schedule& schedule, int left, int width);

  const Rows& operator[](int value) const { return values_[value]; }

  // As long as one block of any row of pixels.
  const float* zeros() const { return zeros_; }
  int longest_block() const { return longest_block_; }

  void allocate(int value, Span lines, int thread);
  void release_above(int value, int y, int thread);

 private:
  const PackedProgram& program_;
  Scratch scratch_{Scratch::kRows};
  std::vector<Rows> values_;
  std::map<int, std::vector<SpareRow>> spare_by_size_;
  int longest_block_ = 0;
  float* zeros_;
};

}  // namespace armcuda::cpu
