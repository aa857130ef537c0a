// The order in which a region's layers make their rows. It knows nothing of pixels or of threads.
#pragma once

#include <optional>
#include <vector>

#include "cpu/packing.h"
#include "cpu/region.h"

namespace armcuda::cpu {

// The unit of work: one band of rows of one layer. Tasks that run at once share no output, and a
// task's result does not depend on what else runs, so neither does the image's on the threads.
struct Task {
  int layer, top;
  int loaded_bands;  // of the image, when the task began
};

// The deepest layer that has its inputs goes first, and the image is read only when none has. So a
// band of new rows runs through all the layers, and only a few rows of each exist at a time. More
// threads mean more such bands, one behind the other.
class Schedule {
 public:
  // `region` and `height` count pixels of value 0.
  Schedule(const PackedProgram& program, const Region& region, int height);

  // A task whose inputs are complete, if there is one. `threads` share the region.
  std::optional<Task> begin_task(int threads);
  void end_task(const Task& task);

  bool all_begun() const { return tasks_left_ == 0; }
  double share_left() const { return double(tasks_left_) / task_count_; }

  // The rows of a value that are made, in its own pixels.
  Span rows_of(int value) const;
  // No task will read a row of the value above this one again.
  int first_row_in_use(int value) const;

 private:
  // In rows of the layer's sources. Bands before `complete` have ended, those before `next` begun.
  struct Progress {
    int first, complete, next, end;
  };

  void update_readiness(int layer);
  bool may_load(int threads) const;

  const PackedProgram& program_;
  std::vector<Progress> progress_;
  std::vector<uint64_t> ready_;  // a bit for each layer
  std::vector<Task> running_;
  int task_count_ = 0, tasks_left_, loaded_bands_ = 0;
};

}  // namespace armcuda::cpu
