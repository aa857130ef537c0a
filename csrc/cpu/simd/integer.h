// Convolutions whose products are in int16, which does two multiply-adds in each lane for one.
//
// The inputs of one product, which are all channels of one pixel or of one Winograd point of one
// tile, are scaled to the length `kInputLength` and rounded. The weights are no longer than
// `kWeightLength`, so by the Cauchy-Schwarz inequality no sum overflows. Nothing is calibrated, and
// everything but the products stays in fp32.
#pragma once

#include "cpu/simd/direct.h"
#include "cpu/simd/winograd.h"

namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET {

// Rounded inputs are [point][block][position][pair of channels].
constexpr int kRoundedBlockStep = kMaxPositions * kPairs;

// The parts of the workspace.
struct IntegerWorkspace {
  ARMCUDA_INLINE IntegerWorkspace(const LayerKernel& layer, const Band& band)
      : point_step(layer.input_blocks * kRoundedBlockStep + kMaxLanes),
        sums(band.workspace),
        steps(sums + kWidestPanel * kBlockStep),
        rounded(steps + kMaxPositions * kStepsOfTile),
        unrounded(rounded + 36 * point_step) {}

  ptrdiff_t point_step;
  float* sums;
  float* steps;  // what a unit of each sum is worth
  float* rounded;
  float* unrounded;  // one tile's [block][point][lane]
};

// Rounds `kCount` products' inputs, where `input(block, index)` gives them and `place(index)` says
// where block 0 goes. Returns what a unit of each is worth.
template <int kCount, typename Input, typename Place>
ARMCUDA_INLINE Floats round_inputs(int blocks, Input input, Place place) {
  Floats squares[kLanes] = {};
  for (int block = 0; block < blocks; ++block) {
    ARMCUDA_UNROLL for (int index = 0; index < kCount; ++index) {
      const Floats value = input(block, index);
      squares[index] += value * value;
    }
  }
  const Floats lengths = square_root(add_across(squares) + 1e-30f);
  alignas(sizeof(Floats)) float factors[kLanes];
  store(factors, kInputLength / lengths);
  // From memory, a broadcast needs no shuffle.
  asm("" : "+m"(factors));
  for (int block = 0; block < blocks; ++block) {
    ARMCUDA_UNROLL for (int index = 0; index < kCount; ++index) {
      store_low_halves(place(index) + block * kRoundedBlockStep,
                       Ints(input(block, index) * factors[index] + kRoundsToInteger));
    }
  }
  return lengths * (1 / kInputLength);
}

ARMCUDA_INLINE void point_at_rounded(const Band& band, const Panel& panel, const float* rounded) {
  for (int index = 0; index < panel.depth; ++index) {
    const int slot = panel.taps[index].slot;
    band.tap_pointers[index] = rounded + slot / kLanes * kRoundedBlockStep + slot % kLanes / 2;
  }
}

template <int kFirst = 0>
ARMCUDA_INLINE void round_points(const LayerKernel& layer, const IntegerWorkspace& space,
                                 int tile) {
  constexpr int kCount = least(36 - kFirst, kLanes);
  const float* unrounded = space.unrounded + kFirst * kLanes;
  float* rounded = space.rounded + kFirst * space.point_step + tile * kPairs;
  const ptrdiff_t point_step = space.point_step;
  const Floats steps = round_inputs<kCount>(
      layer.input_blocks,
      [&](int block, int point) { return load(unrounded + (block * 36 + point) * kLanes); },
      [&](int point) { return rounded + point * point_step; });
  store(space.steps + tile * kStepsOfTile + kFirst, steps * load(layer.point_steps + kFirst));
  if constexpr (kFirst + kCount < 36) round_points<kFirst + kCount>(layer, space, tile);
}

inline void convolve_integer_tiles(const LayerKernel& layer, const Band& band, const int* tile_x,
                                   int tiles) {
  const IntegerWorkspace space(layer, band);
  for (int tile = 0; tile < tiles; ++tile) {
    for (int block = 0; block < layer.input_blocks; ++block) {
      transform_input<6, kLanes>(input_rows<6>(layer, band, block), tile_x[tile],
                                 space.unrounded + block * 36 * kLanes);
    }
    round_points(layer, space, tile);
  }
  for (const Panel* panel = layer.panels; panel < layer.panels + layer.panel_count; ++panel) {
    point_at_rounded(band, *panel, space.rounded);
    multiply<true>({band.tap_pointers, panel->depth, panel->weights, space.sums, 0, 36,
                    space.point_step, space.steps},
                   tiles, panel->blocks);
    finish_tiles<6, true>(layer, band, *panel, tile_x, tiles, space.sums);
  }
}

inline void convolve_integer_winograd(const LayerKernel& layer, const Band& band) {
  for_each_tile_group(layer, band, positions_for(widest_panel(layer), true),
                      convolve_integer_tiles);
}

// A 1x1 layer. It rounds a whole group of pixels even at a span's end, and so repeats the last.
inline void convolve_integer_pointwise(const LayerKernel& layer, const Band& band) {
  constexpr int kCount = least(kLanes, kMaxPositions);
  const IntegerWorkspace space(layer, band);
  const int most_pixels = least(positions_for(widest_panel(layer), true), kCount);
  const Panel* pointed_at = nullptr;
  for (const Span* span = band.spans; span < band.spans + band.span_count; ++span) {
    for (int x = span->begin, count; x < span->end; x += count) {
      count = next_part(span->end - x, most_pixels);
      const Floats steps = round_inputs<kCount>(
          layer.input_blocks,
          [&](int block, int pixel) {
            return load(band.inputs[block] + (x + least(pixel, count - 1)) * kLanes);
          },
          [&](int pixel) { return space.rounded + pixel * kPairs; });
      ARMCUDA_UNROLL for (int pixel = 0; pixel < kCount; ++pixel) {
        space.steps[pixel * kStepsOfTile] = steps[pixel];
      }
      for (const Panel* panel = layer.panels; panel < layer.panels + layer.panel_count; ++panel) {
        if (!pointed_at || panel->taps != pointed_at->taps) {
          point_at_rounded(band, *(pointed_at = panel), space.rounded);
        }
        multiply<true>(
            {band.tap_pointers, panel->depth, panel->weights, space.sums, 0, 1, 0, space.steps},
            count, panel->blocks);
        finish_pixels(layer, band, *panel, x, count);
      }
    }
  }
}

}  // namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET
