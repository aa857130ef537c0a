// A kernel of its own, so that the convolutions never write to the host's memory.
#include "cuda/launch.h"
#include "cuda/ptx.h"
#include "cuda/range.h"

namespace armcuda::cuda {
namespace {

__global__ void range_kernel(uint32_t* peak, uint8_t* flag) {
  if (threadIdx.x == 0 && bits_as<float>(*peak) > kLargestHalf) *flag = 1, *peak = 0;
}

}  // namespace

void flag_overflow(uint8_t* flag, const LaunchContext& context) {
  launch(range_kernel, 1, kWarpSize, 0, context.stream, context.peak, flag);
}

}  // namespace armcuda::cuda
