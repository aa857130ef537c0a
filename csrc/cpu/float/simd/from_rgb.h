// Winograd for a layer that reads only the image. With three inputs a matrix product would spend
// its time storing sums, so each line of points is multiplied and transformed in registers.
#pragma once

#include "cpu/float/simd/winograd.h"

namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET {

inline void load_row(const ImageView& source, int y, Span span, const float* mean, float* out) {
  const ImageView image = source;
  const int64_t channel_stride = image.channels == 1 ? 0 : image.channel_stride;
  const Floats means = {mean[0], mean[1], mean[2]};
  with_sample_type(image.type, [&](auto type) {
    for (int x = span.begin; x < span.end; ++x, out += kLanes) {
      const char* pixel = image.at(y, x, 0);
      store(out, Floats{load_sample(pixel, type()), load_sample(pixel + channel_stride, type()),
                        load_sample(pixel + 2 * channel_stride, type())} -
                     means);
    }
  });
}

// Makes `kTile` sums for each line of points of each tile. The panel has one block and three taps.
template <int kPoints>
void multiply_lines(const Panel& panel, const float* points, int tiles, float* sums) {
  for (int y = 0; y < kPoints; ++y) {
    Floats weights[kPoints][3];
    ARMCUDA_UNROLL for (int index = 0; index < 3 * kPoints; ++index) {
      weights[index / 3][index % 3] = load(panel.weights + (y * 3 * kPoints + index) * kLanes);
    }
    for (int tile = 0; tile < tiles; ++tile) {
      const float* in = points + y * kPoints * kPointStep + tile * kLanes;
      Floats line[kPoints], pixels[kTile];
      ARMCUDA_UNROLL for (int x = 0; x < kPoints; ++x, in += kPointStep) {
        line[x] = in[0] * weights[x][0] + in[1] * weights[x][1] + in[2] * weights[x][2];
      }
      to_pixels(line, pixels);
      ARMCUDA_UNROLL for (int x = 0; x < kTile; ++x) {
        store(sums + ((tile * kTile + x) * kPoints + y) * kLanes, pixels[x]);
      }
    }
  }
}

template <int kPoints, Activation kKind, bool kHasOperands>
void finish_columns(const LayerKernel& layer, const Band& band, int block, const int* tile_x,
                    int tiles, const float* sums) {
  const Epilogue<kKind, kHasOperands, kTile> epilogue(layer, band, block);
  const Floats bias = load(layer.bias + block * kLanes);
  for (int column = 0; column < tiles * kTile; ++column, sums += kPoints * kLanes) {
    Floats line[kPoints], result[kTile];
    ARMCUDA_UNROLL for (int y = 0; y < kPoints; ++y) line[y] = load(sums + y * kLanes);
    line[1] += bias;  // the transform adds point 1 once to each pixel
    to_pixels(line, result);
    epilogue.finish(result, tile_x[column / kTile] + column % kTile);
  }
}

template <int kPoints>
void convolve_rgb_tiles(const LayerKernel& layer, const Band& band, const int* tile_x, int tiles) {
  float *const points = band.workspace, *const sums = points + kBlockStep;
  const InputRows<kPoints> rows = input_rows<kPoints>(layer, band, 0);
  for (int tile = 0; tile < tiles; ++tile) {
    transform_input<kPoints, kPointStep>(rows, tile_x[tile], points + tile * kLanes);
  }
  for (int block = 0; block < layer.panel_count; ++block) {
    multiply_lines<kPoints>(layer.panels[block], points, tiles, sums);
    with_epilogue(layer, [&](auto kind, auto has_operands) {
      finish_columns<kPoints, kind(), has_operands()>(layer, band, block, tile_x, tiles, sums);
    });
  }
}

inline void convolve_from_rgb(const LayerKernel& layer, const Band& band) {
  // With more, the points and the sums would not stay in the first cache.
  constexpr int kMostTiles = 6;
  for_each_tile_group(layer, band, kMostTiles,
                      layer.side == 3 ? convolve_rgb_tiles<6> : convolve_rgb_tiles<8>);
}

}  // namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET
