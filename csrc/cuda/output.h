// How a network's result becomes the user's pixels.
#pragma once

#include "core/image.h"
#include "core/interpolation.h"
#include "cuda/types.h"

namespace armcuda::cuda {

// Up to this scale, a thread writes the whole enlargement of a source pixel.
constexpr int kMaxUnrolledScale = 4;

// The last layer's result is not shuffled: it keeps each pixel's `upscale` x `upscale` samples of
// each colour as channels, in an order that makes a row of one colour a single aligned load.
struct ResultOrder {
  int upscale, colours;  // a grey result serves as each of the three colours

  ARMCUDA_INLINE constexpr int row_channels() const { return upscale == 3 ? 4 : upscale; }
  ARMCUDA_INLINE int planes() const {
    return divide_up(upscale * colours * row_channels(), kChunkChannels);
  }
  ARMCUDA_INLINE int channel(int y, int colour, int x) const {
    return (colours == 1 ? y : y * 3 + colour) * row_channels() + x;
  }
};

// What is added, in fp32, to the learned part: `level` plus `weight` times the enlarged image.
struct Skip {
  int scale;
  Interpolation kind;
  float weight;
  // The learned part's likely mean. Its bias leaves this out, as fp16 is most precise near zero.
  float level;
  float taps[kMaxUnrolledScale][kInterpolationTaps];

  ARMCUDA_INLINE bool interpolates() const { return kind != Interpolation::kNone; }
};

inline Skip make_skip(int scale, Interpolation kind, float weight) {
  const float share = kind == Interpolation::kNone ? 0 : weight;
  Skip made{scale, kind, weight, (1 - share) / 2, {}};
  for (int phase = 0; phase < least(scale, kMaxUnrolledScale); ++phase) {
    for (int tap = 0; tap < kInterpolationTaps; ++tap) {
      made.taps[phase][tap] = interpolation_weight(kind, scale, phase, tap);
    }
  }
  return made;
}

ARMCUDA_INLINE constexpr bool stores_vectors(int scale) { return scale == 2 || scale == 4; }

// Whether `scale` samples at a time can be stored as one aligned vector, and which ones.
enum class StorePattern : int { kScattered, kPlanar, kInterleaved };

struct Images {
  ImageView source, target;
  StorePattern pattern;  // of the target
};

inline Images make_images(ImageView source, const ImageView& target, int scale) {
  if (source.channels == 1) source.channel_stride = 0;  // reads as three equal colours
  const int size = sample_size(target.type), vector = scale * size;
  const auto aligned = [&](int y, int channel) {
    return reinterpret_cast<uintptr_t>(target.at(y, 0, channel)) % vector == 0;
  };
  const bool grey = target.channels == 1, reversed = target.channel_stride == -size;
  StorePattern pattern = StorePattern::kScattered;
  if (stores_vectors(scale) && size <= 4 && target.row_stride % vector == 0) {
    if (target.pixel_stride == size && aligned(0, 0) && (grey || aligned(0, 1))) {
      pattern = StorePattern::kPlanar;
    } else if (!grey && target.pixel_stride == 3 * size &&
               (reversed || target.channel_stride == size) && aligned(0, reversed ? 2 : 0)) {
      pattern = StorePattern::kInterleaved;
    }
  }
  return {source, target, pattern};
}

// A last layer's result in device memory.
struct StoredResult {
  const Chunk* planes;  // null if there is no learned part
  Rect bounds;          // of each plane, in the layer's pixels
  ResultOrder order;
};

// Writes the pixels of `branch` within `area`.
void finish_patches(const Images& images, const Skip& skip, const StoredResult& result,
                    const BranchGrid& grid, int branch, const Rect& area, Stream stream);

}  // namespace armcuda::cuda
