// A separable filter that takes an image to any size.
#pragma once

#include <cstdint>

#include "core/image.h"

namespace armcuda::cpu {

// Output position `p` mixes `count` input positions, from `first[p]` on, by
// `weights[p * count ...]`. `first` never falls, and may reach outside the input.
struct Taps {
  const int32_t* first;
  const float* weights;
  int count;
};

// Takes 1 to 4 channels. With 2 or 4, the last is alpha and weighs the colour. Beyond an edge lies
// the opposite side if `wrap`, and else the edge's own pixel.
void resample(const ImageView& source, const ImageView& target, Taps rows, Taps columns, bool wrap,
              int threads);

}  // namespace armcuda::cpu
