// Convolutions whose products are in int16, which does two multiply-adds in each lane for one.
//
// The inputs of one product, which are all channels of one pixel or of one Winograd point of one
// tile, are scaled to the length `kInputLength` and rounded. The weights are no longer than
// `kWeightLength`, so by the Cauchy-Schwarz inequality no sum overflows. Nothing is calibrated, and
// everything but the products stays in fp32.
#pragma once

#include "cpu/float/simd/direct.h"
#include "cpu/float/simd/winograd.h"

namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET {

// Two blocks of rounded inputs fill one vector: they are [point][two blocks][position][channel].
constexpr int kTwoBlocksStep = kMaxPositions * kLanes;

// The parts of the workspace.
struct IntegerWorkspace {
  ARMCUDA_INLINE IntegerWorkspace(const LayerKernel& layer, const Band& band)
      : point_step((divide_up(layer.input_blocks, 2) * kMaxPositions | 1) * kLanes),
        sums(band.workspace),
        steps(sums + kWidestPanel * kBlockStep),
        rounded(steps + kMaxPositions * kStepsOfTile),
        unrounded(rounded + 36 * point_step) {}

  ptrdiff_t point_step;
  float* sums;
  float* steps;  // what a unit of each sum is worth
  float* rounded;
  float* unrounded;  // two tiles' [block][point][lane]
};

// For each of `kCount` products, whose inputs `input(block, index)` gives, the factor that scales
// them to `kInputLength`.
template <int kCount, typename Input>
ARMCUDA_INLINE Floats scaling_factors(int blocks, Input input) {
  Floats squares[kLanes] = {};
  for (int block = 0; block < blocks; ++block) {
    ARMCUDA_UNROLL for (int index = 0; index < kCount; ++index) {
      const Floats value = input(block, index);
      squares[index] += value * value;
    }
  }
  return kInputLength * inverse_square_root(add_across(squares) + 1e-30f);
}

// Rounds the inputs of `count` products, the first of which go to `out`. Each pair of blocks lies
// `pair_step` after the last.
template <typename Input>
ARMCUDA_INLINE void round_inputs(int blocks, int count, Input input, const float* factors,
                                 float* out, ptrdiff_t out_step, ptrdiff_t pair_step) {
  asm("" : : "r"(factors) : "memory");  // a broadcast from memory needs no shuffle
  const auto rounded = [&](int block, int index) {
    return Ints(input(block, index) * factors[index] + kRoundsToInteger);
  };
  int block = 0;
  for (; block + 1 < blocks; block += 2, out += pair_step) {
    _Pragma("GCC unroll 12") for (int index = 0; index < count; ++index) {
      store_low_halves(out + index * out_step, rounded(block, index), rounded(block + 1, index));
    }
  }
  if (block == blocks) return;
  _Pragma("GCC unroll 12") for (int index = 0; index < count; ++index) {
    store_low_halves(out + index * out_step, rounded(block, index));
  }
}

ARMCUDA_INLINE void point_at_rounded(const Band& band, const Panel& panel, const float* rounded) {
  for (int index = 0; index < panel.depth; ++index) {
    const int slot = panel.taps[index].slot;
    band.tap_pointers[index] =
        rounded + slot / (2 * kLanes) * kTwoBlocksStep + slot % (2 * kLanes) / 2;
  }
}

// The factor of each of a tile's points, and what a unit of its sums is then worth.
template <int kFirst = 0, typename Input>
ARMCUDA_INLINE void find_factors(const LayerKernel& layer, Input input, float* factors,
                                 float* steps) {
  constexpr int kCount = least(36 - kFirst, kLanes);
  const Floats found = scaling_factors<kCount>(
      layer.input_blocks, [&](int block, int point) { return input(block, kFirst + point); });
  store(factors + kFirst, found);
  store(steps + kFirst, load(layer.point_steps + kFirst) / found);
  if constexpr (kFirst + kCount < 36) find_factors<kFirst + kCount>(layer, input, factors, steps);
}

ARMCUDA_INLINE void transform_tile(const LayerKernel& layer, const Band& band, int x, float* points,
                                   bool prefetches) {
  for (int block = 0; block < layer.input_blocks; ++block, points += 36 * kLanes) {
    const InputRows<6> rows = input_rows<6>(layer, band, block);
    // The next tile's pixels: the processor cannot follow so many rows at once by itself.
    if (prefetches) {
      ARMCUDA_UNROLL for (const float* row : rows.of) {
        const float* const next = opaque(row + (x + 6) * kLanes);
        ARMCUDA_UNROLL for (int at = 0; at < kTile * kLanes; at += kLineFloats) {
          __builtin_prefetch(next + at, 0, 2);
        }
      }
    }
    if (const float* scales = layer.input_scales) {
      transform_input<6, kLanes, true>(rows, x, points, load(scales + block * kLanes));
    } else {
      transform_input<6, kLanes>(rows, x, points);
    }
  }
}

// Where rounded tiles go, and what a unit of each of their points is worth.
struct RoundedTiles {
  float* points;
  ptrdiff_t tile_step, point_step, pair_step;
  float* steps;
  ptrdiff_t steps_step;  // from one tile's to the next one's
};

// `prefetches` is for pixels that no product has fetched.
inline void round_tiles(const LayerKernel& layer, const Band& band, const int* tile_x, int tiles,
                        bool prefetches, const RoundedTiles out) {
  const IntegerWorkspace space(layer, band);
  const auto points_of = [&](int tile) {
    return space.unrounded + tile % 2 * layer.input_blocks * 36 * kLanes;
  };
  const auto inputs_of = [&](int tile) {
    return [points = points_of(tile)](int block, int point) {
      return load(points + (block * 36 + point) * kLanes);
    };
  };
  // A tile is rounded one turn late, as its factors end a long chain of dependent steps.
  float factors[2][kStepsOfTile];
  for (int tile = 0; tile <= tiles; ++tile) {
    if (tile < tiles) {
      transform_tile(layer, band, tile_x[tile], points_of(tile), prefetches);
      find_factors(layer, inputs_of(tile), factors[tile % 2], out.steps + tile * out.steps_step);
    }
    if (const int last = tile - 1; last >= 0) {
      round_inputs(layer.input_blocks, 36, inputs_of(last), factors[last % 2],
                   out.points + last * out.tile_step, out.point_step, out.pair_step);
    }
  }
}

__attribute__((noinline)) inline void finish_integer_tiles(const LayerKernel& layer,
                                                           const Band& band, const Panel& panel,
                                                           const int* tile_x, int tiles,
                                                           const float* sums) {
  finish_tiles<6, true>(layer, band, panel, tile_x, tiles, sums);
}

// The group after this one starts at column `next_x`.
inline void convolve_integer_tiles(const LayerKernel& layer, const Band& band, const int* tile_x,
                                   int tiles, int next_x, bool is_first) {
  const IntegerWorkspace space(layer, band);
  round_tiles(layer, band, tile_x, tiles, is_first,
              {space.rounded, kLanes, space.point_step, kTwoBlocksStep, space.steps, kStepsOfTile});
  for (int index = 0; index < layer.panel_count; ++index) {
    const Panel& panel = layer.panels[index];
    point_at_rounded(band, panel, space.rounded);
    Prefetches prefetches = prefetch_outputs(layer, band, panel, tile_x[0], tiles);
    for (int row = index; row < 6 * layer.input_blocks; row += layer.panel_count) {
      prefetches.add(band.inputs[row] + (next_x - 1) * kLanes);
    }
    multiply<true>({band.tap_pointers, panel.depth, panel.weights, space.sums, 0, 36,
                    space.point_step, space.steps, &prefetches},
                   tiles, panel);
    finish_integer_tiles(layer, band, panel, tile_x, tiles, space.sums);
  }
}

inline void convolve_integer_winograd(const LayerKernel& layer, const Band& band) {
  TileGroups groups(layer, band, positions_for(widest_panel(layer), true));
  int tile_x[2][kMaxPositions];
  for (int group = 0, tiles = groups.next(tile_x[0]); tiles > 0; ++group) {
    int *const own = tile_x[group % 2], *const next = tile_x[1 - group % 2];
    const int next_tiles = groups.next(next);
    convolve_integer_tiles(layer, band, own, tiles, (next_tiles ? next : own)[0], group == 0);
    tiles = next_tiles;
  }
}

// A 1x1 layer. It rounds a whole group of pixels even at a span's end, and so repeats the last.
template <bool kScaled>
void convolve_integer_pixels(const LayerKernel& layer, const Band& band) {
  const float* const scales = layer.input_scales;
  constexpr int kCount = least(kLanes, kMaxPositions);
  const IntegerWorkspace space(layer, band);
  const int most_pixels = least(positions_for(widest_panel(layer), true), kCount);
  const Panel* pointed_at = nullptr;
  const Prefetches none(kLanes, kLanes, band.workspace);
  for (const Span* span = band.spans; span < band.spans + band.span_count; ++span) {
    for (int x = span->begin, count; x < span->end; x += count) {
      count = next_part(span->end - x, most_pixels);
      const auto input = [&](int block, int pixel) {
        const Floats value = load(band.inputs[block] + (x + least(pixel, count - 1)) * kLanes);
        return kScaled ? value * load(scales + block * kLanes) : value;
      };
      float factors[kLanes];
      store(factors, scaling_factors<kCount>(layer.input_blocks, input));
      const Floats steps = 1 / load(factors);
      ARMCUDA_UNROLL for (int pixel = 0; pixel < kCount; ++pixel)
          space.steps[pixel * kStepsOfTile] = steps[pixel];
      round_inputs(layer.input_blocks, count, input, factors, space.rounded, kLanes,
                   kTwoBlocksStep);
      for (const Panel* panel = layer.panels; panel < layer.panels + layer.panel_count; ++panel) {
        if (!pointed_at || panel->taps != pointed_at->taps) {
          point_at_rounded(band, *(pointed_at = panel), space.rounded);
        }
        multiply<true>({band.tap_pointers, panel->depth, panel->weights, space.sums, 0, 1, 0,
                        space.steps, &none},
                       count, *panel);
        finish_pixels(layer, band, *panel, x, count);
      }
    }
  }
}

inline void convolve_integer_pointwise(const LayerKernel& layer, const Band& band) {
  (layer.input_scales ? convolve_integer_pixels<true> : convolve_integer_pixels<false>)(layer,
                                                                                        band);
}

}  // namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET
