// Writes a region's rows of the result, from the top down, with the interpolation added.
#pragma once

#include <vector>

#include "cpu/dispatch.h"
#include "cpu/memory.h"
#include "cpu/region.h"

namespace armcuda::cpu {

// One row of the last layer's outputs.
struct LearnedRow {
  const float* floats = nullptr;  // at `origin`, and at the sub-pixel row wanted
  int origin = 0;                 // in the last layer's source pixels
  int step = 0, upscale = 1;
  int plane_stride = 0;  // if not 0, the row is already shuffled, as [channel][x]
};

class ResultWriter {
 public:
  ResultWriter(const Kernels& kernels, const ImageView& source, const ImageView& target,
               const Region& region, Interpolation kind, float weight, Scratch& scratch);

  void write(int target_y, LearnedRow learned);

 private:
  static constexpr int kKeptRows = 4;

  const float* stretched(int y);

  const Kernels& kernels_;
  const ImageView &source_, &target_;
  const Region& region_;
  Interpolation kind_;
  float weight_;  // of the interpolation
  int scale_, stride_;
  uint32_t mask_ = 0;
  std::vector<Span> spans_;
  float* rows_;  // [kKeptRows][channel][x]
  int kept_[kKeptRows];
};

}  // namespace armcuda::cpu
