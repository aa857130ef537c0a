// The int8 executor, for a chain of 3x3 layers on one plane or on colour. It is safe from any
// number of threads, and its networks give the same bits for any threads and any instruction set.
#pragma once

#include <vector>

#include "cpu/dispatch.h"
#include "cpu/int8/packing.h"
#include "cpu/job.h"

namespace armcuda::cpu::int8 {

class Int8Engine {
 public:
  // One network for each branch from 1 up, all with the same channels. `kernels` must have int8.
  Int8Engine(const std::vector<IntegerNetwork>& networks, int scale, const Kernels& kernels);

  int scale() const { return scale_; }
  int branch_count() const { return int(branches_.size()); }

  bool is_colour() const { return channels_ == 3; }

  // In colour it takes any images. Otherwise both have one channel, of uint8 or uint16.
  std::unique_ptr<Work> upscale(const ImageView& source, const ImageView& target, int patch,
                                const uint8_t* branches) const;

 private:
  struct Branch {
    std::vector<PackedLayer> layers;  // none for interpolation
    int64_t work;                     // for one pixel
  };

  class Upscaling;
  class BandRunner;

  const Kernels& kernels_;
  int scale_, channels_;
  std::vector<Branch> branches_;
  std::vector<int32_t> bicubic_;  // for a plane
};

}  // namespace armcuda::cpu::int8
