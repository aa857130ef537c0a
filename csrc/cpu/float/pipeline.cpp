#include "cpu/float/pipeline.h"

#include <algorithm>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>

#include "cpu/pixels.h"

namespace armcuda::cpu {
namespace {

// One region's way through a program, which any number of threads may share.
class Pipeline {
 public:
  Pipeline(const PackedProgram& program, const Region& region, const Images& images)
      : work_(program, region, images),
        schedule_(program, work_.region, work_.height),
        store_(program, schedule_, work_.region.left, work_.region_width) {}

  // What one thread keeps between its tasks.
  struct Member {
    explicit Member(Pipeline& pipeline)
        : runner(pipeline.work_, pipeline.store_), thread(pipeline.threads_++) {}

    TaskRunner runner;
    int thread;
    std::vector<Span> spans;
  };

  double work_left() {
    const std::lock_guard lock(mutex_);
    return failed_ ? 0
                   : work_.region.patches * work_.program.work_per_pixel * schedule_.share_left();
  }

  double work_left_for_each_thread() { return work_left() / (threads_ + 1); }

  // Runs one task, or waits for another thread's to end. Returns false once all have been begun.
  bool step(Member& member) {
    try {
      return run_next_task(member);
    } catch (...) {
      const std::lock_guard lock(mutex_);
      failed_ = true;
      progressed_.notify_all();
      throw;
    }
  }

 private:
  bool run_next_task(Member& member) {
    std::unique_lock lock(mutex_);
    do {
      if (schedule_.all_begun() || failed_) return false;
      const std::optional<Task> task = schedule_.begin_task(threads_);
      if (!task) return progressed_.wait(lock), true;
      work_.find_spans(*task, member.spans);
      if (!member.spans.empty()) {
        allocate_rows(*task, member.thread);
        lock.unlock();
        member.runner.run(*task, member.spans);
        lock.lock();
      }
      schedule_.end_task(*task);
      release_rows(work_.program.layers[task->layer], member.thread);
      progressed_.notify_all();
    } while (member.spans.empty());
    return true;
  }

  void allocate_rows(const Task& task, int thread) {
    const PackedLayer& layer = work_.program.layers[task.layer];
    if (layer.readers.empty()) return;
    const Span lines = work_.lines_of(task);
    store_.allocate(task.layer, {lines.begin * layer.upscale, lines.end * layer.upscale}, thread);
  }

  void release_rows(const PackedLayer& reader, int thread) {
    for (const auto* values : {&reader.sources, &reader.pointwise_operands}) {
      for (const int value : *values)
        store_.release_above(value, schedule_.first_row_in_use(value), thread);
    }
  }

  const RegionWork work_;
  std::atomic<int> threads_ = 0;
  std::mutex mutex_;  // guards all below, but for the rows that a running task uses
  std::condition_variable progressed_;
  Schedule schedule_;
  RowStore store_;
  bool failed_ = false;
};

class Regions : public Work {
 public:
  Regions(const std::vector<PackedProgram>& programs, const Kernels& kernels,
          std::vector<Region> regions, const Images& images)
      : programs_(programs),
        kernels_(kernels),
        regions_(std::move(regions)),
        images_(images),
        most_open_(size_t(std::max(kRowMemoryLimit / programs.back().row_bytes, 1.0))) {
    // The longest start first, so that the threads end together.
    std::stable_sort(regions_.begin(), regions_.end(),
                     [&](const Region& a, const Region& b) { return work_of(a) > work_of(b); });
    useful_threads = 0;
    for (const Region& region : regions_) {
      // A thread needs a band of rows to itself, and several to be worth waking.
      const int rows = std::min(region.bottom(), images.source.height) - region.top;
      useful_threads += region.branch ? divide_up(rows, 2 * kTile) : 1;
    }
  }

  std::unique_ptr<Worker> new_worker() override { return std::make_unique<RegionWorker>(*this); }

  double share_done() override {
    const std::lock_guard lock(mutex_);
    double total = 0, left = 0;
    for (size_t index = 0; index < regions_.size(); ++index) {
      total += work_of(regions_[index]);
      if (index >= next_) left += work_of(regions_[index]);
    }
    for (const auto& pipeline : open_) left += pipeline->work_left();
    return total > 0 ? std::max(1 - left / total, 0.0) : double(next_) / (regions_.size() + 1);
  }

 private:
  struct RegionWorker : Worker {
    explicit RegionWorker(Regions& work) : work(work) {}

    bool step() override {
      if (!pipeline && !work.assign(pipeline)) return false;
      if (!pipeline) return true;
      if (!member) member.emplace(*pipeline);
      if (pipeline->step(*member)) return true;
      member.reset();
      work.close(pipeline);
      pipeline.reset();
      return true;
    }

    Regions& work;
    std::shared_ptr<Pipeline> pipeline;
    std::optional<Pipeline::Member> member;
  };

  double work_of(const Region& region) const {
    return region.branch ? region.patches * programs_[region.branch - 1].work_per_pixel : 0;
  }

  // Finds a thread a pipeline, or interpolates a region. Returns false if nothing is left.
  bool assign(std::shared_ptr<Pipeline>& pipeline) {
    std::unique_lock lock(mutex_);
    if (next_ == regions_.size() || open_.size() >= most_open_) {
      if (open_.empty()) return false;
      pipeline = *std::max_element(open_.begin(), open_.end(), [](const auto& a, const auto& b) {
        return a->work_left_for_each_thread() < b->work_left_for_each_thread();
      });
    } else if (const Region& region = regions_[next_++]; region.branch) {
      pipeline = std::make_shared<Pipeline>(programs_[region.branch - 1], region, images_);
      open_.push_back(pipeline);
    } else {
      lock.unlock();
      interpolate(kernels_, region, images_.source, images_.target);
    }
    return true;
  }

  void close(const std::shared_ptr<Pipeline>& pipeline) {
    const std::lock_guard lock(mutex_);
    open_.erase(std::remove(open_.begin(), open_.end(), pipeline), open_.end());
  }

  const std::vector<PackedProgram>& programs_;
  const Kernels& kernels_;
  std::vector<Region> regions_;
  const Images images_;
  const size_t most_open_;
  std::mutex mutex_;  // guards the two below
  size_t next_ = 0;
  std::vector<std::shared_ptr<Pipeline>> open_;
};

}  // namespace

std::unique_ptr<Work> run_regions(const std::vector<PackedProgram>& programs,
                                  const Kernels& kernels, std::vector<Region> regions,
                                  const Images& images) {
  return std::make_unique<Regions>(programs, kernels, std::move(regions), images);
}

}  // namespace armcuda::cpu
