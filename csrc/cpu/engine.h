// The CPU engine. Its calls are safe from any number of threads.
#pragma once

#include <utility>
#include <vector>

#include "core/planner.h"
#include "cpu/packing.h"
#include "cpu/work_count.h"

namespace armcuda::cpu {

class Engine {
 public:
  // One program for each branch from 1 up. With `integers`, wide layers multiply in int16.
  Engine(const std::vector<Program>& programs, const Kernels& kernels, bool integers);
  Engine(const Engine&) = delete;

  int scale() const { return scale_; }
  int branch_count() const { return int(programs_.size()) + 1; }

  bool uses_integers(int branch) const;

  // The lowest and highest sample. If any is NaN, so is one of these.
  std::pair<float, float> value_range(const ImageView& image) const;

  void edge_scores(const ImageView& image, int patch, EdgeOperator op, int threads,
                   int32_t* scores) const;

  // Sets the entry of `wild` for each patch on which a gated network has left the range of colours
  // far behind. It is then unstable there, and multiplies any error of rounding.
  void upscale(const ImageView& source, const ImageView& target, int patch, const uint8_t* branches,
               int threads, uint8_t* wild) const;

  WorkCount count_work(PatchGrid grid, const uint8_t* branches, int threads) const;

  // The rate of bare multiply-adds, against which benchmarks are read.
  double peak_gflops(int threads) const;

 private:
  std::vector<Region> regions_by_work(PatchGrid grid, const uint8_t* branches) const;

  const Kernels& kernels_;
  int scale_;
  std::vector<PackedProgram> programs_;
};

}  // namespace armcuda::cpu
