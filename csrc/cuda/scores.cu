// The edge score of each patch, its bin and its branch, in one kernel with a block to a patch.
#include "cuda/launch.h"
#include "cuda/ptx.h"
#include "cuda/routing.h"
#include "cuda/samples.h"

namespace armcuda::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarpSize;

__global__ void __launch_bounds__(kThreads)
    score_kernel(const ImageView image, int patch, EdgeOperator op,
                 const __grid_constant__ BranchTable table, int32_t* scores, uint8_t* branches) {
  int* const warp_sums = shared_memory<int>();
  uint8_t* const levels = reinterpret_cast<uint8_t*>(warp_sums + kWarps);  // with a border of 1
  const int columns = divide_up(image.width, patch);
  const int top = blockIdx.x / columns * patch, left = blockIdx.x % columns * patch;
  const int height = least(patch, image.height - top), width = least(patch, image.width - left);
  const int pitch = width + 2;

  with_sample_type(image.type, [&](auto type) {
    ImageView typed = image;
    typed.type = type;
    for (int index = threadIdx.x; index < (height + 2) * pitch; index += kThreads) {
      const int y = scored_pixel(op, index / pitch - 1, top, height, image.height);
      const int x = scored_pixel(op, index % pitch - 1, left, width, image.width);
      levels[index] = uint8_t(load_grey_level(typed, y, x));
    }
  });
  __syncthreads();

  int sum = 0;
  for (int index = threadIdx.x; index < height * width; index += kThreads) {
    const uint8_t* const centre = levels + (index / width + 1) * pitch + index % width + 1;
    sum += doubled_edge(op, centre - pitch, centre, centre + pitch);
  }
  for (int distance = kWarpSize / 2; distance > 0; distance /= 2) {
    sum += __shfl_xor_sync(~0u, sum, distance);
  }
  if (threadIdx.x % kWarpSize == 0) warp_sums[threadIdx.x / kWarpSize] = sum;
  __syncthreads();

  if (threadIdx.x != 0) return;
  for (int warp = 1; warp < kWarps; ++warp) sum += warp_sums[warp];
  const int score = patch_score(sum, height * width);
  if (scores) scores[blockIdx.x] = score;
  if (branches) branches[blockIdx.x] = table.branch_of_bin[table.bins.of(score)];
}

}  // namespace

void score_patches(const ImageView& image, int patch, EdgeOperator op, const BranchTable& table,
                   int32_t* scores, uint8_t* branches, Stream stream) {
  const int patches = divide_up(image.height, patch) * divide_up(image.width, patch);
  const int shared_bytes = kWarps * sizeof(int) + (patch + 2) * (patch + 2);
  launch(score_kernel, patches, kThreads, shared_bytes, stream, image, patch, op, table, scores,
         branches);
}

}  // namespace armcuda::cuda
