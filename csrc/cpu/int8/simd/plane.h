// The int8 executor's input and output for a network that works on one plane, all in integers.
#pragma once

#include "cpu/int8/simd/convolve.h"

namespace armcuda::cpu::int8::ARMCUDA_INSTRUCTION_SET {

template <typename Sample>
void load_pairs_of(const ImageView image, int y, const Span* spans, int span_count, int32_t* row) {
  constexpr int kShift = 16 - 8 * sizeof(Sample);
  const char* samples = image.at(y, 0, 0);
  for (const Span* span = spans; span < spans + span_count; ++span) {
    for (int x = span->begin, end = span->end; x < end; x += kLanes) {
      Sample gathered[kLanes + 1];
      const char* from = reinterpret_cast<const char*>(gathered);
      if (image.pixel_stride == sizeof(Sample) && x >= 0 && x + kLanes < image.width) {
        from = samples + x * sizeof(Sample);
        __builtin_prefetch(from + kBandRows * image.row_stride);
      } else {
        for (int lane = 0; lane <= kLanes; ++lane) {
          const int inside = clamped(x + lane, 0, image.width - 1);
          gathered[lane] = load_as<Sample>(samples + inside * image.pixel_stride);
        }
      }
      const Words pairs = Words(load_samples<Sample>(from)) << kShift |
                          Words(load_samples<Sample>(from + sizeof(Sample))) << (16 + kShift);
      store_words(row + x, Ints(pairs ^ (kMidGrey * 0x10001u)));
    }
  }
}

inline void load_plane_pairs(const ImageView& image, int y, const Band& band, int32_t* row) {
  const auto load =
      image.type == SampleType::kUint8 ? load_pairs_of<uint8_t> : load_pairs_of<uint16_t>;
  load(image, y, band.spans, band.span_count, row);
}

using Shorts = uint16_t __attribute__((vector_size(4 * kLanes)));

// Vector `kPart` of a row of 16-bit results. A lane of `first` has a pixel's first two, and a lane
// of `second` the rest.
template <int kScale, int kPart, int... kSample>
ARMCUDA_INLINE Ints interleave_shorts(Ints first, Ints second,
                                      std::integer_sequence<int, kSample...>) {
  constexpr auto from = [](int sample) {
    const int place = kPart * 2 * kLanes + sample, phase = place % kScale;
    return phase / 2 * 2 * kLanes + place / kScale % kLanes * 2 + phase % 2;
  };
#ifdef __clang__
  return Ints(__builtin_shufflevector(Shorts(first), Shorts(second), from(kSample)...));
#else
  return Ints(__builtin_shuffle(Shorts(first), Shorts(second), Shorts{from(kSample)...}));
#endif
}

// The pixel shuffle along a row: `levels[phase]` holds every `kScale`th result.
template <typename Sample, int kScale>
ARMCUDA_INLINE void write_levels(const Ints (&levels)[kScale], int count, char* to,
                                 int64_t stride) {
  constexpr int kBits = 8 * sizeof(Sample), kBytes = kScale * sizeof(Sample);
  Ints words[2] = {};
  ARMCUDA_UNROLL for (int phase = 0; phase < kScale; ++phase) {
    words[phase * kBits / 32] |= Ints(Words(levels[phase]) << (phase * kBits % 32));
  }
  if constexpr (kBytes < 4) {
    words[0] = pack_low_bytes<kBytes>(words[0]);
  } else if constexpr (kBytes > 4) {
    constexpr auto kSamples = std::make_integer_sequence<int, 2 * kLanes>();
    const Ints first = interleave_shorts<kScale, 0>(words[0], words[1], kSamples);
    words[1] = interleave_shorts<kScale, 1>(words[0], words[1], kSamples);
    words[0] = first;
  }
  write_samples<Sample, kScale * kLanes>(words[0], words[1], count, to, stride);
}

// The last layer for one vector of pixels, in the result's units.
template <int kOutputs>
ARMCUDA_INLINE void find_learned(const Layer& last, const Band& band, int x,
                                 Ints (&learned)[kBandRows][kOutputs]) {
  for (int quad = 0; quad < kOutputs / kQuad; ++quad) {
    const QuadScaling& scaling = last.scalings[quad];
    for (int top = 0; top < kBandRows; top += kTileRows) {
      Tile sums;
      sum_tile<false>(last, band, quad, top, x, sums);
      ARMCUDA_UNROLL for (int output = 0; output < kQuad; ++output) {
        const int32_t limit = scaling.limit[output], factor = scaling.factor[output];
        ARMCUDA_UNROLL for (int row = 0; row < kTileRows; ++row) {
          learned[top + row][quad * kQuad + output] =
              clamp_words(sums[output][row], -limit, limit) * factor;
        }
      }
    }
  }
}

// Adds the interpolation to one column of each pixel's results, in a tile's rows, and rounds them.
template <typename Sample, int kScale, int kOutputs>
ARMCUDA_INLINE void find_levels(const OutputStage& stage, int top, int x, int column,
                                const Ints (*learned)[kOutputs], Ints (*levels)[kScale][kScale]) {
  constexpr int kBits = 8 * sizeof(Sample), kShift = kFractionBits + 16 - kBits;
  constexpr int kRows = kTileRows + 2 * kInterpolationRadius;
  Ints sums[kTileRows][kScale];
  ARMCUDA_UNROLL for (int phase = 0; phase < kScale; ++phase) {
    ARMCUDA_UNROLL for (int row = 0; row < kTileRows; ++row) {
      sums[row][phase] = learned[row][phase * kScale + column] + (1 << (kShift - 1));
    }
  }
  ARMCUDA_UNROLL for (int pair = 0; pair < 2; ++pair) {
    Ints inputs[kRows];
    ARMCUDA_UNROLL for (int row = 0; row < kRows; ++row) {
      inputs[row] =
          load_as<Ints>(stage.image[top + row] + x + first_bicubic_tap(kScale, column) + 2 * pair);
    }
    ARMCUDA_UNROLL for (int phase = 0; phase < kScale; ++phase) {
      ARMCUDA_UNROLL for (int tap = 0; tap < 4; ++tap) {
        const Ints weight =
            splat_word(stage.bicubic[((phase * kScale + column) * 4 + tap) * 2 + pair]);
        const int above = kInterpolationRadius + first_bicubic_tap(kScale, phase) + tap;
        ARMCUDA_UNROLL for (int row = 0; row < kTileRows; ++row) {
          add_pair_products(sums[row][phase], inputs[above + row], weight);
        }
      }
    }
  }
  ARMCUDA_UNROLL for (int phase = 0; phase < kScale; ++phase) {
    ARMCUDA_UNROLL for (int row = 0; row < kTileRows; ++row) {
      const Ints level = (sums[row][phase] >> kShift) + (1 << (kBits - 1));
      levels[row][phase][column] = clamp_words(level, 0, (1 << kBits) - 1);
    }
  }
}

template <typename Sample, int kScale>
void finish_as(const OutputStage& given_stage, const Band& given_band) {
  const OutputStage stage = given_stage;
  const Band band = given_band;
  const ImageView& target = stage.target;
  Ints learned[kBandRows][round_up(kScale * kScale, kQuad)] = {};
  for (const Span* span = band.spans; span < band.spans + band.span_count; ++span) {
    for (int x = span->begin, end = span->end; x < end; x += kLanes) {
      if (stage.last) find_learned(*stage.last, band, x, learned);
      Ints levels[kBandRows][kScale][kScale];
      for (int top = 0; top < kBandRows; top += kTileRows) {
        for (int column = 0; column < kScale; ++column)
          find_levels<Sample>(stage, top, x, column, learned + top, levels + top);
      }
      char* to = target.at(stage.top * kScale, x * kScale, 0);
      for (int row = 0; row < stage.rows; ++row) {
        ARMCUDA_UNROLL for (int phase = 0; phase < kScale; ++phase, to += target.row_stride) {
          __builtin_prefetch(to + kBandRows * kScale * target.row_stride, 1, 2);
          write_levels<Sample>(levels[row][phase], (end - x) * kScale, to, target.pixel_stride);
        }
      }
    }
  }
}

inline void finish_plane(const OutputStage& stage, const Band& band) {
  static constexpr decltype(&finish_plane) kFinishers[2][kLargestPlaneScale] = {
      {finish_as<uint8_t, 1>, finish_as<uint8_t, 2>, finish_as<uint8_t, 3>, finish_as<uint8_t, 4>},
      {finish_as<uint16_t, 1>, finish_as<uint16_t, 2>, finish_as<uint16_t, 3>,
       finish_as<uint16_t, 4>}};
  kFinishers[stage.target.type == SampleType::kUint16][stage.scale - 1](stage, band);
}

}  // namespace armcuda::cpu::int8::ARMCUDA_INSTRUCTION_SET
