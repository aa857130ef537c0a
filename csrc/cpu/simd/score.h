// The edge score of one patch, in loops that the compiler vectorises.
#pragma once

#include "cpu/simd/read_pixels.h"

namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET {

// Each row is followed by the next, so that a whole patch is one long loop.
struct GreyPatch {
  int16_t levels[(kMaxPatch + 2) * (kMaxPatch + 2)];
  int stride;

  ARMCUDA_INLINE int16_t* row(int y) { return levels + (y + 1) * stride + 1; }
};

ARMCUDA_INLINE void load_grey(const ImageView& patch, int16_t* levels, int stride) {
  for (int y = 0; y < patch.height; ++y) {
    // The next patch's rows lie too far apart for the processor to foresee.
    for (int line = 0; line < 3; ++line) {
      __builtin_prefetch(patch.at(y, 2 * patch.width, 0) +
                         line * (patch.pixel_stride == 1 ? patch.channel_stride : 64));
    }
    int16_t* __restrict row = levels + y * stride;
    for (int x = 0; x < patch.width; ++x) row[x] = int16_t(load_grey_level(patch, y, x));
  }
}

// The common layouts get their own loop, in which the strides are constants.
template <SampleType kType>
void load_grey_as(const ImageView& patch, int16_t* levels, int stride) {
  constexpr int kSize = sample_size(kType);
  const auto load_with = [&](int channels, int64_t pixel,
                             int64_t channel) __attribute__((always_inline)) {
    load_grey(
        {patch.data, kType, patch.height, patch.width, channels, patch.row_stride, pixel, channel},
        levels, stride);
  };
  const int64_t pixel = patch.pixel_stride, channel = patch.channel_stride;
  if (patch.channels == 1) return pixel == kSize ? load_with(1, kSize, 0) : load_with(1, pixel, 0);
  if (pixel == kSize) return load_with(3, kSize, channel);
  if (pixel == 3 * kSize && channel == kSize) return load_with(3, 3 * kSize, kSize);
  if (pixel == 3 * kSize && channel == -kSize) return load_with(3, 3 * kSize, -kSize);
  load_with(3, pixel, channel);
}

template <EdgeOperator kOperator>
int sum_edges(GreyPatch& grey, int height, int width) {
  const int16_t* first = grey.row(0);
  const int stride = grey.stride;
  const auto edge_at = [&](int index) __attribute__((always_inline)) {
    return doubled_edge(kOperator, first + index - stride, first + index, first + index + stride);
  };
  int sum = 0;
  for (int index = 0; index < height * stride - 2; ++index) sum += edge_at(index);
  // The long loop ran over the two border cells between rows too.
  for (int y = 0; y < height - 1; ++y)
    sum -= edge_at(y * stride + width) + edge_at(y * stride + width + 1);
  return sum;
}

inline int score_patch(const ImageView& image, int top, int left, int patch, EdgeOperator op) {
  const int height = least(patch, image.height - top), width = least(patch, image.width - left);
  // What stands for the four sides of the border, counted from the patch's corner.
  const int above = scored_pixel(op, -1, top, height, image.height) - top;
  const int below = scored_pixel(op, height, top, height, image.height) - top;
  const int before = scored_pixel(op, -1, left, width, image.width) - left;
  const int after = scored_pixel(op, width, left, width, image.width) - left;
  const int first_y = least(above, 0), first_x = least(before, 0);
  ImageView read = image;
  read.data = image.at(top + first_y, left + first_x, 0);
  read.height = most(below + 1, height) - first_y;
  read.width = most(after + 1, width) - first_x;
  GreyPatch grey;
  grey.stride = width + 2;
  with_sample_type(image.type, [&](auto type) {
    load_grey_as<type()>(read, grey.row(first_y) + first_x, grey.stride);
  });
  for (int y = first_y; y < first_y + read.height; ++y) {
    grey.row(y)[-1] = grey.row(y)[before];
    grey.row(y)[width] = grey.row(y)[after];
  }
  __builtin_memmove(grey.row(-1) - 1, grey.row(above) - 1, 2 * grey.stride);
  __builtin_memmove(grey.row(height) - 1, grey.row(below) - 1, 2 * grey.stride);
  const auto sum = op == EdgeOperator::kSobel     ? sum_edges<EdgeOperator::kSobel>
                   : op == EdgeOperator::kPrewitt ? sum_edges<EdgeOperator::kPrewitt>
                                                  : sum_edges<EdgeOperator::kLaplacian>;
  return patch_score(sum(grey, height, width), height * width);
}

}  // namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET
