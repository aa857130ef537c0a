#pragma once

#include <vector>

#include "cpu/kernels.h"

namespace armcuda::cpu {

// The kernels that this processor runs, fastest first.
std::vector<const Kernels*> usable_kernels();

// Whether int16 products are faster than fp32 with these kernels on this processor.
bool gains_from_integers(const Kernels& kernels);

// The kernels for a network with at most this many channels, which may not fill `best`'s vectors.
const Kernels& kernels_for_width(const Kernels& best, int channels);

}  // namespace armcuda::cpu
