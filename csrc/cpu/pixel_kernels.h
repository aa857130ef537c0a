// The kernels that work on pixels and know nothing of networks.
#pragma once

#include <cstdint>

#include "core/edge_score.h"
#include "core/image.h"
#include "core/program.h"
#include "cpu/span.h"

namespace armcuda::cpu {

constexpr int kMaxRun = 256;  // the most input pixels that one call of a pixel kernel takes
// An edge this near a patch counts for its contrast. One further off hardly bears on its result.
constexpr int kContrastMargin = 4;

// One row of the result, from up to `kMaxRun` input pixels. Rows are padded to whole vectors.
struct ResultRow {
  const float* stretched[4];  // input rows enlarged sideways, [channel][x]; or null
  float weights[4];           // of those rows
  int stretched_stride;       // floats from one channel to the next
  const float* learned;       // the last layer's [x][channel][row][column] at this row; or null
  int learned_step, upscale;
  int learned_stride;  // if not 0, `learned` is [channel][x] instead, with this step between
                       // channels
  int y, x, count;     // in the target's pixels
};

// Output position `p` mixes `count` input positions, from `first[p]` on, by
// `weights[p * count ...]`. `first` never falls, and may reach outside the input.
struct Taps {
  const int32_t* first;
  const float* weights;
  int count;
};

constexpr int kMaxTerms = 3;
constexpr int kMaxResampledRun = 1024;  // the most samples that one call of `filter_down` makes

struct Term {
  ImageView image;
  float weight;  // of its samples as they are stored
};

// target = filter(the sum of the terms) + offset, held between 0 and `white`.
//
// Images have 1 to 4 channels. With 2 or 4, the last is alpha and weighs the colour. Only planes of
// integers may have several terms, a shift, or add to the target.
struct Resampling {
  Term terms[kMaxTerms];
  int term_count;
  float offset;
  Taps rows, columns;
  bool wrap;  // whether beyond an edge lies the opposite side, or else the edge's own pixel
  ImageView target;
  float white;
  int shift;  // how many bits up in a sample its level lies
  bool adds_to_target;
};

constexpr int kSsimWindow = 11;
constexpr int kComparedColumns = 128;  // of a tile, whose rows of moments then stay in cache

// Sums, in 8-bit levels: over samples, over pixels, and over the windows that fit whole.
struct Differences {
  double squared_error, squared_luma_error, ssim;
};

ARMCUDA_INLINE constexpr float full_scale(SampleType type) {
  return type == SampleType::kUint8 ? 255 : type == SampleType::kUint16 ? 65535 : 1;
}

struct PixelKernels {
  // Enlarges pixels `span` of row `y` sideways into `out[channel * stride + x]`. It may go on to a
  // whole number of vectors of input pixels.
  void (*stretch_row)(const ImageView&, int y, Span span, Interpolation, int scale, float* out,
                      int stride);
  void (*write_row)(const ResultRow&, const ImageView& target);
  int (*score_patch)(const ImageView&, int top, int left, int patch, EdgeOperator);
  // In 8-bit levels, and at most `enough`. The window is at most a patch and its margins.
  int (*find_contrast)(const ImageView&, Span rows, Span columns, int enough);
  void (*find_range)(const ImageView&, float* lowest_and_highest);
  // Of packed RGB bytes. A window counts for the tile that holds its top left pixel.
  Differences (*compare_tile)(const ImageView&, const ImageView&, Span rows, Span columns);
  // The three of a resampling work on rows of floats, [x][channel], padded to whole vectors.
  // `row` begins with the sum of the terms at `columns.begin`.
  void (*load_terms)(const Resampling&, int y, Span columns, float* row);
  // Filters one row for each lane, which hold the source's columns `read`, into the target's
  // `made`. `transposed` has room for all of those rows.
  void (*filter_across)(const Resampling&, const float* rows, int64_t stride, Span read, Span made,
                        float* transposed, float* const* filtered);
  // Mixes one row for each tap into `columns` of the target's row `y`.
  void (*filter_down)(const Resampling&, const float* const* rows, int y, Span columns);
};

}  // namespace armcuda::cpu
