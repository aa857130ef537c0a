// The one separable filter, which takes pictures and the planes of frames to any size.
#pragma once

#include <vector>

#include "cpu/dispatch.h"
#include "cpu/job.h"

namespace armcuda::cpu {

// They run at once, so none may read what another writes.
std::unique_ptr<Work> resample(const Kernels& kernels, const std::vector<Resampling>& resamplings);

}  // namespace armcuda::cpu
