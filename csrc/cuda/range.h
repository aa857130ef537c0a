// Keeps a value beyond fp16's range from silently turning the picture black.
#pragma once

#include "cuda/ptx.h"

namespace armcuda::cuda {

// `peak` is the largest magnitude that this thread has stored at a pixel that bears on the result.
__device__ __forceinline__ void report_peak(float peak, const LaunchContext& context) {
  if (peak <= kLargeValue) return;
  if (context.peak) {
    atomicMax(context.peak, bits_as<uint32_t>(peak));  // positive floats sort as their bits do
  } else if (peak > kLargestHalf) {
    stop_device("armcuda: the model's values are beyond the range of fp16: run it on the CPU");
  }
}

}  // namespace armcuda::cuda
