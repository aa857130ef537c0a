// Direct convolution of one row, for the layers that Winograd does not pay on.
#pragma once

#include "cpu/float/simd/epilogue.h"
#include "cpu/float/simd/product.h"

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

constexpr int kWidePixels = positions_for(kWidestPanel);

// The commonest case finishes in registers, as a shallow product would spend its time storing sums.
inline void convolve_wide_leaky(const LayerKernel& layer, const Band& band, const Panel& panel,
                                Span span) {
  for (int next = span.begin; next < span.end; next += kWidePixels) {
    const int x = least(next, span.end - kWidePixels);
    Floats sums[kWidePixels][kWidestPanel];
    ARMCUDA_UNROLL for (int index = 0; index < kWidePixels * kWidestPanel; ++index) {
      const int block = index % kWidestPanel;
      sums[index / kWidestPanel][block] = load(layer.bias + (panel.first_block + block) * kLanes);
    }
    int tap = 0;
    do {
      accumulate(sums, opaque(band.tap_pointers[tap] + x * kLanes),
                 panel.weights + tap * kWidestPanel * kLanes);
    } while (++tap < panel.depth);
    ARMCUDA_UNROLL for (int block = 0; block < kWidestPanel; ++block) {
      const Epilogue<Activation::kLeaky, false, 1> epilogue(layer, band, panel.first_block + block);
      ARMCUDA_UNROLL for (int pixel = 0; pixel < kWidePixels; ++pixel) {
        Floats sum[] = {sums[pixel][block]};
        epilogue.finish(sum, x + pixel);
      }
    }
  }
}

inline void convolve_direct(const LayerKernel& layer, const Band& band) {
  const bool only_leaky = layer.activation == Activation::kLeaky && !layer.addends && !layer.gated;
  for (const Panel* panel = layer.panels; panel < layer.panels + layer.panel_count; ++panel) {
    point_at_taps(layer, band, *panel);
    for (const Span* span = band.spans; span < band.spans + band.span_count; ++span) {
      if (only_leaky && panel->blocks == kWidestPanel && span->end - span->begin >= kWidePixels) {
        convolve_wide_leaky(layer, band, *panel, *span);
        continue;
      }
      for (int x = span->begin, count; x < span->end; x += count) {
        count = next_part(span->end - x, positions_for(panel->blocks));
        multiply({band.tap_pointers, panel->depth, panel->weights, band.workspace, x * kLanes, 1},
                 count, *panel);
        finish_pixels(layer, band, *panel, x, count);
      }
    }
  }
}

}  // namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET
