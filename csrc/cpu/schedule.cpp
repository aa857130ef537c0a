#include "cpu/schedule.h"

#include <algorithm>
#include <climits>

namespace armcuda::cpu {

Schedule::Schedule(const PackedProgram& program, const Region& region, int height)
    : program_(program), ready_(divide_up(int(program.layers.size()), 64)) {
  for (const PackedLayer& layer : program.layers) {
    const int top = std::max(region.top * layer.zoom - layer.halo, 0);
    const int bottom = std::min(region.bottom() * layer.zoom + layer.halo, height * layer.zoom);
    // Bands end where their readers' bands need them to, so that no rows are kept waiting.
    const int boundary = region.top * layer.zoom + layer.lead;
    const int first = boundary - round_up(boundary - top, layer.band);
    const int bands = divide_up(bottom - first, layer.band);
    progress_.push_back({first, first, first, first + bands * layer.band});
    task_count_ += bands;
  }
  tasks_left_ = task_count_;
  for (size_t layer = 0; layer < progress_.size(); ++layer) update_readiness(int(layer));
}

std::optional<Task> Schedule::begin_task(int threads) {
  int word = int(ready_.size()) - 1;
  while (word >= 0 && !ready_[word]) --word;
  if (word < 0) return {};
  const int layer = 64 * word + 63 - __builtin_clzll(ready_[word]);
  if (layer == 0 && !may_load(threads)) return {};
  loaded_bands_ += layer == 0;
  running_.push_back({layer, progress_[layer].next, loaded_bands_});
  progress_[layer].next += program_.layers[layer].band;
  --tasks_left_;
  update_readiness(layer);
  return running_.back();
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
  for (const int reader : program_.layers[task.layer].readers) update_readiness(reader);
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

void Schedule::update_readiness(int index) {
  const PackedLayer& layer = program_.layers[index];
  const auto all_reach = [&](const std::vector<int>& values, int row) {
    return std::all_of(values.begin(), values.end(), [&](int value) {
      const Progress& made = progress_[value];
      return made.complete == made.end || made.complete * program_.layers[value].upscale >= row;
    });
  };
  const int bottom = progress_[index].next + layer.band;
  const bool ready = bottom <= progress_[index].end &&
                     all_reach(layer.sources, bottom + layer.radius()) &&
                     all_reach(layer.pointwise_operands, bottom);
  const uint64_t bit = uint64_t(1) << index % 64;
  ready_[index / 64] = ready ? ready_[index / 64] | bit : ready_[index / 64] & ~bit;
}

// Behind a thread that has lost its core, rows would otherwise pile up without a limit.
bool Schedule::may_load(int threads) const {
  return running_.empty() || loaded_bands_ - running_.front().loaded_bands < 2 * threads;
}

}  // namespace armcuda::cpu
