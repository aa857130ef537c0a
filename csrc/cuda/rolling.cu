// The kernel that `rolling.h` describes.
#include "cuda/bands.h"
#include "cuda/convolve.h"
#include "cuda/launch.h"
#include "cuda/rolling.h"
#include "cuda/stores.h"

namespace armcuda::cuda {
namespace {

// The pixels of a value that a band adds, as stacks of rows. They are numbered along each stack's
// row and on into the next, so that no width leaves a warp part empty.
struct Positions {
  int first_row, width, count;

  __device__ __forceinline__ Positions(const RollingLaunch& work, int value, const Band& band) {
    const int halo = work.values[value].halo;
    first_row = most(band.strip.top - 2 * halo - band.top, 0) / kStackRows * kStackRows;
    width = band.strip.width() + 2 * halo;
    const int end_row = least(work.branches[band.branch].chain.band, band.strip.bottom - band.top);
    count = divide_up(most(end_row - first_row, 0), kStackRows) * width;
  }

  __device__ __forceinline__ void locate(int position, int& row, int& column) const {
    int stack = 0;
#pragma unroll
    for (int next = 1; next < kMaxBandRows / kStackRows; ++next) stack += position >= next * width;
    row = first_row + stack * kStackRows;
    column = position - stack * width;
  }
};

__device__ __forceinline__ void load_input(const RollingChain& chain, const RollingValue& input,
                                           const ImageView& source, const Band& band) {
  const int width = band.strip.width() + 2 * input.halo;
  const int end_row = least(chain.band, band.strip.bottom - band.top) + input.overlap;
  const int top = band.top + input.halo - input.overlap, left = band.strip.left - input.halo;
  for (int index = threadIdx.x; index < end_row * width; index += blockDim.x) {
    const int row = index / width, column = index % width;
    shared_memory<Chunk>()[input.buffer + row * input.pitch + column] =
        encode_pixel(source, chain.input, top + row, left + column);
  }
}

// Copies `overlap` rows of each plane.
__device__ __forceinline__ void copy_overlap(const RollingValue& value, int from, int from_step,
                                             int to, int to_step) {
  Chunk* const shared = shared_memory<Chunk>();
  for (int plane = threadIdx.x / kWarpSize; plane < value.planes; plane += blockDim.x / kWarpSize) {
#pragma unroll 1
    for (int i = threadIdx.x % kWarpSize; i < value.overlap * value.pitch; i += kWarpSize) {
      shared[to + plane * to_step + i] = shared[from + plane * from_step + i];
    }
  }
}

template <int kStepRows, int kTiles>
__device__ __forceinline__ void store_part(WarpConvolution<kStepRows, kTiles>& warp,
                                           const RollingValue& output, const Band& band,
                                           const Positions& positions, int first, int slice,
                                           const Rect& image, const LaunchContext& context) {
  // Unneeded rows were made from stale memory. They become zeros, like those beyond the image.
  const Rect needed = band.strip.grown(output.halo).within(image);
  float peak = 0;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int position = first + position_held(half);
    if (position >= positions.count) continue;
    int row, column;
    positions.locate(position, row, column);
    const int y = band.top + output.halo + row, x = band.strip.left - output.halo + column;
    Chunk* const corner = shared_memory<Chunk>() + output.buffer +
                          slice * kTiles * output.plane_size +
                          (output.overlap + row) * output.pitch + column;
#pragma unroll
    for (int down = 0; down < kStackRows; ++down) {
      if (needed.has(y + down, x)) peak = fmaxf(peak, warp.peak(2 * down + half));
    }
#pragma unroll
    for (int i = 0; i < kTiles * kStackRows; ++i) {
      const int tile = i / kStackRows, down = i % kStackRows;
      if (slice * kTiles + tile >= output.planes) break;
      corner[tile * output.plane_size + down * output.pitch].pairs[pair_held()] =
          needed.has(y + down, x) ? warp.result(tile, 2 * down + half) : 0;
    }
  }
  report_peak(peak, context);
}

// A warp's part of `work.values[made]`: one slice, at the 16 positions from `first`.
template <int kStepRows, int kTiles>
__device__ __forceinline__ void convolve_part(const RollingLaunch& work, int& made,
                                              const Band& band, int& first, int& slice,
                                              const Rect& image, const LaunchContext& context) {
  const RollingValue& input = work.values[made - 1];
  WarpConvolution<kStepRows, kTiles> warp(context.constants, work.values[made].packed, slice);
  const Positions positions(work, made, band);
  int row, column;
  positions.locate(least(first + position_read(), positions.count - 1), row, column);
  warp.accumulate(input.buffer + row * input.pitch + column, input.pitch,
                  work.values[made].packed.steps);
  optimization_barrier(made), optimization_barrier(first), optimization_barrier(slice);
  warp.activate(work.values[made].packed);
  store_part(warp, work.values[made], band, Positions(work, made, band), first, slice, image,
             context);
}

template <int kStepRows, typename... Arguments>
__device__ __forceinline__ void convolve_part_with(int tiles, Arguments&... arguments) {
  if (tiles == 4) return convolve_part<kStepRows, 4>(arguments...);
  if (tiles == 3) return convolve_part<kStepRows, 3>(arguments...);
  if (tiles == 2) return convolve_part<kStepRows, 2>(arguments...);
  convolve_part<kStepRows, 1>(arguments...);
}

__device__ __forceinline__ void run_layer(const RollingLaunch& work, int& made, const Band& band,
                                          const ImageView& source, const LaunchContext& context) {
  const Rect image{0, 0, source.height, source.width};
  // The warps take the positions in turn, and go on into the next slice.
  for (int first = threadIdx.x / kWarpSize * kWarpPositions, slice = 0;;
       first += blockDim.x / kWarpSize * kWarpPositions) {
    const int padded_count = round_up(Positions(work, made, band).count, kWarpPositions);
    if (padded_count == 0) break;
    const PackedLayer& packed = work.values[made].packed;
    for (; first >= padded_count; first -= padded_count) ++slice;
    if (slice >= packed.slices) break;
    if (packed.step_rows == 3) {
      convolve_part_with<3>(packed.tiles, work, made, band, first, slice, image, context);
    } else {
      convolve_part_with<1>(packed.tiles, work, made, band, first, slice, image, context);
    }
  }
  const RollingValue &input = work.values[made - 1], &output = work.values[made];
  const RollingBranch& branch = work.branches[band.branch];
  copy_overlap(output, output.store, output.overlap * output.pitch, output.buffer,
               output.plane_size);
  if (made - 1 > branch.first_value) {
    copy_overlap(input, input.buffer + branch.chain.band * input.pitch, input.plane_size,
                 input.store, input.overlap * input.pitch);
  }
  if (context.work_counter && threadIdx.x == 0) {
    atomicAdd(context.work_counter,
              1ull * Positions(work, made, band).count * kStackRows * output.packed.multiply_adds);
  }
}

template <int kScale>
__device__ __forceinline__ void finish_band(const RollingChain& chain, const RollingValue& result,
                                            const Images& images, const Band& band) {
  const Rect area = band.area(chain.band);
  constexpr int kRowChannels = ResultOrder{kScale, 3}.row_channels();
  using Row = Vector<2 * kRowChannels>;
  const ResultOrder order{kScale, chain.colours};
  const int runs = divide_up(area.width(), kWarpSize);
  for (int index = threadIdx.x / kWarpSize; index < area.height() * runs;
       index += blockDim.x / kWarpSize) {
    const int row = index / runs, first = index % runs * kWarpSize;
    const int count = least(area.width() - first, kWarpSize);
    const int column = first + least(int(threadIdx.x % kWarpSize), count - 1);
    const WarpRun run{area.top + row, area.left + first, ~0u >> (kWarpSize - count)};
    const Chunk* const learned =
        shared_memory<Chunk>() + result.buffer + (run.y - band.top) * result.pitch + column;
    const auto add_learned = [&](int phase, float (&values)[3][kScale]) {
      if (chain.layers == 0) return;
#pragma unroll
      for (int c = 0; c < 3; ++c) {
        const unsigned channel = order.channel(phase, c, 0);
        const Chunk* const chunk = learned + channel / kChunkChannels * result.plane_size;
        const Row halves =
            reinterpret_cast<const Row*>(chunk)[channel % kChunkChannels / kRowChannels];
#pragma unroll
        for (int x = 0; x < kScale; ++x) values[c][x] += unpack_half(halves.words[x / 2], x % 2);
      }
    };
    const int pitch = chain.cached_pitch();
    finish_run<kScale>(images, chain.skip, run,
                       shared_memory<Colour>() + chain.cached + row * pitch + column, pitch,
                       add_learned);
  }
}

__global__ void __launch_bounds__(kRollingWarps* kWarpSize, 1)
    rolling_kernel(const __grid_constant__ RollingLaunch work,
                   const __grid_constant__ Images images, const LaunchContext context) {
  // In shared memory, which leaves the registers to the convolutions.
  Band& band = *shared_memory<Band>();
  const auto chain = [&]() -> const RollingChain& { return work.branches[band.branch].chain; };
  const auto first_value = [&] { return work.branches[band.branch].first_value; };
  if (threadIdx.x == 0) band = first_band(work);
  while (true) {
    __syncthreads();
    if (band.branch == work.branch_count) return;
    const Rect area = band.area(chain().band);
    if (chain().layers > 0) load_input(chain(), work.values[first_value()], images.source, band);
    if (chain().skip.interpolates() && area.height() > 0) {
      cache_colours(images.source, area.grown(kInterpolationRadius),
                    shared_memory<Colour>() + chain().cached, chain().cached_pitch());
    }
    __syncthreads();
    for (int made = first_value() + 1; made <= first_value() + chain().layers; ++made) {
      run_layer(work, made, band, images.source, context);
      __syncthreads();
    }
    const RollingValue& result = work.values[first_value() + chain().layers];
    static_assert(kMaxUnrolledScale == 4);
    if (chain().skip.scale == 4) {
      finish_band<4>(chain(), result, images, band);
    } else if (chain().skip.scale == 3) {
      finish_band<3>(chain(), result, images, band);
    } else if (chain().skip.scale == 2) {
      finish_band<2>(chain(), result, images, band);
    } else {
      finish_band<1>(chain(), result, images, band);
    }
    __syncthreads();
    if (threadIdx.x == 0) band = next_band(work, band);
  }
}

}  // namespace

void prepare_rolling(int block_shared_bytes) {
  allow_shared_memory(rolling_kernel, block_shared_bytes);
}

void run_rolling(const RollingLaunch& work, const RollingBlocks& blocks, const Images& images,
                 const LaunchContext& context) {
  launch(rolling_kernel, blocks.count, blocks.warps * kWarpSize, work.shared_bytes, context.stream,
         work, images, context);
}

}  // namespace armcuda::cuda
