// One layer's weights as the tensor cores take them.
//
// A convolution is a matrix product whose rows are pixels and whose columns are outputs, 8 to a
// tile. A step multiplies two chunks of input, from any two places, by the weights of 1 or 3 kernel
// rows. So kernel sizes, concatenation and groups are only different lists of steps.
#pragma once

#include "cuda/types.h"

namespace armcuda::cuda {

// A warp makes a stack of 4 rows at each of 16 positions, for up to 4 tiles of outputs.
constexpr int kStackRows = 4;
constexpr int kWarpPositions = 16;
constexpr int kMaxWarpTiles = 4;

// For planning: what it costs to load a chunk of input, where multiplying it by a tile costs 1.
constexpr float kInputCost = 1.5f;

// A fragment is 8 bytes for each lane. A step starts with a fragment of places: where the lane's
// chunk is, in chunks from the corner of a pixel's window. One of weights follows for each kernel
// row and tile.
ARMCUDA_INLINE constexpr int step_fragments(int rows, int tiles) { return 1 + rows * tiles; }

// A warp fetches a step ahead, so each slice ends with one more step. In place of weights, its rows
// hold these constants of each output, as two floats for each lane.
enum OutputTerm { kBias, kSlope, kOffset, kOutputTerms };

ARMCUDA_INLINE constexpr int slice_fragments(int steps, int rows, int tiles) {
  return steps * step_fragments(rows, tiles) + step_fragments(kOutputTerms, tiles);
}

// Every activation is one of these three forms, plus an offset.
enum class ActivationForm : uint8_t {
  kLeaky,     // x < 0 ? slope * x : x
  kClip,      // x, clamped between `first` and `second`
  kLogistic,  // (first + slope * x) / (1 + 2 ^ (second * x))
};

struct PackedLayer {
  int stream;  // the byte offset of the slices' fragments in the engine's constants
  int slices;  // a warp takes one slice of the outputs
  int steps;
  uint8_t tiles, step_rows;
  ActivationForm form;
  float first, second;
  int multiply_adds;  // for a pixel, in the direct form
};

}  // namespace armcuda::cuda
