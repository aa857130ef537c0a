// The int8 executor's input and output for a network that works in colour. Both pass through
// floats, so they take any type and layout, and share their interpolation with the float executor.
#pragma once

#include "cpu/int8/simd/convolve.h"
#include "cpu/simd/read_pixels.h"

namespace armcuda::cpu::int8::ARMCUDA_INSTRUCTION_SET {

inline void load_colour_pairs(const ImageView& image, int y, const Band& band, int32_t* row) {
  const auto centred_levels = [](const float* units) {
    const Floats levels = minimum(maximum(load(units) * kWhite + 0.5f, Floats{}), splat(0xffff));
    return Words(truncate(levels)) ^ kMidGrey;
  };
  for (const Span* span = band.spans; span < band.spans + band.span_count; ++span) {
    for (int x = span->begin; x < span->end; x += 16) __builtin_prefetch(image.at(y + 4, x, 0));
    for (int channel = 0; channel < 3; ++channel) {
      float line[kMaxRun + 2 * kMaxLayers + 2 * kMaxLanes];
      load_line(image, y, channel % image.channels, {span->begin, span->end + 1}, line);
      for (int x = span->begin, end = span->end; x < end; x += kLanes) {
        const float* units = line + (x - span->begin);
        store_words(row + channel * band.quad_stride + x,
                    Ints(centred_levels(units) | centred_levels(units + 1) << 16));
      }
    }
  }
}

// The lanes of one half of `a` and of `b`, in turn.
template <int kHalf, int... kLane>
ARMCUDA_INLINE Floats zip(Floats a, Floats b, std::integer_sequence<int, kLane...>) {
  return shuffle<(kLane % 2 * kLanes + kHalf * kLanes / 2 + kLane / 2)...>(a, b);
}

template <int kPart, int... kLane>
ARMCUDA_INLINE Floats zip_three(const Floats* phases, std::integer_sequence<int, kLane...>) {
  constexpr int kFirst = kPart * kLanes;
  const Floats two =
      shuffle<((kFirst + kLane) % 3 % 2 * kLanes + (kFirst + kLane) / 3)...>(phases[0], phases[1]);
  return shuffle<((kFirst + kLane) % 3 == 2 ? kLanes + (kFirst + kLane) / 3 : kLane)...>(two,
                                                                                         phases[2]);
}

// The pixel shuffle along a row: `phases[p]` holds every `scale`th result from the `p`th on.
ARMCUDA_INLINE void store_interleaved(const Floats* phases, int scale, float* to) {
  constexpr auto kEach = std::make_integer_sequence<int, kLanes>();
  const auto store_zipped = [&](float* at, Floats a, Floats b) __attribute__((always_inline)) {
    store(at, zip<0>(a, b, kEach));
    store(at + kLanes, zip<1>(a, b, kEach));
  };
  if (scale == 4) {
    const Floats a = phases[0], b = phases[1], c = phases[2], d = phases[3];
    store_zipped(to, zip<0>(a, c, kEach), zip<0>(b, d, kEach));
    store_zipped(to + 2 * kLanes, zip<1>(a, c, kEach), zip<1>(b, d, kEach));
  } else if (scale == 3) {
    store(to, zip_three<0>(phases, kEach));
    store(to + kLanes, zip_three<1>(phases, kEach));
    store(to + 2 * kLanes, zip_three<2>(phases, kEach));
  } else if (scale == 2) {
    store_zipped(to, phases[0], phases[1]);
  } else if (scale == 1) {
    store(to, phases[0]);
  } else {
    for (int phase = 0; phase < scale; ++phase) {
      for (int lane = 0; lane < kLanes; ++lane) to[lane * scale + phase] = phases[phase][lane];
    }
  }
}

// `kScale` is 0 where it is not a constant.
template <int kScale>
void find_residual_at(const Layer& given_layer, const Band& given_band, const Residual& given) {
  const Layer layer = given_layer;
  const Band band = given_band;
  const Residual residual = given;
  const int scale = kScale ? kScale : residual.scale;
  const auto line = [&](int row, int index, int x) {
    const int channel = index / scale, y = row * scale + index % scale;
    return residual.floats + (y * 3 + channel) * residual.plane_stride +
           (x - residual.left) * scale;
  };
  constexpr int kMostScale = kScale ? kScale : kMaxScale;
  Floats outputs[kTileRows][round_up(3 * kMostScale * kMostScale, kQuad)] = {};
  for (const Span* span = band.spans; span < band.spans + band.span_count; ++span) {
    for (int top = 0; top < kBandRows; top += kTileRows) {
      for (int x = span->begin, end = span->end; x < end; x += kLanes) {
        for (int quad = 0; quad < layer.output_quads; ++quad) {
          Tile sums;
          sum_tile<false>(layer, band, quad, top, x, sums);
          // At x4 in bytes, these are all of the lines that the pixels fill.
          ARMCUDA_UNROLL for (int row = 0; kScale == kQuad && row < kTileRows; ++row) {
            __builtin_prefetch(
                residual.target + ((top + row) * kScale + quad % kScale) * residual.row_stride +
                    x * kScale * residual.pixel_stride + quad / kScale * sizeof(Floats),
                1, 2);
          }
          ARMCUDA_UNROLL for (int row = 0; row < kTileRows; ++row) {
            Floats made[kQuad];
            ARMCUDA_UNROLL for (int output = 0; output < kQuad; ++output) {
              made[output] = __builtin_convertvector(sums[output][row], Floats) *
                             layer.scalings[quad].unit[output];
              if (kScale != kQuad) outputs[row][quad * kQuad + output] = made[output];
            }
            // At x4 a quad is a whole line of a pixel's results, which need not leave registers.
            if (kScale == kQuad) store_interleaved(made, kQuad, line(top + row, quad, x));
          }
        }
        for (int row = 0; kScale != kQuad && row < kTileRows; ++row) {
          for (int index = 0; index < 3 * scale; ++index)
            store_interleaved(outputs[row] + index * scale, scale, line(top + row, index, x));
        }
      }
    }
  }
}

inline void find_residual(const Layer& last, const Band& band, const Residual& residual) {
  static constexpr decltype(&find_residual) kByScale[] = {find_residual_at<0>, find_residual_at<1>,
                                                          find_residual_at<2>, find_residual_at<3>,
                                                          find_residual_at<4>};
  kByScale[residual.scale <= 4 ? residual.scale : 0](last, band, residual);
}

}  // namespace armcuda::cpu::int8::ARMCUDA_INSTRUCTION_SET
