// Direct 3x3 convolution in integers.
#pragma once

#include "cpu/int8/simd/bytes.h"

namespace armcuda::cpu::int8::ARMCUDA_INSTRUCTION_SET {

// A tile is one vector wide and one quad deep. Its sums and its input rows stay in registers.
constexpr int kTileRows = ARMCUDA_REGISTERS / 8;

using Tile = Ints[kQuad][kTileRows];

// The sums of output `quad`, for the pixels from `x` on, in the band's rows from `top` on.
template <bool kReadsPairs>
ARMCUDA_INLINE void sum_tile(const Layer& layer, const Band& band, int quad, int top, int x,
                             Tile& sums) {
  constexpr int kColumns = kReadsPairs ? 2 : 3;
  const int first_column = quad * layer.input_quads * kColumns;
  const int32_t* weights = layer.weights + first_column * 3 * kQuad;
  const uint8_t* small = layer.small_columns + first_column;
  ARMCUDA_UNROLL for (int output = 0; output < kQuad; ++output) {
    ARMCUDA_UNROLL for (Ints& sum : sums[output]) sum =
        splat_word(layer.scalings[quad].bias[output]);
  }
  int64_t place = x - 1;
  int inputs_left = layer.input_quads;
  do {
    ARMCUDA_UNROLL for (int column = 0; column < 3; column += kReadsPairs ? 2 : 1) {
      Ints inputs[kTileRows + 2];
      ARMCUDA_UNROLL for (int row = 0; row < kTileRows + 2; ++row) {
        inputs[row] = load_as<Ints>(band.inputs[top + row] + place + column);
      }
      if constexpr (kReadsPairs) {
        ARMCUDA_UNROLL for (int tap = 0; tap < 3 * kQuad; ++tap) {
          ARMCUDA_UNROLL for (int row = 0; row < kTileRows; ++row) {
            add_pair_products(sums[tap % kQuad][row], inputs[row + tap / kQuad],
                              splat_word(weights[tap]));
          }
        }
      } else {
        ARMCUDA_UNROLL for (int output = 0; output < kQuad; ++output) {
          add_column(sums[output], inputs, weights + output, *small >> output & 1);
        }
      }
      weights += 3 * kQuad, ++small;
    }
    place += band.quad_stride;
  } while (--inputs_left);
}

// Makes whole vectors. The arguments are copied, as a copy cannot alias the words written.
template <bool kReadsPairs, bool kLeaky>
void convolve_as(const Layer& given_layer, const Band& given_band) {
  const Layer layer = given_layer;
  const Band band = given_band;
  for (const Span* span = band.spans; span < band.spans + band.span_count; ++span) {
    for (int top = 0; top < kBandRows; top += kTileRows) {
      for (int x = span->begin, end = span->end; x < end; x += kLanes) {
        for (int quad = 0; quad < layer.output_quads; ++quad) {
          Tile sums;
          sum_tile<kReadsPairs>(layer, band, quad, top, x, sums);
          Ints made[kTileRows];
          ARMCUDA_UNROLL for (int row = 0; row < kTileRows; ++row) {
            made[row] = to_quads<kLeaky>({sums[0][row], sums[1][row], sums[2][row], sums[3][row]},
                                         layer.scalings[quad]);
          }
          ARMCUDA_UNROLL for (int row = 0; row < kTileRows; ++row) {
            store_words(band.outputs[top + row] + quad * band.quad_stride + x, made[row]);
          }
        }
      }
    }
  }
}

template <bool kReadsPairs>
void convolve(const Layer& layer, const Band& band) {
  (layer.is_leaky ? convolve_as<kReadsPairs, true> : convolve_as<kReadsPairs, false>)(layer, band);
}

}  // namespace armcuda::cpu::int8::ARMCUDA_INSTRUCTION_SET
