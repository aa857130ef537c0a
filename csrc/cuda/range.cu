// A kernel of its own, as an assertion is a call, and would cost the convolutions registers.
#include "cuda/launch.h"
#include "cuda/ptx.h"
#include "cuda/range.h"

namespace armcuda::cuda {
namespace {

__global__ void range_kernel(const uint32_t* peak) {
  if (threadIdx.x == 0 && bits_as<float>(*peak) > kLargestHalf) {
    stop_device("armcuda: this model's values are beyond the range of fp16: run it on the CPU");
  }
}

}  // namespace

void assert_half_range(const LaunchContext& context) {
  launch(range_kernel, 1, kWarpSize, 0, context.stream, context.peak);
}

}  // namespace armcuda::cuda
