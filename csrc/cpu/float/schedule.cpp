#include "cpu/float/schedule.h"

#include <algorithm>
#include <climits>
#include <utility>

namespace armcuda::cpu {

Schedule::Schedule(const PackedProgram& program, const Region& region, int height)
    : program_(program), top_(region.top) {
  for (const PackedLayer& layer : program.layers) {
    const int top = std::max(region.top * layer.zoom - layer.halo, 0);
    const int bottom = std::min(region.bottom() * layer.zoom + layer.halo, height * layer.zoom);
    // Bands end where their readers' bands need them to, so that no rows are kept waiting.
    const int boundary =
        round_up(region.top * layer.zoom + layer.lead, layer.is_aligned() ? kTile : 1);
    const int first = boundary - round_up(boundary - top, layer.band);
    const int bands = divide_up(bottom - first, layer.band);
    progress_.push_back({first, first, first, first + bands * layer.band});
    task_count_ += bands;
  }
  tasks_left_ = task_count_;
  for (size_t layer = 0; layer < progress_.size(); ++layer) offer_next_task(int(layer));
}

std::optional<Task> Schedule::begin_task(int threads) {
  // The deepest layer goes first, while its inputs are cached; or else the weights matter more.
  const auto order = [&](const Task& task) {
    const PackedLayer& layer = program_.layers[task.layer];
    if (layer.makes_points) return std::pair(task.wave, INT_MIN);  // while its pixels are cached
    const bool keeps_weights = program_.wave_rows > kTile && layer.zoom * layer.upscale == 1;
    return std::pair(task.wave, keeps_weights ? task.layer : -task.layer);
  };
  const auto earliest = std::min_element(ready_.begin(), ready_.end(),
                                         [&](auto& a, auto& b) { return order(a) < order(b); });
  if (earliest == ready_.end()) return {};
  const Task task = *earliest;
  // Behind a thread that has lost its core, rows would otherwise pile up without a limit.
  for (const Task& other : running_) {
    if (task.wave > other.wave + 2 * threads) return {};
  }
  ready_.erase(earliest);
  running_.push_back(task);
  progress_[task.layer].next += program_.layers[task.layer].band;
  progress_[task.layer].offered = false;
  --tasks_left_;
  offer_next_task(task.layer);
  return task;
}

void Schedule::end_task(const Task& task) {
  running_.erase(std::find_if(running_.begin(), running_.end(), [&](const Task& other) {
    return other.layer == task.layer && other.top == task.top;
  }));
  Progress& progress = progress_[task.layer];
  progress.complete = progress.next;
  for (const Task& other : running_) {
    if (other.layer == task.layer) progress.complete = std::min(progress.complete, other.top);
  }
  for (const int reader : program_.layers[task.layer].readers) offer_next_task(reader);
}

Span Schedule::rows_of(int value) const {
  const int upscale = program_.layers[value].upscale;
  return {progress_[value].first * upscale, progress_[value].end * upscale};
}

int Schedule::first_row_in_use(int value) const {
  int first = progress_[value].complete * program_.layers[value].upscale;
  for (const int reader : program_.layers[value].readers) {
    const Progress& progress = progress_[reader];
    if (progress.complete < progress.end) {
      first = std::min(first, progress.complete - program_.layers[reader].radius());
    }
  }
  return first;
}

void Schedule::offer_next_task(int index) {
  const PackedLayer& layer = program_.layers[index];
  const auto all_reach = [&](const std::vector<int>& values, int row) {
    return std::all_of(values.begin(), values.end(), [&](int value) {
      const Progress& made = progress_[value];
      return made.complete == made.end || made.complete * program_.layers[value].upscale >= row;
    });
  };
  Progress& progress = progress_[index];
  const int bottom = progress.next + layer.band;
  if (progress.offered || bottom > progress.end ||
      !all_reach(layer.sources, bottom + layer.radius()) ||
      !all_reach(layer.pointwise_operands, bottom)) {
    return;
  }
  progress.offered = true;
  const int served_row = progress.next - layer.lead - top_ * layer.zoom;
  ready_.push_back(
      {index, progress.next, divide_down(served_row, program_.wave_rows * layer.zoom)});
}

}  // namespace armcuda::cpu
