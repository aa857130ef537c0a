// A last layer that makes only three channels. With lanes over outputs most would idle, so here
// they run over inputs, and are summed at the end.
#pragma once

#include "cpu/float/simd/product.h"

namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET {

// May run past a span's end to a multiple of 8 pixels, which is still within its last patch.
inline void convolve_to_rgb(const LayerKernel& layer, const Band& band) {
  constexpr int kPixels = kAccumulators / 3, kPixelsInVector = kLanes / kRgbStep;
  const Panel panel = layer.panels[0];
  point_at_taps(layer, band, panel);
  for (const Span* span = band.spans; span < band.spans + band.span_count; ++span) {
    for (int x = span->begin; x < span->end; x += kPixels) {
      Floats sums[kPixels][3] = {};
      for (int tap = 0; tap < panel.depth; ++tap) {
        const float* weights = panel.weights + tap * 3 * kLanes;
        const Floats red = load(weights), green = load(weights + kLanes),
                     blue = load(weights + 2 * kLanes);
        const float* inputs = band.tap_pointers[tap] + x * kLanes;
        ARMCUDA_UNROLL for (int pixel = 0; pixel < kPixels; ++pixel) {
          const Floats input = load(inputs + pixel * kLanes);
          sums[pixel][0] += input * red;
          sums[pixel][1] += input * green;
          sums[pixel][2] += input * blue;
        }
      }
      ARMCUDA_UNROLL for (int first = 0; first < kPixels; first += kPixelsInVector) {
        Floats parts[kLanes];
        ARMCUDA_UNROLL for (int lane = 0; lane < kLanes; ++lane) {
          parts[lane] = sums[first + lane / kRgbStep][lane % kRgbStep % 3];
        }
        store(band.outputs[0] + (x + first) * kRgbStep, add_across(parts) + load(layer.bias));
      }
    }
  }
}

}  // namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET
