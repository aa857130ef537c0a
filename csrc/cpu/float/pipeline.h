// Shares a plan's regions among threads.
#pragma once

#include <vector>

#include "cpu/float/task_runner.h"
#include "cpu/job.h"

namespace armcuda::cpu {

// Each thread takes a region of its own while there are any, and then helps with the one that has
// the most work left for each of its threads. `programs` are those of branch 1 and up.
std::unique_ptr<Work> run_regions(const std::vector<PackedProgram>& programs,
                                  const Kernels& kernels, std::vector<Region> regions,
                                  const Images& images);

}  // namespace armcuda::cpu
