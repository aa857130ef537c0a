// Fetches memory into the cache during an int16 product, which leaves the memory bus idle. The
// transforms between products are too short to hide such a wait.
#pragma once

#include "cpu/float/kernels.h"
#include "cpu/simd/vector.h"

namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET {

constexpr int kLineFloats = 16;  // in a cache line

// What one product is to fetch. Each of its points follows `kStreams` runs, by one step a tap.
class Prefetches {
 public:
  static constexpr int kStreams = kLanes == kMaxLanes ? 2 : 1;

  // For stretches of `length` floats. Runs that are not needed start at `cached`.
  ARMCUDA_INLINE Prefetches(int length, int taps, const float* cached)
      : pieces_(divide_up(length, taps * kLineFloats)),
        step_(divide_up(length, pieces_ * taps)),
        piece_length_(step_ * taps) {
    for (const float*& run : runs_) run = cached;
  }

  // What the product has no time for is left out.
  ARMCUDA_INLINE void add(const float* stretch) {
    for (int piece = 0; piece < pieces_ && count_ < kRuns; ++piece) {
      runs_[count_++] = stretch + piece * piece_length_;
    }
  }

 private:
  friend class Prefetcher;
  static constexpr int kRuns = 36 * kStreams;

  int pieces_, step_, piece_length_, count_ = 0;
  const float* runs_[kRuns];
};

// One point's part of that.
class Prefetcher {
 public:
  ARMCUDA_INLINE Prefetcher(const Prefetches& all, int point) : step_(all.step_) {
    ARMCUDA_UNROLL for (int stream = 0; stream < Prefetches::kStreams; ++stream) {
      runs_[stream] = all.runs_[point * Prefetches::kStreams + stream];
    }
  }

  // For each tap, with its weights. Later weights are fetched too.
  template <int kBlocks>
  ARMCUDA_INLINE void step(const float* weights) {
    constexpr int kWeightsAhead = 96 * kLanes;
    ARMCUDA_UNROLL for (int at = 0; at < kBlocks * kLanes; at += kLineFloats) {
      __builtin_prefetch(weights + kWeightsAhead + at);
    }
    ARMCUDA_UNROLL for (const float*& run : runs_) {
      __builtin_prefetch(run, 0, 2);
      run += step_;
    }
  }

 private:
  const float* runs_[Prefetches::kStreams];
  ptrdiff_t step_;
};

// The rows that a panel's outputs are written to and added to, for `tiles` tiles from column `x`.
ARMCUDA_INLINE Prefetches prefetch_outputs(const LayerKernel& layer, const Band& band,
                                           const Panel& panel, int x, int tiles) {
  Prefetches prefetches((tiles * kTile + 2) * kLanes, panel.depth, band.workspace);
  for (int row = 0; row < kTile; ++row) {
    for (int block = panel.first_block; block < panel.first_block + panel.blocks; ++block) {
      const int at = row * layer.output_blocks + block;
      if (layer.output_step == kLanes) prefetches.add(band.outputs[at] + x * kLanes);
      for (int operand = 0; operand < layer.addends + layer.gated; ++operand) {
        prefetches.add(band.operands[operand * kTile * layer.output_blocks + at] + x * kLanes);
      }
    }
  }
  return prefetches;
}

}  // namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET
