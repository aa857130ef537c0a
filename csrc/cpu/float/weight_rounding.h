// Turns a packed layer's weights into the pairs of int16 that `simd/integer.h` multiplies.
#pragma once

#include "cpu/float/packing.h"

namespace armcuda::cpu {

// All channels of an input share one step, so loud ones take precision from quiet ones. Training
// tends to give quiet channels large weights, which therefore say how to even them out. Takes the
// sum of each channel's squared weights, and gives its scale, or nothing if that would gain little.
std::vector<float> balancing_scales(const std::vector<double>& squares);

// The layer's panels must take their slots in pairs, and hold `points` sets of weights each.
void round_weights(PackedLayer& layer, int points, int lanes);

}  // namespace armcuda::cpu
