// The kernels that work on pixels and know nothing of networks.
#pragma once

#include <cstdint>

#include "core/edge_score.h"
#include "core/image.h"
#include "core/program.h"
#include "cpu/resample.h"
#include "cpu/span.h"

namespace armcuda::cpu {

constexpr int kMaxRun = 256;  // the most input pixels that one call of a pixel kernel takes

// One row of the result, from up to `kMaxRun` input pixels. Rows are padded to whole vectors.
struct ResultRow {
  const float* stretched[4];  // input rows enlarged sideways, [channel][x]; or null
  float weights[4];           // of those rows
  int stretched_stride;       // floats from one channel to the next
  const float* learned;       // the last layer's [x][channel][row][column] at this row; or null
  int learned_step, upscale;
  int y, x, count;  // in the target's pixels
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

struct PixelKernels {
  // Enlarges pixels `span` of row `y` sideways into `out[channel * stride + x]`. It may go on to a
  // whole number of vectors of input pixels.
  void (*stretch_row)(const ImageView&, int y, Span span, Interpolation, int scale, float* out,
                      int stride);
  void (*write_row)(const ResultRow&, const ImageView& target);
  int (*score_patch)(const ImageView&, int top, int left, int patch, EdgeOperator);
  void (*find_range)(const ImageView&, float* lowest_and_highest);
  // `row[0]` becomes the sum of the terms at `columns.begin`. Writes whole vectors.
  void (*load_terms)(const Filter&, int y, Span columns, float* row);
  // Filters `lanes` rows, which hold the source's columns `read`, into the target's `made`.
  // `turned` has room for all of those rows.
  void (*filter_across)(Taps, const float* rows, int stride, Span read, Span made, float* turned,
                        float* const* filtered);
  // Mixes one row for each tap into `columns` of the target's row `y`.
  void (*filter_down)(const Filter&, const float* const* rows, int y, Span columns);
};

}  // namespace armcuda::cpu
