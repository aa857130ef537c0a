// The boundary between the code that is compiled once and the kernels, which are compiled for each
// instruction set. As in `cpu/kernels.h`, only plain data crosses it.
#pragma once

#include <cstdint>

#include "cpu/kernels.h"
#include "cpu/resample.h"

namespace armcuda::planes {

using cpu::Span;
using cpu::Taps;

// A vector's lanes are neighbouring pixels, and each lane is one 32-bit word. In an activation
// that word is a quad: four channels, a byte each. In the image it is a pair: the pixel and its
// right neighbour, as int16 around mid grey. So one layout suits any width of vector or of layer.
constexpr int kQuad = 4;
constexpr int kBandRows = 4;
constexpr int kLargestScale = 4;  // a row of a pixel's results fits in a word
constexpr int kMidGrey = 1 << 15;
// The result is summed in units that lie this many bits below a 16-bit level.
constexpr int kFractionBits = 14;

// What turns the sums of four channels into bytes, or for the last layer into the result's units.
struct QuadScaling {
  int32_t bias[kQuad], shift[kQuad];
  int16_t multiplier[kQuad][4];  // each four times, as packing leaves the sums
  int32_t limit[kQuad], factor[kQuad];
};

struct Layer {
  int input_quads, output_quads;
  // [output quad][input quad][column][row][output]. The first layer has two columns of pairs.
  const int32_t* weights;
  // [output quad][input quad][column]. Bit `output` says that no bytes can make two neighbouring
  // products, summed over the three rows, overflow 16 bits. Most weights are that small.
  const uint8_t* small_columns;
  const QuadScaling* scalings;  // [output quad]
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

// The end of a band: the last layer plus the interpolation, written to the target.
struct Ending {
  const Layer* last;                                           // null where there is no network
  const int32_t* image[kBandRows + 2 * kInterpolationRadius];  // rows of pairs
  const int32_t* bicubic;  // pairs of weights, [result's row][its column][row][pair]
  ImageView target;
  int scale, top, rows;  // the last two count rows of the image
};

struct IntegerKernels {
  bool stores_signed_bytes;  // each activation less 128
  // Spans may reach beyond the image, where its edge is repeated.
  void (*load_pairs)(const ImageView&, int y, const Span* spans, int span_count, int32_t* row);
  void (*convolve_pairs)(const Layer&, const Band&);
  void (*convolve_quads)(const Layer&, const Band&);
  void (*finish)(const Ending&, const Band&);
};

constexpr int kMaxTerms = 3;

struct Term {
  ImageView plane;
  float weight;
};

// target = filter(the sum of the terms) + offset, rounded to `depth` bits that lie `shift` bits up.
struct Filter {
  Term terms[kMaxTerms];
  int term_count;
  float offset;
  Taps rows, columns;
  bool wrap;
  ImageView target;
  int depth, shift;
  bool adds_to_target;
};

// Rows of floats, padded to whole vectors.
struct FilterKernels {
  // `row[0]` becomes the sum of the terms at `columns.begin`. Writes whole vectors.
  void (*load_terms)(const Filter&, int y, Span columns, float* row);
  // Filters `lanes` rows, which hold the source's columns `read`, into the target's `made`.
  // `turned` has room for all of those rows.
  void (*filter_across)(Taps, const float* rows, int stride, Span read, Span made, float* turned,
                        float* const* filtered);
  // Mixes one row for each tap into `columns` of the target's row `y`.
  void (*filter_down)(const Filter&, const float* const* rows, int y, Span columns);
};

struct Kernels {
  const char* name;
  const char* family;  // the float engine's name for the same vectors
  int lanes;
  FilterKernels filter;
  const IntegerKernels* integer;  // null without an instruction that multiplies bytes
};

}  // namespace armcuda::planes
