#pragma once

#include <vector>

#include "planes/kernels.h"

namespace armcuda::planes {

// The kernels that this processor runs, fastest first.
std::vector<const Kernels*> usable_kernels();

}  // namespace armcuda::planes
