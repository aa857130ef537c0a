// A 1x1 layer that follows ReLU. A channel is often zero across a few neighbouring pixels, and
// leaving it out of their product changes no bit of the result.
#pragma once

#include "cpu/float/simd/direct.h"

namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET {

// Lists the taps that are not zero at every one of the pixels from `x`, and returns how many.
ARMCUDA_INLINE int choose_taps(const LayerKernel& layer, const Band& band, int x, int32_t* any_bits,
                               int32_t* chosen) {
  for (int block = 0; block < layer.input_blocks; ++block) {
    Ints bits = {};
    ARMCUDA_UNROLL for (int pixel = 0; pixel < kWidePixels; ++pixel) {
      bits |= Ints(load(band.inputs[block] + (x + pixel) * kLanes));
    }
    const Ints live = bits != 0;
    __builtin_memcpy(any_bits + block * kLanes, &live, sizeof live);
  }
  const Panel panel = layer.panels[0];
  int count = 0;
  _Pragma("GCC unroll 4") for (int index = 0; index < panel.depth; ++index) {
    chosen[count] = index;
    count -= any_bits[panel.taps[index].slot];
  }
  return count;
}

template <int kBlocks>
void multiply_chosen(const Band& band, const Panel& panel, int x, const int32_t* chosen,
                     int count) {
  Floats sums[kWidePixels][kBlocks] = {};
  for (int index = 0; index < count; ++index) {
    const ptrdiff_t tap = chosen[index];
    accumulate(sums, band.tap_pointers[tap] + x * kLanes, panel.weights + tap * kBlocks * kLanes);
  }
  store_sums(band.workspace, sums);
}

// All of the layer's panels have the same taps.
inline void convolve_sparse(const LayerKernel& layer, const Band& band) {
  static constexpr decltype(&multiply_chosen<1>) kMultiply[] = {
      multiply_chosen<1>, multiply_chosen<2>, multiply_chosen<3>, multiply_chosen<kWidestPanel>};
  int32_t any_bits[kMaxSparseSlots], chosen[kMaxSparseSlots];
  for (int index = 0; index < band.span_count; ++index) {
    if (band.spans[index].end - band.spans[index].begin < kWidePixels) {
      return convolve_direct(layer, band);
    }
  }
  point_at_taps(layer, band, layer.panels[0]);
  for (const Span* span = band.spans; span < band.spans + band.span_count; ++span) {
    for (int next = span->begin; next < span->end; next += kWidePixels) {
      const int x = least(next, span->end - kWidePixels);
      const int count = choose_taps(layer, band, x, any_bits, chosen);
      for (const Panel* panel = layer.panels; panel < layer.panels + layer.panel_count; ++panel) {
        kMultiply[panel->blocks - 1](band, *panel, x, chosen, count);
        finish_pixels(layer, band, *panel, x, kWidePixels);
      }
    }
  }
}

}  // namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET
