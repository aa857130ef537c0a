// Direct convolution of one row, for the layers that Winograd does not pay on.
#pragma once

#include "cpu/simd/epilogue.h"
#include "cpu/simd/product.h"

namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET {

template <Activation kKind, bool kHasOperands>
void finish_pixels(const LayerKernel& layer, const Band& band, const Panel& panel, int x,
                   int count) {
  for (int index = 0; index < panel.blocks; ++index) {
    const int block = panel.first_block + index;
    const Epilogue<kKind, kHasOperands, 1> epilogue(layer, band, block);
    const Floats bias = load(layer.bias + block * kLanes);
    const Floats step = layer.output_steps ? load(layer.output_steps + block * kLanes) : splat(1);
    const float* sums = band.workspace + index * kBlockStep;
    for (int pixel = 0; pixel < count; ++pixel) {
      Floats sum[] = {load(sums + pixel * kLanes) * step + bias};
      epilogue.finish(sum, x + pixel);
    }
  }
}

ARMCUDA_INLINE void finish_pixels(const LayerKernel& layer, const Band& band, const Panel& panel,
                                  int x, int count) {
  with_epilogue(layer, [&](auto kind, auto has_operands) {
    finish_pixels<kind(), has_operands()>(layer, band, panel, x, count);
  });
}

inline void convolve_direct(const LayerKernel& layer, const Band& band) {
  for (const Panel* panel = layer.panels; panel < layer.panels + layer.panel_count; ++panel) {
    point_at_taps(layer, band, *panel);
    for (const Span* span = band.spans; span < band.spans + band.span_count; ++span) {
      for (int x = span->begin, count; x < span->end; x += count) {
        count = next_part(span->end - x, positions_for(panel->blocks));
        multiply({band.tap_pointers, panel->depth, panel->weights, band.workspace, x * kLanes, 1},
                 count, panel->blocks);
        finish_pixels(layer, band, *panel, x, count);
      }
    }
  }
}

}  // namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET
