// Keeps a value beyond fp16's range from silently turning the picture black.
#pragma once

#include "cuda/types.h"

namespace armcuda::cuda {

constexpr float kLargestHalf = 65504;
constexpr float kLargeValue = 1024;  // a model that stays below this is far from overflowing

// For a caller that does not wait to read `context.peak`. If that has overflowed, the queued kernel
// clears it and sets `flag`, which is in pinned host memory.
void flag_overflow(uint8_t* flag, const LaunchContext& context);

}  // namespace armcuda::cuda
