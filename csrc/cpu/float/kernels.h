// The kernels of the float executor, whose vector lanes run over channels.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/image.h"
#include "core/program.h"
#include "cpu/span.h"

namespace armcuda::cpu {

constexpr int kTile = 4;           // a Winograd tile makes this many pixels a side
constexpr int kMaxPositions = 12;  // the most pixels or tiles that one product takes
constexpr int kMaxPanelBlocks = 4;
constexpr int kMaxRadius = 4;
constexpr size_t kMaxSparseSlots = 2048, kMaxIntegerSlots = 2048;
constexpr int kRgbStep = 4;  // floats for each pixel that `convolve_to_rgb` makes

// The workspace is [block][Winograd point][position][lane], with these steps in vectors. They are
// constant so that addresses are too, and odd to keep the parts out of each other's cache sets.
constexpr int kPointVectors = kMaxPositions + 1;
constexpr int kBlockVectors = 65 * kPointVectors;

// For `simd/integer.h`. With what rounding adds to each, their product stays below 2^31.
constexpr float kInputLength = 32700, kWeightLength = 65400;
constexpr int kStepsOfTile = 48;  // its 36 points, in whole vectors
constexpr int kSpareBlocks = 1;   // of the workspace, for those steps

// A value that holds points has one row for each band, which is [pair of blocks][tile]. A tile is
// 36 vectors of int16, and then room for their steps, which the first pair of blocks holds.
constexpr int tile_floats(int lanes) { return 36 * lanes + kStepsOfTile; }
constexpr int kPointsPanel = 2;  // the most blocks in a panel that reads points

// Activations are stored in blocks of one vector of channels: a row is [block][x][lane].
// A tap is one input of a product; Winograd layers use only its slot.
struct Tap {
  uint8_t row, column;
  uint16_t slot;  // input block * lanes + lane
};

// Neighbouring output blocks that read the same taps. Zero weights, as of other groups, have none.
struct Panel {
  int first_block, blocks, depth;
  const Tap* taps;       // [depth]
  const float* weights;  // [Winograd point][depth][blocks][lane]; or as many pairs of int16
  int halves = 0;        // for `multiply_pairs`, how many halves of the one block hold outputs

  ARMCUDA_INLINE int vectors() const { return halves ? halves : blocks; }  // of weights, for a tap
};

struct LayerKernel {
  int side;  // of the convolution's kernel
  int input_blocks, output_blocks;
  int output_step;  // floats from one source pixel's outputs to the next one's
  const Panel* panels;
  int panel_count;
  const float *bias, *slopes, *offset;  // [output block][lane]
  Activation activation;
  float low, high;
  int addends;
  float addend_weights[kMaxAddends];
  bool gated, gate_adds_sum;
  // Every other layer does, and so starts on the pixels that the last one left in the cache.
  bool runs_leftwards;
  // An int16 weight counts units of its point's step times its output's. Null for floats.
  // A layer that reads points has `kStepsOfTile` of the first for each source.
  const float *point_steps, *output_steps;
  const float* input_scales;  // [input block][lane], applied before rounding; or null
  const int* source_blocks;   // how many each source has
  int source_count;
};

// The rows that one call makes. Pointers are to the pixel at x = 0.
struct Band {
  const float* const* inputs;    // [row, from the topmost read][input block]
  const float* const* operands;  // [each addend, then the gate][row][output block]
  float* const* outputs;         // [row][output block]
  int rows;                      // `kTile` for Winograd, else 1
  const Span* spans;             // for Winograd, whole tiles
  int span_count;
  float* workspace;
  const float** tap_pointers;  // room for the deepest panel
};

using Convolve = void (*)(const LayerKernel&, const Band&);

struct FloatKernels {
  int lanes;
  int widest_panel;
  Convolve convolve_direct, convolve_sparse, convolve_winograd, convolve_from_rgb, convolve_to_rgb;
  Convolve convolve_integer_winograd, convolve_integer_pointwise;
  Convolve make_points, convolve_points;
  // Writes `sample - mean[channel]` of pixels `span` of row `y` to `out[x * lanes + channel]`.
  void (*load_row)(const ImageView&, int y, Span span, const float* mean, float* out);
};

}  // namespace armcuda::cpu
