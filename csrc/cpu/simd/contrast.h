// The largest step between two neighbouring samples, which bounds a network's activations there.
#pragma once

#include "cpu/simd/read_pixels.h"

namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET {

inline int find_contrast(const ImageView& image, Span rows, Span columns, int enough) {
  constexpr int kLongest = kMaxPatch + 2 * kContrastMargin + 2 * kMaxLanes;
  const int width = columns.end - columns.begin;
  // The window is cut out, so that its edge repeats and the lanes beyond it find no step.
  ImageView window = image;
  window.data = image.at(0, columns.begin, 0), window.width = width;
  const Span read{0, round_up(width, kLanes) + 1};
  float lines[2][3][kLongest];
  Floats largest = {};
  int found = 0;
  for (int y = rows.begin; y < rows.end && found < enough; ++y) {
    for (int channel = 0; channel < image.channels; ++channel)
      load_line(window, y, channel, read, lines[y % 2][channel]);
    for (int channel = 0; channel < image.channels; ++channel) {
      const float* line = lines[y % 2][channel];
      const float* above = y > rows.begin ? lines[1 - y % 2][channel] : line;
      for (int x = 0; x < width; x += kLanes) {
        const Floats across = load(line + x + 1) - load(line + x);
        const Floats down = load(line + x) - load(above + x);
        largest = maximum(largest, maximum(maximum(across, -across), maximum(down, -down)));
      }
    }
    if (y % 4 != 3 && y + 1 < rows.end) continue;
    const Ints levels = truncate(minimum(largest, splat(1)) * 255 + 0.5f);
    for (int lane = 0; lane < kLanes; ++lane) found = most(found, levels[lane]);
  }
  return least(found, enough);
}

}  // namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET
