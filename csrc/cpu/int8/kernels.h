// The kernels of the int8 executor, whose vector lanes run over pixels.
#pragma once

#include <cstdint>

#include "core/image.h"
#include "core/interpolation.h"
#include "cpu/span.h"

namespace armcuda::cpu::int8 {

// A vector's lanes are neighbouring pixels, and each lane is one 32-bit word. In an activation
// that word is a quad: four channels, a byte each. In the image it is a pair: the pixel and its
// right neighbour, as int16 around mid grey. So one layout suits any width of vector or of layer.
constexpr int kQuad = 4;
constexpr int kBandRows = 4;
constexpr int kMaxLayers = 64;
constexpr int kLargestPlaneScale = 4;  // a row of a pixel's results fits in a word
constexpr int kWhite = 255 << 8;       // in 16 bits, as video widens its levels
constexpr int kMidGrey = 1 << 15;
// A plane's result is summed in units that lie this many bits below a 16-bit level.
constexpr int kFractionBits = 14;

// What turns the sums of four channels into bytes, or for the last layer into the result's units.
struct QuadScaling {
  int32_t bias[kQuad], shift[kQuad];
  // Each four times, as packing leaves the sums.
  int16_t multiplier[kQuad][4], slope[kQuad][4], upper[kQuad][4], lower[kQuad][4];
  int32_t limit[kQuad], factor[kQuad];  // of a plane's last layer
  float unit[kQuad];                    // of the last layer in colour
};

struct Layer {
  int input_quads, output_quads;
  // [output quad][input quad][column][row][output]. The first layer has two columns of pairs, and
  // each channel of the image counts as a quad.
  const int32_t* weights;
  // [output quad][input quad][column]. Bit `output` says that no bytes can make two neighbouring
  // products, summed over the three rows, overflow 16 bits. Most weights are that small.
  const uint8_t* small_columns;
  const QuadScaling* scalings;  // [output quad]
  bool is_leaky;
};

// `kBandRows` rows of one layer. A row is [quad][x], and pointers are to x = 0.
struct Band {
  const int32_t* inputs[kBandRows + 2];  // from the row above
  int32_t* outputs[kBandRows];
  int quad_stride;
  const Span* spans;
  int span_count;
};

// Bicubic interpolation reads four pixels each way, from this far before its own.
ARMCUDA_INLINE constexpr int first_bicubic_tap(int scale, int phase) {
  return 2 * phase + 1 < scale ? -2 : -1;
}

// The end of a plane's band: the last layer plus the interpolation, written to the target.
struct OutputStage {
  const Layer* last;                                           // null where there is no network
  const int32_t* image[kBandRows + 2 * kInterpolationRadius];  // rows of pairs
  const int32_t* bicubic;  // pairs of weights, [result's row][its column][row][pair]
  ImageView target;
  int scale, top, rows;  // the last two count rows of the image
};

// The end of a band in colour: what the network adds to the interpolation.
struct Residual {
  float* floats;  // [row of the result][channel][x of the result]
  int plane_stride;
  int scale, left;  // the first column, in the image's pixels
  // Where the band will be written. Fetching that now hides its wait behind the products.
  const char* target;
  int64_t row_stride, pixel_stride;
};

struct Int8Kernels {
  int lanes;
  bool stores_signed_bytes;  // each activation less 128
  // These two load the band's spans, which may reach beyond the image, where its edge is repeated.
  void (*load_plane_pairs)(const ImageView&, int y, const Band&, int32_t* row);
  void (*load_colour_pairs)(const ImageView&, int y, const Band&, int32_t* row);
  void (*convolve_pairs)(const Layer&, const Band&);
  void (*convolve_quads)(const Layer&, const Band&);
  void (*finish_plane)(const OutputStage&, const Band&);
  void (*find_residual)(const Layer&, const Band&, const Residual&);
};

}  // namespace armcuda::cpu::int8
