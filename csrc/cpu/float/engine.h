// The CPU engine. Its calls are safe from any number of threads.
#pragma once

#include <vector>

#include "core/planner.h"
#include "cpu/float/packing.h"
#include "cpu/region.h"

namespace armcuda::cpu {

class FloatEngine {
 public:
  // One program for each branch from 1 up. With `integers`, wide layers multiply in int16.
  FloatEngine(const std::vector<Program>& programs, const Kernels& kernels, bool integers);
  FloatEngine(const FloatEngine&) = delete;

  int scale() const { return scale_; }
  int branch_count() const { return int(programs_.size()) + 1; }

  bool uses_integers(int branch) const;

  // Sets the entry of `unstable` for each patch on which a gated network has left the range of
  // colours far behind. It is then unstable there, and multiplies any error of rounding.
  void upscale(const ImageView& source, const ImageView& target, int patch, const uint8_t* branches,
               int threads, uint8_t* unstable) const;

 private:
  std::vector<Region> regions_by_work(PatchGrid grid, const uint8_t* branches) const;

  const Kernels& kernels_;
  int scale_;
  std::vector<PackedProgram> programs_;
};

}  // namespace armcuda::cpu
