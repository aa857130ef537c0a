// Keeps a value beyond fp16's range from silently turning the picture black.
#pragma once

#include "cuda/types.h"

namespace armcuda::cuda {

constexpr float kLargestHalf = 65504;
constexpr float kLargeValue = 1024;  // a model that stays below this is far from overflowing

// For a caller that does not wait to read `context.peak`: queues an assertion on it.
void assert_half_range(const LaunchContext& context);

}  // namespace armcuda::cuda
