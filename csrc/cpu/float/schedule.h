// The order in which a region's layers make their rows. It knows nothing of pixels or of threads.
#pragma once

#include <optional>
#include <vector>

#include "cpu/float/packing.h"
#include "cpu/region.h"

namespace armcuda::cpu {

// The unit of work: one band of rows of one layer. Tasks that run at once share no output, and a
// task's result does not depend on what else runs, so neither does the image's on the threads.
struct Task {
  int layer, top;
  int wave;
};

// A wave is what every layer must add for a few more rows of the result. Waves go in order, each
// from the first layer to the last, so only a few rows of each layer exist at a time. Further
// threads start on the next waves, one behind the other.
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
    bool offered = false;  // whether `next` is in `ready_`
  };

  void offer_next_task(int layer);

  const PackedProgram& program_;
  int top_;
  std::vector<Progress> progress_;
  std::vector<Task> ready_;  // the next task of each layer that has its inputs
  std::vector<Task> running_;
  int task_count_ = 0, tasks_left_;
};

}  // namespace armcuda::cpu
