// Runs a plan's regions on the pool's threads.
#pragma once

#include <vector>

#include "cpu/float/task_runner.h"

namespace armcuda::cpu {

// Each thread takes a region of its own while there are any, and then helps with the one that has
// the most work left for each of its threads. `programs` are those of branch 1 and up.
void run_regions(const std::vector<PackedProgram>& programs, const Kernels& kernels,
                 const std::vector<Region>& regions, const Images& images, int threads);

}  // namespace armcuda::cpu
