// Enlargement with half-pixel centres and repeated edges, as in torch.
#pragma once

#include "core/portable.h"

namespace armcuda {

enum class Interpolation : int { kNone, kBilinear, kBicubic, kNearest };

// Output pixel `scale * x + phase` mixes input pixels `x - 2` to `x + 2`.
constexpr int kInterpolationRadius = 2;
constexpr int kInterpolationTaps = 2 * kInterpolationRadius + 1;

ARMCUDA_INLINE constexpr float interpolation_weight(Interpolation kind, int scale, int phase,
                                                    int tap) {
  const float offset = (phase + 0.5f) / scale - 0.5f - (tap - kInterpolationRadius);
  const float d = offset < 0 ? -offset : offset;
  constexpr float a = -0.75f;
  switch (kind) {
    case Interpolation::kNone:
      return 0;
    case Interpolation::kNearest:
      return tap == kInterpolationRadius;
    case Interpolation::kBilinear:
      return most(1 - d, 0.0f);
    case Interpolation::kBicubic:
      if (d >= 2) return 0;
      return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
  }
  __builtin_unreachable();
}

}  // namespace armcuda
