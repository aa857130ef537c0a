// The edge score of a patch and its bin, in integers, so that every engine makes the same plan.
#pragma once

#include <cstdint>

#include "core/border.h"
#include "core/image.h"

namespace armcuda {

// The first three mirror a patch at its own border, as the ARM paper does, and so miss an edge that
// lies on it. kSeamless is the Laplacian with the patch's real neighbours.
enum class EdgeOperator : int { kLaplacian, kSobel, kPrewitt, kSeamless };

constexpr int kMaxPatch = 64;
constexpr int kMaxBins = 256;
constexpr int kScoreUnit = 1024;  // a score counts this many to a grey level

// OpenCV's RGB to grey.
ARMCUDA_INLINE int grey_level(int red, int green, int blue) {
  return (9798 * red + 19235 * green + 3735 * blue + (1 << 14)) >> 15;
}

ARMCUDA_INLINE int load_grey_level(const ImageView& image, int y, int x) {
  const int first = load_level(image.at(y, x, 0), image.type);
  if (image.channels == 1) return first;
  return grey_level(first, load_level(image.at(y, x, 1), image.type),
                    load_level(image.at(y, x, 2), image.type));
}

ARMCUDA_INLINE int saturated_magnitude(int value) { return least(value < 0 ? -value : value, 255); }

// The pixel of a line that is read for place `index` of a patch, which may lie one beyond it.
ARMCUDA_INLINE int scored_pixel(EdgeOperator op, int index, int first, int count, int size) {
  return op == EdgeOperator::kSeamless ? reflected(first + index, size)
                                       : first + reflected(index, count);
}

// Twice the edge strength at `row[0]`, so that an average of two magnitudes stays whole.
template <typename Level>
ARMCUDA_INLINE int doubled_edge(EdgeOperator op, const Level* above, const Level* row,
                                const Level* below) {
  if (op == EdgeOperator::kLaplacian || op == EdgeOperator::kSeamless) {
    return 2 * saturated_magnitude(2 * (above[-1] + above[1] + below[-1] + below[1]) - 8 * row[0]);
  }
  const int middle = op == EdgeOperator::kSobel ? 2 : 1;
  const int across = above[1] - above[-1] + below[1] - below[-1] + middle * (row[1] - row[-1]);
  const int down = below[-1] - above[-1] + below[1] - above[1] + middle * (below[0] - above[0]);
  return saturated_magnitude(across) + saturated_magnitude(down);
}

ARMCUDA_INLINE int patch_score(int doubled_sum, int pixels) {
  return int(int64_t(doubled_sum) * (kScoreUnit / 2) / pixels);
}

// `count` equal bins from `low` to `high`, in score units; scores outside take the end bins.
struct Bins {
  int low, high, count;

  ARMCUDA_INLINE int of(int score) const {
    return least(most(score - low, 0) * count / (high - low), count - 1);
  }
};

}  // namespace armcuda
