// The int8 engine, for a chain of 3x3 layers on one plane. Its calls are safe from any number of
// threads, and its results are the same for any threads and any instruction set.
#pragma once

#include <functional>
#include <vector>

#include "cpu/int8/packing.h"
#include "cpu/region.h"

namespace armcuda::cpu::int8 {

class Int8Engine {
 public:
  // One network for each branch from 1 up.
  Int8Engine(const std::vector<IntegerNetwork>& networks, int scale, const Int8Kernels& kernels);

  int scale() const { return scale_; }
  int branch_count() const { return int(branches_.size()); }

  // Both images have one channel, of uint8 or uint16.
  void upscale(const ImageView& source, const ImageView& target, int patch, const uint8_t* branches,
               int threads) const;

 private:
  struct Branch {
    std::vector<PackedLayer> layers;  // none for interpolation
    int64_t work;                     // for one pixel
  };

  // From `first_row` down, for as long as `begin_band` agrees.
  void run_rows(const Region& region, int first_row, const std::function<bool()>& begin_band,
                const ImageView& source, const ImageView& target) const;

  const Int8Kernels& kernels_;
  int scale_;
  std::vector<Branch> branches_;
  std::vector<int32_t> bicubic_;
};

}  // namespace armcuda::cpu::int8
