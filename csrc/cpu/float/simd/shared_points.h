// The int16 Winograd convolution of `integer.h` in two layers, as `../shared_points.h` describes.
//
// Each source has been rounded with factors of its own. So its products are summed apart from those
// of the others, and the sums are added as floats.
#pragma once

#include "cpu/float/simd/integer.h"

namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET {

constexpr int kTileFloats = tile_floats(kLanes), kTileSteps = 36 * kLanes;

// Calls `visit(tile_x, tiles)` for groups of neighbouring tiles.
template <typename Visit>
ARMCUDA_INLINE void for_each_tile_run(const Band& band, int most_tiles, Visit visit) {
  for (const Span* span = band.spans; span < band.spans + band.span_count; ++span) {
    for (int x = span->begin, tiles; x < span->end; x += tiles * kTile) {
      tiles = next_part((span->end - x) / kTile, most_tiles);
      int tile_x[kMaxPositions];
      for (int tile = 0; tile < kMaxPositions; ++tile) tile_x[tile] = x + tile * kTile;
      visit(tile_x, tiles);
    }
  }
}

inline void make_points(const LayerKernel& layer, const Band& band) {
  const ptrdiff_t pair_step = layer.input_blocks > 2 ? band.outputs[1] - band.outputs[0] : 0;
  for_each_tile_run(band, kMaxPositions, [&](const int* tile_x, int tiles) {
    float* const out = band.outputs[0] + tile_x[0] * (kTileFloats / kTile);
    round_tiles(layer, band, tile_x, tiles, true,
                {out, kTileFloats, kLanes, pair_step, out + kTileSteps, kTileFloats});
  });
}

struct PointsProduct {
  const LayerKernel& layer;
  const float* const* inputs;  // for each pair of blocks
  ptrdiff_t shift;             // from those to the first tile
  const float* weights;
  const float* steps;  // [source][position][point]
  float* sums;
  const Prefetches& prefetches;
};

template <int kPositions, int kBlocks>
void multiply_points(const PointsProduct& given) {
  // Two points on, so that a line has time to come from the last cache.
  constexpr int kAhead = 2 * kLineFloats;
  const PointsProduct product = given;
  const float* weights = product.weights;
  for (int point = 0; point < 36; ++point) {
    const float* const* inputs = product.inputs;
    Prefetcher prefetcher(product.prefetches, point);
    for (int source = 0; source < product.layer.source_count; ++source) {
      Ints sums[kPositions][kBlocks];
      ARMCUDA_UNROLL for (int index = 0; index < kPositions * kBlocks; ++index) {
        sums[index / kBlocks][index % kBlocks] = Ints{};
      }
      int pairs_left = product.layer.source_blocks[source] * kPairs;
      do {
        const float* pairs = *inputs++ + product.shift + point * kLanes;
        const float *const end = pairs + least(pairs_left, kLanes), *ahead = pairs + kAhead;
        do {
          prefetcher.step<kBlocks>(weights);
          __builtin_prefetch(ahead);
          accumulate<kTileFloats>(sums, opaque(pairs), weights);
          weights += kBlocks * kLanes, ahead += kTileFloats;
        } while (++pairs < end);
      } while ((pairs_left -= kLanes) > 0);
      float* const out = opaque(product.sums + point * kPointStep);
      const float* steps = opaque(product.steps + source * kMaxPositions * kStepsOfTile + point);
      source ? store_sums<true>(out, sums, steps) : store_sums<false>(out, sums, steps);
    }
  }
}

template <int... kIndex>
ARMCUDA_INLINE void multiply_points(const PointsProduct& product, int positions, int blocks,
                                    std::integer_sequence<int, kIndex...>) {
  static constexpr void (*kTable[])(const PointsProduct&) = {
      multiply_points<least(kIndex % kMaxPositions + 1,
                            positions_for(kIndex / kMaxPositions + 1, true)),
                      kIndex / kMaxPositions + 1>...};
  kTable[(blocks - 1) * kMaxPositions + positions - 1](product);
}

// What a unit of each sum is worth: the step of its inputs times that of its weights.
ARMCUDA_INLINE void find_steps(const LayerKernel& layer, const Band& band, ptrdiff_t shift,
                               int tiles, float* steps) {
  const float* const* inputs = band.inputs;
  for (int source = 0; source < layer.source_count; ++source) {
    for (int tile = 0; tile < tiles; ++tile) {
      ARMCUDA_UNROLL for (int at = 0; at < 36; at += kLanes) {
        store(steps + (source * kMaxPositions + tile) * kStepsOfTile + at,
              load(*inputs + shift + tile * kTileFloats + kTileSteps + at) *
                  load(layer.point_steps + source * kStepsOfTile + at));
      }
    }
    inputs += divide_up(layer.source_blocks[source], 2);
  }
}

inline void convolve_points(const LayerKernel& layer, const Band& band) {
  const IntegerWorkspace space(layer, band);
  const int most_tiles = positions_for(widest_panel(layer), true);
  // The weights of 32 outputs stay in the second cache along the band, where all would not.
  constexpr int kPanelsTogether = 32 / (kPointsPanel * kLanes);
  for (int first = 0; first < layer.panel_count; first += kPanelsTogether) {
    for_each_tile_run(band, most_tiles, [&](const int* tile_x, int tiles) {
      const ptrdiff_t shift = tile_x[0] * (kTileFloats / kTile);
      find_steps(layer, band, shift, tiles, space.steps);
      for (int index = first; index < least(first + kPanelsTogether, layer.panel_count); ++index) {
        const Panel& panel = layer.panels[index];
        const Prefetches prefetches = prefetch_outputs(layer, band, panel, tile_x[0], tiles);
        multiply_points(
            {layer, band.inputs, shift, panel.weights, space.steps, space.sums, prefetches}, tiles,
            panel.blocks, std::make_integer_sequence<int, kPointsPanel * kMaxPositions>());
        finish_integer_tiles(layer, band, panel, tile_x, tiles, space.sums);
      }
    });
  }
}

}  // namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET
