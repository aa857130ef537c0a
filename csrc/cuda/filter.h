// One layer's weights as the tensor cores take them.
//
// A convolution is a matrix product whose rows are pixels and whose columns are outputs, 8 to a
// tile. A step multiplies two chunks of input, from any two places, by the weights of 1 or 3 kernel
// rows. So kernel sizes, concatenation and groups are only different lists of steps.
#pragma once

#include "core/program.h"
#include "cuda/types.h"

namespace armcuda::cuda {

// A warp makes a stack of 4 rows at each of 16 positions, for up to 4 tiles of outputs.
constexpr int kStackRows = 4;
constexpr int kWarpPositions = 16;
constexpr int kMaxWarpTiles = 4;

// A fragment is 8 bytes for each lane. A step has one of weights for each kernel row and tile, and
// then one of places: where the lane's chunk is, in chunks from the corner of a pixel's window.
ARMCUDA_INLINE constexpr int step_fragments(int rows, int tiles) { return rows * tiles + 1; }

struct Filter {
  // Byte offsets into the engine's constants. A warp fetches one step ahead, so one more follows
  // the last. Its first row holds the biases, as two floats for each lane.
  int stream;   // [slices][steps + 1] steps
  int offsets;  // [slices][tiles][8] floats, added after the activation

  int slices, tiles;  // a warp takes one slice of the outputs, of this many tiles
  int steps, step_rows;
  bool tanh;
  float slope;        // if not tanh; 1 for no activation
  int multiply_adds;  // for a pixel, in the direct form
};

}  // namespace armcuda::cuda
