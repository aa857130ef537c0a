// The int8 executor, for a chain of 3x3 layers on one plane. It is safe from any number of threads,
// and its results are the same for any threads and any instruction set.
#pragma once

#include <vector>

#include "cpu/int8/packing.h"
#include "cpu/job.h"

namespace armcuda::cpu::int8 {

class Int8Engine {
 public:
  // One network for each branch from 1 up.
  Int8Engine(const std::vector<IntegerNetwork>& networks, int scale, const Int8Kernels& kernels);

  int scale() const { return scale_; }
  int branch_count() const { return int(branches_.size()); }

  // Both images have one channel, of uint8 or uint16.
  std::unique_ptr<Work> upscale(const ImageView& source, const ImageView& target, int patch,
                                const uint8_t* branches) const;

 private:
  struct Branch {
    std::vector<PackedLayer> layers;  // none for interpolation
    int64_t work;                     // for one pixel
  };

  class Upscaling;
  class BandRunner;

  const Int8Kernels& kernels_;
  int scale_;
  std::vector<Branch> branches_;
  std::vector<int32_t> bicubic_;
};

}  // namespace armcuda::cpu::int8
