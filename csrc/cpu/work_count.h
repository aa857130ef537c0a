// How a plan would spread over more cores than are at hand, by counting instead of timing.
#pragma once

#include <vector>

#include "cpu/packing.h"
#include "cpu/region.h"

namespace armcuda::cpu {

// In the engine's estimate of vector operations. Interpolation counts as none.
struct WorkCount {
  double total = 0, longest_task = 0;
  double context = 0;  // the part of `total` that lies outside the regions
  double elapsed = 0;  // until the last of the threads ends
};

// Plays the engine's own schedule, with each task taking as long as its work.
WorkCount count_work(const std::vector<PackedProgram>& programs, const std::vector<Region>& regions,
                     const ImageView& source, int threads);

}  // namespace armcuda::cpu
