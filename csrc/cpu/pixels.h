// Work on pixels that needs no network.
#pragma once

#include "cpu/dispatch.h"
#include "cpu/region.h"

namespace armcuda::cpu {

// `scores` is [row][column] of patches.
void edge_scores(const Kernels& kernels, const ImageView& image, int patch, EdgeOperator op,
                 int threads, int32_t* scores);

// Enlarges the patches of one region by bicubic interpolation.
void interpolate(const Kernels& kernels, const Region& region, const ImageView& source,
                 const ImageView& target);

// The same for each patch whose entry in `branches` is 0.
void interpolate(const Kernels& kernels, const ImageView& source, const ImageView& target,
                 int patch, const uint8_t* branches, int threads);

}  // namespace armcuda::cpu
