// Winograd's F(4x4, 3x3) and F(4x4, 5x5) on one row of tiles. The points are 0, 1, -1, 2, -2, for
// 5x5 also 1/2 and -1/2, and infinity; `layer_packing.cpp` transforms the weights to match.
#pragma once

#include "cpu/float/simd/epilogue.h"
#include "cpu/float/simd/product.h"

namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET {

// The input transform of one line of a tile: from its pixels `d` to a value `t` at each point.
ARMCUDA_INLINE void to_points(const Floats (&d)[6], Floats (&t)[6]) {
  const Floats even1 = d[4] - 4 * d[2], odd1 = d[3] - 4 * d[1];
  const Floats even2 = d[4] - d[2], odd2 = d[3] - d[1];
  t[0] = 4 * (d[0] - d[2]) + even2;
  t[1] = even1 + odd1;
  t[2] = even1 - odd1;
  t[3] = even2 + 2 * odd2;
  t[4] = even2 - 2 * odd2;
  t[5] = (d[5] - d[3]) - 4 * odd2;
}

ARMCUDA_INLINE void to_points(const Floats (&d)[8], Floats (&t)[8]) {
  const Floats even1 = d[2] + d[6] - 4.25f * d[4], odd1 = d[1] + d[5] - 4.25f * d[3];
  const Floats even2 = d[6] + 0.25f * d[2] - 1.25f * d[4];
  const Floats odd2 = d[5] + 0.25f * d[1] - 1.25f * d[3];
  const Floats even3 = d[6] + 4 * d[2] - 5 * d[4], odd3 = d[5] + 4 * d[1] - 5 * d[3];
  t[0] = d[6] - d[0] + 5.25f * (d[2] - d[4]);
  t[1] = even1 + odd1;
  t[2] = even1 - odd1;
  t[3] = even2 + 2 * odd2;
  t[4] = even2 - 2 * odd2;
  t[5] = even3 + 0.5f * odd3;
  t[6] = even3 - 0.5f * odd3;
  t[7] = d[7] - d[1] + 5.25f * (d[3] - d[5]);
}

// The output transform of one line: from the products `m` at the points to four pixels `y`.
template <int kPoints>
ARMCUDA_INLINE void to_pixels(const Floats (&m)[kPoints], Floats (&y)[kTile]) {
  const Floats even1 = m[1] + m[2], odd1 = m[1] - m[2], even2 = m[3] + m[4], odd2 = m[3] - m[4];
  y[0] = m[0] + even1 + even2;
  y[1] = odd1 + 2 * odd2;
  y[2] = even1 + 4 * even2;
  y[3] = m[kPoints - 1] + odd1 + 8 * odd2;
  if constexpr (kPoints == 8) {
    const Floats even3 = m[5] + m[6], odd3 = m[5] - m[6];
    y[0] += even3;
    y[1] += 0.5f * odd3;
    y[2] += 0.25f * even3;
    y[3] += 0.125f * odd3;
  }
}

template <int kPoints>
struct InputRows {
  const float* of[kPoints];  // each at the first column that the tile at x = 0 reads
};

template <int kPoints>
ARMCUDA_INLINE InputRows<kPoints> input_rows(const LayerKernel& layer, const Band& band,
                                             int block) {
  InputRows<kPoints> rows;
  ARMCUDA_UNROLL for (int row = 0; row < kPoints; ++row) {
    rows.of[row] = band.inputs[row * layer.input_blocks + block] - (kPoints - kTile) / 2 * kLanes;
  }
  return rows;
}

// One block of one tile, into points that lie `kStep` floats apart.
template <int kPoints, int kStep, bool kScaled = false>
ARMCUDA_INLINE void transform_input(const InputRows<kPoints>& rows, ptrdiff_t left, float* out,
                                    Floats scales = Floats{}) {
  Floats columns[kPoints][kPoints], line[kPoints], result[kPoints];
  const float* pixels[kPoints];
  ARMCUDA_UNROLL for (int y = 0; y < kPoints; ++y) pixels[y] = opaque(rows.of[y] + left * kLanes);
  out = opaque(out);
  ARMCUDA_UNROLL for (int x = 0; x < kPoints; ++x) {
    ARMCUDA_UNROLL for (int y = 0; y < kPoints; ++y) line[y] = load(pixels[y] + x * kLanes);
    if (kScaled) ARMCUDA_UNROLL for (Floats& pixel : line) pixel *= scales;
    to_points(line, columns[x]);
  }
  ARMCUDA_UNROLL for (int y = 0; y < kPoints; ++y) {
    ARMCUDA_UNROLL for (int x = 0; x < kPoints; ++x) line[x] = columns[x][y];
    to_points(line, result);
    ARMCUDA_UNROLL for (int x = 0; x < kPoints; ++x, out += kStep) store(out, result[x]);
  }
}

template <int kPoints, bool kIntegers, Activation kKind, bool kHasOperands>
void transform_outputs(const LayerKernel& layer, const Band& band, const Panel& panel,
                       const int* tile_x, int tiles, const float* sums) {
  for (int index = 0; index < panel.blocks; ++index) {
    const int block = panel.first_block + index;
    const Epilogue<kKind, kHasOperands, kTile, kIntegers> epilogue(layer, band, block);
    const Floats bias = load(layer.bias + block * kLanes);
    const Floats step = kIntegers ? load(layer.output_steps + block * kLanes) : Floats{};
    for (int tile = 0; tile < tiles; ++tile) {
      const ptrdiff_t left = tile_x[tile];
      const float* in = opaque(sums + index * kBlockStep + tile * kLanes);
      Floats rows[kPoints][kTile], line[kPoints], result[kTile];
      ARMCUDA_UNROLL for (int y = 0; y < kPoints; ++y) {
        ARMCUDA_UNROLL for (int x = 0; x < kPoints; ++x, in += kPointStep) line[x] = load(in);
        // The transform adds point (1, 1) once to each of the 16 pixels, so it can carry the bias.
        if (y == 1 && !kIntegers) line[1] += bias;
        to_pixels(line, rows[y]);
      }
      ARMCUDA_UNROLL for (int x = 0; x < kTile; ++x) {
        ARMCUDA_UNROLL for (int y = 0; y < kPoints; ++y) line[y] = rows[y][x];
        to_pixels(line, result);
        if (kIntegers) ARMCUDA_UNROLL for (Floats& sum : result) sum = sum * step + bias;
        epilogue.finish(result, left + x);
      }
    }
  }
}

template <int kPoints, bool kIntegers>
ARMCUDA_INLINE void finish_tiles(const LayerKernel& layer, const Band& band, const Panel& panel,
                                 const int* tile_x, int tiles, const float* sums) {
  with_epilogue(layer, [&](auto kind, auto has_operands) {
    transform_outputs<kPoints, kIntegers, kind(), has_operands()>(layer, band, panel, tile_x, tiles,
                                                                  sums);
  });
}

template <int kPoints>
void convolve_tiles(const LayerKernel& layer, const Band& band, const int* tile_x, int tiles) {
  float* points = band.workspace;
  float* sums = points + layer.input_blocks * kBlockStep;
  for (int block = 0; block < layer.input_blocks; ++block) {
    const InputRows<kPoints> rows = input_rows<kPoints>(layer, band, block);
    for (int tile = 0; tile < tiles; ++tile) {
      transform_input<kPoints, kPointStep>(rows, tile_x[tile],
                                           points + block * kBlockStep + tile * kLanes);
    }
  }
  for (const Panel* panel = layer.panels; panel < layer.panels + layer.panel_count; ++panel) {
    for (int index = 0; index < panel->depth; ++index) {
      const Tap tap = panel->taps[index];
      band.tap_pointers[index] = points + tap.slot / kLanes * kBlockStep + tap.slot % kLanes;
    }
    multiply({band.tap_pointers, panel->depth, panel->weights, sums, 0, kPoints * kPoints}, tiles,
             *panel);
    finish_tiles<kPoints, false>(layer, band, *panel, tile_x, tiles, sums);
  }
}

// Deals out a band's tiles in groups, each of which makes one product. Tiles of different spans
// share a group, so narrow regions run as efficiently as wide ones.
class TileGroups {
 public:
  ARMCUDA_INLINE TileGroups(const LayerKernel& layer, const Band& band, int most_tiles)
      : most_tiles_(most_tiles),
        leftwards_(layer.runs_leftwards),
        span_(band.spans + (leftwards_ ? band.span_count - 1 : 0)),
        x_(leftwards_ ? span_->end : span_->begin) {
    for (int index = 0; index < band.span_count; ++index) {
      tiles_left_ += (band.spans[index].end - band.spans[index].begin) / kTile;
    }
  }

  // Gives the next group's columns from the left, and returns their count, which is 0 at the end.
  ARMCUDA_INLINE int next(int* tile_x) {
    const int tiles = tiles_left_ ? next_part(tiles_left_, most_tiles_) : 0;
    for (int tile = 0; tile < tiles; ++tile) {
      if (leftwards_) {
        if (x_ == span_->begin) x_ = (--span_)->end;
        tile_x[tiles - 1 - tile] = x_ -= kTile;
      } else {
        if (x_ == span_->end) x_ = (++span_)->begin;
        tile_x[tile] = x_;
        x_ += kTile;
      }
    }
    tiles_left_ -= tiles;
    return tiles;
  }

 private:
  int most_tiles_, tiles_left_ = 0;
  bool leftwards_;
  const Span* span_;
  int x_;
};

template <typename ConvolveTiles>
ARMCUDA_INLINE void for_each_tile_group(const LayerKernel& layer, const Band& band, int most_tiles,
                                        ConvolveTiles convolve_group) {
  TileGroups groups(layer, band, most_tiles);
  int tile_x[kMaxPositions];
  while (const int tiles = groups.next(tile_x)) convolve_group(layer, band, tile_x, tiles);
}

inline void convolve_winograd(const LayerKernel& layer, const Band& band) {
  for_each_tile_group(layer, band, positions_for(widest_panel(layer)),
                      layer.side == 3 ? convolve_tiles<6> : convolve_tiles<8>);
}

}  // namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET
