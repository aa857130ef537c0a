// The float executor, which runs any program. Once packed, it is safe from any number of threads.
#pragma once

#include <vector>

#include "cpu/float/packing.h"
#include "cpu/job.h"

namespace armcuda::cpu {

class FloatEngine {
 public:
  explicit FloatEngine(const Kernels& kernels) : kernels_(kernels) {}
  FloatEngine(const FloatEngine&) = delete;

  // Must be done once, before any other call. There is one program for each branch from 1 up. With
  // `integers`, wide layers multiply in int16.
  std::unique_ptr<Work> pack(std::vector<Program> programs, bool integers);

  int scale() const { return scale_; }
  int branch_count() const { return int(programs_.size()) + 1; }

  bool uses_integers(int branch) const;

  // Sets the entry of `unstable` for each patch on which a gated network's result lies far outside
  // the range of colours. There the network multiplies any error of rounding.
  std::unique_ptr<Work> upscale(const ImageView& source, const ImageView& target, int patch,
                                const uint8_t* branches, uint8_t* unstable) const;

 private:
  const Kernels& kernels_;
  int scale_ = 0;
  std::vector<PackedProgram> programs_;
};

}  // namespace armcuda::cpu
