// One layer, with its addends, activation, gate and pixel shuffle. A block makes one slice of the
// outputs on a 16x16 tile, while the next planes of its input are on their way to shared memory.
#include "cuda/convolve.h"
#include "cuda/launch.h"
#include "cuda/layers.h"

namespace armcuda::cuda {
namespace {

constexpr int kThreads = kTileSide / kStackRows * kWarpSize;
static_assert(kTileSide == kWarpPositions);

// The pixels of a tile's input that this thread copies, in every plane.
template <int kLargestRadius>
class TileCopier {
 public:
  __device__ __forceinline__ TileCopier(const LayerPass& pass, const Workspace& workspace, int top,
                                        int left) {
    const Rect bounds = workspace.bounds.zoomed(pass.zoom);
    const Rect tile{top, left, top + kTileSide, left + kTileSide};
    const int side = pass.input_side(), radius = pass.kernel / 2;
    const int first_row = most(top - radius - bounds.top, 0);
    corner_ = first_row * bounds.width();
#pragma unroll
    for (int i = 0; i < kPixels; ++i) {
      const int index = i * kThreads + threadIdx.x;
      const int y = top - radius + index / side, x = left - radius + index % side;
      pixels_[i] = kOutsideWorkspace;
      if (index >= side * side || !bounds.has(y, x)) continue;
      const int row = y - bounds.top, column = x - bounds.left;
      const int distance = workspace.distance(row, column, pass.zoom);
      pixels_[i] = ((row - first_row) * bounds.width() + column) << kDistanceBits | distance;
      is_needed_ |= tile.has(y, x) && is_within_halo(distance, pass.halo);
    }
  }

  // Whether the layer is needed at one of this thread's pixels.
  __device__ __forceinline__ bool is_needed() const { return is_needed_; }

  // Past the last stage it commits an empty group, so that a wait always counts the same number.
  __device__ __forceinline__ void start(const LayerPass& pass, const Workspace& workspace,
                                        const PlaneSource* sources, int stage) const {
    const int plane_size = pass.input_side() * pass.input_side();
    const int first = stage * pass.stage_planes;
    Chunk* to = shared_memory<Chunk>() + stage % kCopyStages * pass.stage_chunks() + threadIdx.x;
#pragma unroll 1
    for (int plane = first; plane < least(first + pass.stage_planes, pass.planes); ++plane) {
      const PlaneSource source = sources[plane];
      const Chunk* const from = workspace.unit(source.unit) + corner_;
#pragma unroll
      for (int i = 0; i < kPixels; ++i) {
        if (i * kThreads + int(threadIdx.x) >= plane_size) break;
        const Distance distance = pixels_[i] % (1 << kDistanceBits);
        copy_async(to + i * kThreads, from + (pixels_[i] >> kDistanceBits),
                   distance >= source.nearest && distance <= source.farthest);
      }
      to += plane_size;
    }
    commit_copies();
  }

 private:
  static constexpr int kLargestSide = kTileSide + 2 * kLargestRadius;
  static constexpr int kPixels = divide_up(kLargestSide * kLargestSide, kThreads);

  int corner_;                // where the tile's first row starts in a plane
  uint32_t pixels_[kPixels];  // an index from there in the high bits, a distance in the low
  bool is_needed_ = false;
};

template <int kStepRows, int kTiles>
__device__ __forceinline__ void store_tile(WarpConvolution<kStepRows, kTiles>& warp,
                                           const LayerPass& pass, const Workspace& workspace,
                                           int top, int left, int slice,
                                           const LaunchContext& context) {
  using Pairs = typename WarpConvolution<kStepRows, kTiles>::Pairs;
  const Rect bounds = workspace.bounds.zoomed(pass.zoom);
  const int y = top + threadIdx.x / kWarpSize * kStackRows, x = left + position_held(0);
  const int upscale = pass.upscale, phases = upscale * upscale, pitch = bounds.width();
  const int row = y - bounds.top, column = x - bounds.left;
  const auto for_each_pixel = [&](auto visit) {
#pragma unroll
    for (int pixel = 0; pixel < kLanePixels; ++pixel) {
      const int down = pixel / 2, across = pixel % 2 * 8;
      if (bounds.has(y + down, x + across)) visit(pixel, down, across);
    }
  };
  const auto load = [&](int first_unit, Pairs& pairs) {
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      const int plane = least(slice * kTiles + tile, pass.tile_count - 1);
      const Chunk* const corner =
          workspace.unit(first_unit + plane * pass.zoom * pass.zoom) + row * pitch + column;
      for_each_pixel([&](int pixel, int down, int across) {
        pairs[tile][pixel] = corner[down * pitch + across].pairs[pair_held()];
      });
    }
  };

#pragma unroll 1
  for (int index = 0; index < pass.addend_count; ++index) {
    Pairs addend = {};
    load(pass.addends[index].value, addend);
    warp.add(addend, pass.addends[index].weight);
  }
  if (pass.gate == kNoGate) {
    warp.activate(pass.packed);
  } else {
    Pairs gate = {};
    load(pass.gate, gate);
    warp.activate(pass.packed, [&](int tile, int index, float sum, float active) {
      const float factor = unpack_half(gate[tile][index / 2], index % 2);
      return active * (pass.gate_adds_sum ? factor + sum : factor);
    });
  }

  // Beyond the layer's halo its operands are stale, and their results are never read.
  float peak = 0;
  for_each_pixel([&](int pixel, int down, int across) {
    const float own = warp.peak(pixel);
    if (own > kLargeValue &&
        is_within_halo(workspace.distance(row + down, column + across, pass.zoom), pass.halo)) {
      peak = fmaxf(peak, own);
    }
  });
#pragma unroll
  for (int tile = 0; tile < kTiles; ++tile) {
    const int index = slice * kTiles + tile, phase = index % phases;
    if (index >= pass.tile_count) break;
    Chunk* const corner = workspace.unit(pass.result + (index - phase) * pass.zoom * pass.zoom) +
                          (row * upscale + phase / upscale) * pitch * upscale + column * upscale +
                          phase % upscale;
    for_each_pixel([&](int pixel, int down, int across) {
      corner[down * pitch * phases + across * upscale].pairs[pair_held()] =
          warp.result(tile, pixel);
    });
  }
  report_peak(peak, context);
}

template <int kStepRows, int kTiles>
__global__ void __launch_bounds__(kThreads, kTiles > 2 ? 3 : 4)
    layer_kernel(const __grid_constant__ LayerPass pass, const Workspace workspace, const Rect area,
                 const LaunchContext context) {
  // The slices of a tile run side by side, and find its input in the cache.
  const int slice = blockIdx.x;
  const int top = area.top + blockIdx.z * kTileSide, left = area.left + blockIdx.y * kTileSide;
  const TileCopier<kStepRows == 3 ? 1 : kMaxRadius> copier(pass, workspace, top, left);
  if (!__syncthreads_or(copier.is_needed())) return;

  const PlaneSource* const sources =
      reinterpret_cast<const PlaneSource*>(context.constants + pass.sources) + slice * pass.planes;
#pragma unroll 1
  for (int stage = 0; stage < kCopyStages - 1; ++stage)
    copier.start(pass, workspace, sources, stage);
  WarpConvolution<kStepRows, kTiles> warp(context.constants, pass.packed, slice);
  const int side = pass.input_side();
  const int corner = threadIdx.x / kWarpSize * kStackRows * side + position_read();
  for (int stage = 0, steps = pass.packed.steps; steps > 0; ++stage, steps -= pass.stage_steps) {
    wait_for_copies<kCopyStages - 2>();
    __syncthreads();  // this stage has arrived, and every warp has left the one before
    copier.start(pass, workspace, sources, stage + kCopyStages - 1);
    warp.accumulate(corner + stage % kCopyStages * pass.stage_chunks(), side,
                    least(steps, pass.stage_steps));
  }
  store_tile(warp, pass, workspace, top, left, slice, context);
  if (context.work_counter && slice == 0 && threadIdx.x == 0) {
    atomicAdd(context.work_counter, 1ull * kTileSide * kTileSide * pass.packed.multiply_adds);
  }
}

}  // namespace

void run_layer(const LayerPass& pass, const Workspace& workspace, const Rect& area,
               const LaunchContext& context) {
  constexpr decltype(&layer_kernel<1, 1>) kernels[2][kMaxWarpTiles] = {
      {layer_kernel<1, 1>, layer_kernel<1, 2>, layer_kernel<1, 3>, layer_kernel<1, 4>},
      {layer_kernel<3, 1>, layer_kernel<3, 2>, layer_kernel<3, 3>, layer_kernel<3, 4>}};
  const PackedLayer& packed = pass.packed;
  const dim3 blocks(packed.slices, divide_up(area.width(), kTileSide),
                    divide_up(area.height(), kTileSide));
  const int stages = least(divide_up(pass.planes, pass.stage_planes), kCopyStages);
  launch(kernels[packed.step_rows == 3][packed.tiles - 1], blocks, kThreads,
         stages * pass.stage_chunks() * sizeof(Chunk), context.stream, pass, workspace, area,
         context);
}

}  // namespace armcuda::cuda
