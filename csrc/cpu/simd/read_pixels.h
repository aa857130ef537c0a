// The horizontal pass of interpolation: from the user's pixels to stretched rows of floats.
#pragma once

#include "core/interpolation.h"
#include "cpu/pixel_kernels.h"
#include "cpu/simd/vector.h"

namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET {

// The weights of the `scale` vectors of outputs that one vector of inputs makes.
struct StretchWeights {
  alignas(sizeof(Floats)) float of[kMaxScale][kInterpolationTaps][kLanes] = {};

  constexpr StretchWeights(Interpolation kind, int scale) {
    for (int x = 0; x < scale * kLanes; ++x) {
      for (int tap = 0; tap < kInterpolationTaps; ++tap) {
        of[x / kLanes][tap][x % kLanes] = interpolation_weight(kind, scale, x % scale, tap);
      }
    }
  }
};

// Pixels `span` of one channel. Those beyond the image repeat its edge.
inline void load_line(const ImageView& image, int y, int channel, Span span,
                      float* __restrict line) {
  const int first = most(span.begin, 0), count = least(span.end, image.width) - first;
  const char* samples = image.at(y, first, channel);
  float* inside = line + (first - span.begin);
  with_sample_type(image.type, [&](auto type) {
    const auto convert = [&](int64_t stride) __attribute__((always_inline)) {
      for (int x = 0; x < count; ++x) inside[x] = load_sample(samples + x * stride, type());
    };
    // With a constant stride the loop vectorises.
    constexpr int kSize = sample_size(type());
    if (image.pixel_stride == kSize) return convert(kSize);
    if (type() == SampleType::kUint8 && image.pixel_stride == 3) return convert(3);
    convert(image.pixel_stride);
  });
  for (float* edge = line; edge < inside; ++edge) *edge = inside[0];
  for (int x = count; x < span.end - first; ++x) inside[x] = inside[count - 1];
}

// Vector `kPart` of the `kScale` that `kLanes` input pixels make.
template <int kScale, int kPart, int... kLane>
ARMCUDA_INLINE Floats stretch(const float* line, const StretchWeights& weights,
                              std::integer_sequence<int, kLane...>) {
  Floats sum = {};
  ARMCUDA_UNROLL for (int tap = 0; tap < kInterpolationTaps; ++tap) {
    sum += load(weights.of[kPart][tap]) *
           shuffle<(kPart * kLanes + kLane) / kScale...>(load(line + tap));
  }
  return sum;
}

template <int... kPart>
void stretch_line(const float* line, int count, Interpolation kind, float* out) {
  constexpr int kScale = sizeof...(kPart);
  static constexpr StretchWeights kBilinear(Interpolation::kBilinear, kScale);
  static constexpr StretchWeights kBicubic(Interpolation::kBicubic, kScale);
  static constexpr StretchWeights kNearest(Interpolation::kNearest, kScale);
  const StretchWeights& weights = kind == Interpolation::kBicubic    ? kBicubic
                                  : kind == Interpolation::kBilinear ? kBilinear
                                                                     : kNearest;
  for (int x = 0; x < count; x += kLanes, out += kScale * kLanes) {
    const Floats parts[] = {
        stretch<kScale, kPart>(line + x, weights, std::make_integer_sequence<int, kLanes>())...};
    (store(out + kPart * kLanes, parts[kPart]), ...);
  }
}

inline void stretch_row(const ImageView& image, int y, Span span, Interpolation kind, int scale,
                        float* out, int stride) {
  static constexpr decltype(&stretch_line<0>) kByScale[kMaxScale] = {
      stretch_line<0>,
      stretch_line<0, 1>,
      stretch_line<0, 1, 2>,
      stretch_line<0, 1, 2, 3>,
      stretch_line<0, 1, 2, 3, 4>,
      stretch_line<0, 1, 2, 3, 4, 5>,
      stretch_line<0, 1, 2, 3, 4, 5, 6>,
      stretch_line<0, 1, 2, 3, 4, 5, 6, 7>};
  const auto enlarge = kByScale[scale - 1];
  const int count = span.end - span.begin;
  const Span read{span.begin - kInterpolationRadius,
                  span.begin + round_up(count, kLanes) + kInterpolationRadius};
  for (int x = span.begin; x < span.end; x += 16) __builtin_prefetch(image.at(y + 1, x, 0));
  float lines[3][kMaxRun + kMaxLanes];
  for (int channel = 0; channel < image.channels; ++channel)
    load_line(image, y, channel, read, lines[channel]);
  for (int channel = 0; channel < image.channels; ++channel)
    enlarge(lines[channel], count, kind, out + channel * stride);
}

}  // namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET
