// What a convolution reads beyond the image.
#pragma once

#include "core/portable.h"

namespace armcuda {

enum class Border : int { kZeros, kEdge, kReflect };

// Mirrors an index about the first and last pixels, which are not repeated.
ARMCUDA_INLINE int reflected(int index, int size) {
  if (size == 1) return 0;
  const int period = 2 * (size - 1), place = (index < 0 ? -index : index) % period;
  return place < size ? place : period - place;
}

// The pixel of a line that stands for `index`, or -1 where that is a zero.
ARMCUDA_INLINE int index_inside(Border border, int index, int size) {
  if (index >= 0 && index < size) return index;
  switch (border) {
    case Border::kZeros:
      return -1;
    case Border::kEdge:
      return clamped(index, 0, size - 1);
    case Border::kReflect:
      return reflected(index, size);
  }
  __builtin_unreachable();
}

}  // namespace armcuda
