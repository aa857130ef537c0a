// One warp's share of a convolution on tensor cores: inputs from shared memory, weights streamed
// through registers, sums in fp32.
#pragma once

#include "cuda/packed_layer.h"
#include "cuda/ptx.h"
#include "cuda/range.h"

namespace armcuda::cuda {

// A lane holds two outputs of each tile at this many pixels: two positions in each row of a stack.
constexpr int kLanePixels = 2 * kStackRows;

// Pixel `i` of a lane is in row `i / 2`, at `position_held(i % 2)`.
__device__ __forceinline__ int position_held(int half) {
  return threadIdx.x % kWarpSize / 4 + 8 * half;
}

// Which pair of a chunk's channels those two outputs are.
__device__ __forceinline__ int pair_held() { return threadIdx.x % 4; }

// The position whose address a lane gives to `ldmatrix`.
__device__ __forceinline__ int position_read() { return threadIdx.x % kWarpPositions; }

// Calls `run` with the layer's activation, a function of a sum and its output's slope.
template <typename Run>
__device__ __forceinline__ void with_activation(const PackedLayer& packed, Run run) {
  switch (packed.form) {
    case ActivationForm::kLeaky:
      // A centred layer's offset is minus this very product, rounded. Fusing the two would leave a
      // remainder where the result should be exactly zero.
      return run([](float x, float slope) { return x < 0 ? __fmul_rn(x, slope) : x; });
    case ActivationForm::kClip:
      return run([&](float x, float) { return fminf(fmaxf(x, packed.first), packed.second); });
    case ActivationForm::kLogistic:
      return run([&](float x, float slope) {
        return (packed.first + slope * x) * reciprocal(1 + power_of_two(packed.second * x));
      });
  }
}

// `peak` is the largest magnitude that this thread has stored at a pixel that bears on the result.
// Positive floats sort as their bits do.
__device__ __forceinline__ void report_peak(float peak, const LaunchContext& context) {
  if (peak > kLargeValue) atomicMax(context.peak, bits_as<uint32_t>(peak));
}

template <int kStepRows, int kTiles>
class WarpConvolution {
 public:
  using Pairs = uint32_t[kTiles][kLanePixels];  // of another value, at this lane's outputs

  __device__ __forceinline__ WarpConvolution(const char* constants, const PackedLayer& packed,
                                             int slice)
      : stream_(reinterpret_cast<const uint2*>(constants + packed.stream) +
                slice * slice_fragments(packed.steps, kStepRows, kTiles) * kWarpSize +
                threadIdx.x % kWarpSize),
        ahead_(fetch_step()) {}

  // The next `steps` steps, one at least. `corner` is the chunk of shared memory that starts
  // the window of the top pixel at `position_read()`.
  __device__ __forceinline__ void accumulate(int corner, int pitch, int steps) {
    // Two sets of registers take turns. With one step a round, the next would have to be copied
    // into place, and the copy would wait for its loads in the middle of the work.
#pragma unroll 1
    while (true) {
      const Step second = run_step(ahead_, corner, pitch);
      if (--steps == 0) {
        ahead_ = second;
        return;
      }
      ahead_ = run_step(second, corner, pitch);
      if (--steps == 0) return;
    }
  }

  __device__ __forceinline__ void add(const Pairs& addend, float weight) {
#pragma unroll
    for (int i = 0; i < kTiles * kLaneSums; ++i) {
      const int tile = i / kLaneSums, index = i % kLaneSums;
      sum(tile, index) += weight * unpack_half(addend[tile][index / 2], index % 2);
    }
  }

  // After the last step: the bias, the activation and the offset. `gated(tile, index, sum, active)`
  // gives the result.
  template <typename Gated>
  __device__ __forceinline__ void activate(const PackedLayer& packed, Gated gated) {
    uint2 terms[kOutputTerms * kTiles];
#pragma unroll
    for (int i = 0; i < kOutputTerms * kTiles; ++i) {
      terms[i] = i < kFragments ? ahead_.weights[i % kFragments] : fetch_weights(i);
    }
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      with_activation(packed, [&](auto activation) {
#pragma unroll
        for (int index = 0; index < kLaneSums; ++index) {
          const auto own = [&](OutputTerm term) {
            const uint2 pair = terms[term * kTiles + tile];
            return bits_as<float>(index % 2 ? pair.y : pair.x);
          };
          const float x = sum(tile, index) + own(kBias);
          sum(tile, index) = gated(tile, index, x, activation(x, own(kSlope)) + own(kOffset));
        }
      });
    }
  }

  __device__ __forceinline__ void activate(const PackedLayer& packed) {
    activate(packed, [](int, int, float, float active) { return active; });
  }

  // The largest magnitude among this lane's results at one pixel.
  __device__ __forceinline__ float peak(int pixel) {
    float largest = 0;
#pragma unroll
    for (int i = 0; i < 2 * kTiles; ++i) {
      largest = fmaxf(largest, fabsf(sum(i / 2, 2 * pixel + i % 2)));
    }
    return largest;
  }

  __device__ __forceinline__ uint32_t result(int tile, int pixel) {
    return pack_halves(sum(tile, 2 * pixel), sum(tile, 2 * pixel + 1));
  }

 private:
  static constexpr int kFragments = kStepRows * kTiles;  // of weights, in a step
  static constexpr int kLaneSums = 2 * kLanePixels;      // in a tile

  __device__ __forceinline__ float& sum(int tile, int index) {
    return sums_[tile][index / 4][index % 4];
  }

  struct Step {
    int place;
    uint2 weights[kFragments];
  };

  __device__ __forceinline__ uint2 fetch_weights(int index) const {
    return stream_[(1 + index) * kWarpSize];
  }

  __device__ __forceinline__ Step fetch_step() const {
    Step step;
    step.place = int(stream_->x);
#pragma unroll
    for (int i = 0; i < kFragments; ++i) step.weights[i] = fetch_weights(i);
    return step;
  }

  // Returns the step after it, whose loads start before this one's work.
  __device__ __forceinline__ Step run_step(const Step& step, int corner, int pitch) {
    // Each row of input is loaded once and serves up to three rows of output.
    uint32_t inputs[kStackRows + kStepRows - 1][4];
    int place = corner + step.place;
    load_matrices(inputs[0], shared_memory<Chunk>() + place);
    // The two fences keep the assembler from moving the next step's loads. If they started earlier,
    // this step would wait for them too; if later, less work would hide their latency.
    __syncwarp();
    stream_ += step_fragments(kStepRows, kTiles) * kWarpSize;
    const Step next = fetch_step();
    __syncwarp();
#pragma unroll
    for (int row = 1; row < kStackRows + kStepRows - 1; ++row) {
      optimization_barrier(place), place += pitch;
      load_matrices(inputs[row], shared_memory<Chunk>() + place);
    }
#pragma unroll
    for (int i = 0; i < kStepRows * kStackRows * kTiles; ++i) {
      const int tap = i / (kStackRows * kTiles), row = i / kTiles % kStackRows, tile = i % kTiles;
      multiply_add(sums_[tile][row], inputs[row + tap], step.weights[tap * kTiles + tile]);
    }
    return next;
  }

  const uint2* stream_;  // at the step that was fetched last
  Step ahead_;
  float sums_[kTiles][kStackRows][4] = {};
};

}  // namespace armcuda::cuda
