#include "cpu/float/pipeline.h"

#include <algorithm>
#include <condition_variable>
#include <memory>
#include <mutex>

#include "cpu/pixels.h"
#include "cpu/threads.h"

namespace armcuda::cpu {
namespace {

// Beyond this much in rows, threads share the regions under way and open no more.
constexpr double kRowMemoryLimit = 256 << 20;

// One region's way through a program, which any number of threads may share.
class Pipeline {
 public:
  Pipeline(const PackedProgram& program, const Region& region, const Images& images)
      : work_(program, region, images),
        schedule_(program, work_.region, work_.height),
        store_(program, schedule_, work_.region.left, work_.region_width) {}

  double work_left_for_each_thread() {
    const std::lock_guard lock(mutex_);
    const double work = work_.region.patches * work_.program.work_per_pixel;
    return failed_ ? 0 : work * schedule_.share_left() / (threads_ + 1);
  }

  // Returns when every task has been begun, and this thread's have ended.
  void take_part() {
    try {
      run_tasks();
    } catch (...) {
      const std::lock_guard lock(mutex_);
      failed_ = true;
      progressed_.notify_all();
      throw;
    }
  }

 private:
  void run_tasks() {
    TaskRunner runner(work_, store_);
    std::vector<Span> spans;
    std::unique_lock lock(mutex_);
    const int thread = threads_++;
    while (!schedule_.all_begun() && !failed_) {
      const std::optional<Task> task = schedule_.begin_task(threads_);
      if (!task) {
        progressed_.wait(lock);
        continue;
      }
      work_.find_spans(*task, spans);
      if (!spans.empty()) {
        allocate_rows(*task, thread);
        lock.unlock();
        runner.run(*task, spans);
        lock.lock();
      }
      schedule_.end_task(*task);
      release_rows(work_.program.layers[task->layer], thread);
      progressed_.notify_all();
    }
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
  std::mutex mutex_;  // guards all below, but for the rows that a running task uses
  std::condition_variable progressed_;
  Schedule schedule_;
  RowStore store_;
  int threads_ = 0;
  bool failed_ = false;
};

}  // namespace

void run_regions(const std::vector<PackedProgram>& programs, const Kernels& kernels,
                 const std::vector<Region>& regions, const Images& images, int threads) {
  const size_t most_open = size_t(std::max(kRowMemoryLimit / programs.back().row_bytes, 1.0));
  std::mutex mutex;
  size_t next = 0;
  std::vector<std::shared_ptr<Pipeline>> open;
  const auto busiest = [&] {
    const auto by_work = [](const auto& a, const auto& b) {
      return a->work_left_for_each_thread() < b->work_left_for_each_thread();
    };
    return *std::max_element(open.begin(), open.end(), by_work);
  };
  run_on_threads(threads, [&] {
    for (std::unique_lock lock(mutex); next < regions.size() || !open.empty(); lock.lock()) {
      const Region* region =
          next < regions.size() && open.size() < most_open ? &regions[next++] : nullptr;
      if (region && region->branch == 0) {
        lock.unlock();
        interpolate(kernels, *region, images.source, images.target);
        continue;
      }
      if (region) {
        const PackedProgram& program = programs[region->branch - 1];
        open.push_back(std::make_shared<Pipeline>(program, *region, images));
      }
      const std::shared_ptr<Pipeline> pipeline = region ? open.back() : busiest();
      lock.unlock();
      pipeline->take_part();
      const std::lock_guard relock(mutex);
      open.erase(std::remove(open.begin(), open.end(), pipeline), open.end());
    }
  });
}

}  // namespace armcuda::cpu
