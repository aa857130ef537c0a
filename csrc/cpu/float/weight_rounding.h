// Turns a packed layer's weights into the pairs of int16 that `simd/integer.h` multiplies.
#pragma once

#include "cpu/float/packing.h"

namespace armcuda::cpu {

// The layer's panels must take their slots in pairs, and hold `points` sets of weights each.
void round_weights(PackedLayer& layer, int points, int lanes);

}  // namespace armcuda::cpu
