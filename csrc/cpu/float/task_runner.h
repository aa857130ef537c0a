// One thread's part in a region: it runs the tasks that it is given, in memory of its own.
#pragma once

#include <vector>

#include "cpu/float/row_store.h"
#include "cpu/result_writer.h"

namespace armcuda::cpu {

struct Images {
  ImageView source, target;
  uint8_t* unstable;  // for each patch; see `FloatEngine::upscale`
};

// A program on a region of an image.
struct RegionWork {
  RegionWork(const PackedProgram& program, const Region& region, const Images& images);

  // The task's rows that lie in the image, and the columns of them to compute.
  Span lines_of(const Task& task) const;
  void find_spans(const Task& task, std::vector<Span>& spans) const;

  const PackedProgram& program;
  const ImageView &source, &target;
  uint8_t* unstable;
  const Region& image_region;
  // These count pixels of value 0, of which an unshuffled image has fewer.
  Region region;
  int height, width, region_width;
};

class TaskRunner {
 public:
  TaskRunner(const RegionWork& work, const RowStore& store);

  void run(const Task& task, const std::vector<Span>& spans);

 private:
  void load_image(Span lines, const std::vector<Span>& spans);
  void make_value(const Task& task, const std::vector<Span>& spans);
  void make_result(const Task& task, const std::vector<Span>& spans);
  void mark_unstable_patches(const float* learned, int y, const std::vector<Span>& spans) const;
  void convolve(const Task& task, const std::vector<Span>& spans, int origin);
  void append_blocks(std::vector<const float*>& pointers, int value, const float* row, int origin);
  void fill_surroundings(int value, Span lines, const std::vector<Span>& spans);

  const RegionWork& work_;
  const PackedProgram& program_;
  const RowStore& store_;
  int lanes_;
  Scratch scratch_{Scratch::kWorkspace};
  ResultWriter writer_;
  float* workspace_;
  float* discarded_;  // takes the rows of a band that lie outside the image
  int learned_stride_;
  float* learned_;  // a band of the last layer's outputs
  // Kept between tasks only to save allocations.
  std::vector<Span> local_spans_;
  std::vector<const float*> inputs_, operands_, tap_pointers_;
  std::vector<float*> outputs_;
};

}  // namespace armcuda::cpu
