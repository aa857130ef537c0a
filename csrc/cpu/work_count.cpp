#include "cpu/work_count.h"

#include <algorithm>
#include <deque>
#include <map>

#include "cpu/task_runner.h"

namespace armcuda::cpu {
namespace {

struct CountedRegion {
  CountedRegion(const PackedProgram& program, const Region& region, const ImageView& source)
      : work(program, region, {source, source, nullptr}),
        schedule(program, work.region, work.height) {}

  double work_left_for_each_thread() const {
    return work.region.patches * work.program.work_per_pixel * schedule.share_left() /
           (threads + 1);
  }

  // Adds the task to the count, and returns its work.
  double count(const Task& task, WorkCount& counted) const {
    const PackedLayer& layer = work.program.layers[task.layer];
    std::vector<Span> spans;
    const auto pixels = [&] {
      int sum = 0;
      for (const Span span : spans) sum += span.end - span.begin;
      return sum;
    };
    work.find_spans(task, spans);
    const double amount = layer.work_per_pixel * pixels() * layer.band;
    counted.total += amount;
    counted.context += amount;
    counted.longest_task = std::max(counted.longest_task, amount);
    for (int y = work.lines_of(task).begin; y < work.lines_of(task).end; ++y) {
      work.region.find_spans(layer.zoom, 0, {y, y + 1}, {0, work.width * layer.zoom}, 1, spans);
      counted.context -= layer.work_per_pixel * pixels();
    }
    return amount;
  }

  RegionWork work;
  Schedule schedule;
  int threads = 0, idle_threads = 0;
};

}  // namespace

WorkCount count_work(const std::vector<PackedProgram>& programs, const std::vector<Region>& regions,
                     const ImageView& source, int threads) {
  std::deque<CountedRegion> all;
  for (const Region& region : regions) {
    if (region.branch) all.emplace_back(programs[region.branch - 1], region, source);
  }
  WorkCount counted;
  std::multimap<double, std::pair<CountedRegion*, Task>> endings;
  for (int free_threads = threads; !all.empty();) {
    for (; free_threads > 0; --free_threads) {
      auto chosen = std::find_if(all.begin(), all.end(), [](auto& each) { return !each.threads; });
      if (chosen == all.end()) {
        chosen = std::max_element(all.begin(), all.end(), [](auto& a, auto& b) {
          return a.work_left_for_each_thread() < b.work_left_for_each_thread();
        });
      }
      ++chosen->threads, ++chosen->idle_threads;
    }
    for (CountedRegion& region : all) {
      for (; region.idle_threads > 0; --region.idle_threads) {
        const std::optional<Task> task = region.schedule.begin_task(region.threads);
        if (!task) break;
        endings.insert({counted.elapsed + region.count(*task, counted), {&region, *task}});
      }
    }
    if (endings.empty()) break;
    const auto [time, ending] = *endings.begin();
    const auto [region, task] = ending;
    endings.erase(endings.begin());
    counted.elapsed = time;
    region->schedule.end_task(task);
    ++region->idle_threads;
    if (region->schedule.all_begun()) std::swap(free_threads, region->idle_threads);
  }
  return counted;
}

}  // namespace armcuda::cpu
