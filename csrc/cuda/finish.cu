// Interpolation in fp32: all of branch 0, and the end of a network that ran layer by layer.
#include "cuda/launch.h"
#include "cuda/stores.h"

namespace armcuda::cuda {
namespace {

constexpr int kRows = 4;  // of a block's tile, with a warp to each
constexpr int kPitch = kWarpSize + 2 * kInterpolationRadius;
constexpr int kSharedBytes = (kRows + 2 * kInterpolationRadius) * kPitch * sizeof(Colour);

// The learned part of one sample of the result.
__device__ __forceinline__ float stored_sample(const StoredResult& result, int y, int x,
                                               int colour) {
  const int upscale = result.order.upscale;
  const int channel = result.order.channel(y % upscale, colour, x % upscale);
  const Chunk* const plane =
      result.planes + int64_t(channel / kChunkChannels) * result.bounds.area();
  const Chunk& chunk = plane[(y / upscale - result.bounds.top) * result.bounds.width() +
                             x / upscale - result.bounds.left];
  return unpack_half(chunk.pairs[channel % kChunkChannels / 2], channel % 2);
}

// Unless it is told that four blocks a processor are enough, the assembler spills to fit more.
// At x4 its own choice (0) is best.
template <int kScale>
__global__ void __launch_bounds__(kRows* kWarpSize, kScale == 4 ? 0 : 4)
    finish_kernel(const Images images, const __grid_constant__ Skip skip, const StoredResult result,
                  const BranchGrid grid, int branch, const Rect area) {
  const int lane = threadIdx.x % kWarpSize, warp = threadIdx.x / kWarpSize;
  const int columns = divide_up(area.width(), kWarpSize);
  const int top = area.top + blockIdx.x / columns * kRows;
  const int left = area.left + blockIdx.x % columns * kWarpSize;
  const int y = top + warp, x = left + lane;
  const bool own = area.has(y, x) && grid.at(y / grid.patch, x / grid.patch) == branch;
  if (!__syncthreads_or(own)) return;

  Colour* const colours = shared_memory<Colour>();
  if (skip.interpolates()) {
    const Rect tile{top, left, top + kRows, left + kWarpSize};
    cache_colours(images.source, tile.grown(kInterpolationRadius), colours, kPitch);
  }
  __syncthreads();

  const WarpRun run{y, left, __ballot_sync(~0u, own)};
  if (run.lanes == 0) return;
  finish_run<kScale>(images, skip, run, colours + warp * kPitch + lane, kPitch,
                     [&](int phase, float (&values)[3][kScale]) {
                       if (!result.planes || !own) return;
#pragma unroll
                       for (int i = 0; i < 3 * kScale; ++i) {
                         const int c = i / kScale, across = i % kScale;
                         values[c][across] +=
                             stored_sample(result, y * kScale + phase, x * kScale + across, c);
                       }
                     });
}

// Any scale, with a thread to each pixel of the result.
__global__ void __launch_bounds__(kRows* kWarpSize)
    finish_large_kernel(const Images images, const Skip skip, const StoredResult result,
                        const BranchGrid grid, int branch, const Rect area) {
  const Rect pixels = area.zoomed(skip.scale);
  const int columns = divide_up(pixels.width(), kWarpSize);
  const int y = pixels.top + blockIdx.x / columns * kRows + threadIdx.x / kWarpSize;
  const int x = pixels.left + blockIdx.x % columns * kWarpSize + threadIdx.x % kWarpSize;
  const int row = y / skip.scale, column = x / skip.scale;
  if (!pixels.has(y, x) || grid.at(row / grid.patch, column / grid.patch) != branch) return;

  float values[3] = {};
#pragma unroll 1
  for (int i = 0; i < kInterpolationTaps * kInterpolationTaps; ++i) {
    const int down = i / kInterpolationTaps, across = i % kInterpolationTaps;
    const float weight = interpolation_weight(skip.kind, skip.scale, y % skip.scale, down) *
                         interpolation_weight(skip.kind, skip.scale, x % skip.scale, across);
    if (weight == 0) continue;
    Colour colour[1] = {};
    load_colours(images.source, {row + down - kInterpolationRadius},
                 {column + across - kInterpolationRadius}, colour);
#pragma unroll
    for (int c = 0; c < 3; ++c) values[c] += weight * colour[0].rgb[c];
  }
#pragma unroll
  for (int c = 0; c < 3; ++c) {
    values[c] = skip.level + skip.weight * values[c];
    if (result.planes) values[c] += stored_sample(result, y, x, c);
  }
  const ImageView& target = images.target;
  if (target.channels == 1) values[0] = luma(values[0], values[1], values[2]);
#pragma unroll
  for (int c = 0; c < 3; ++c) {
    if (c < target.channels) store_sample(target.at(y, x, c), target.type, values[c]);
  }
}

}  // namespace

void finish_patches(const Images& images, const Skip& skip, const StoredResult& result,
                    const BranchGrid& grid, int branch, const Rect& area, Stream stream) {
  constexpr decltype(&finish_large_kernel) kernels[] = {
      finish_kernel<1>, finish_kernel<2>, finish_kernel<3>, finish_kernel<4>, finish_large_kernel};
  const bool large = skip.scale > kMaxUnrolledScale;
  const Rect threads = area.zoomed(large ? skip.scale : 1);
  const int tiles = divide_up(threads.height(), kRows) * divide_up(threads.width(), kWarpSize);
  launch(kernels[large ? kMaxUnrolledScale : skip.scale - 1], tiles, kRows * kWarpSize,
         large ? 0 : kSharedBytes, stream, images, skip, result, grid, branch, area);
}

}  // namespace armcuda::cuda
