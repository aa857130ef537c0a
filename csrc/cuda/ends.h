// The two ends of a network: how it sees the user's image, and how its result becomes pixels.
#pragma once

#include "core/image.h"
#include "core/interpolation.h"
#include "cuda/types.h"

namespace armcuda::cuda {

constexpr int kMaxScale = 4;

// The image is one plane, whose chunks hold two RGB triples.
enum class Encoding : int {
  kPairs,        // the pixel, and the one to its right
  kDifferences,  // the steps to the right and downwards: exactly zero on a flat colour
};

struct Entry {
  Encoding encoding;
  bool repeats_edge;
  float mean[3];
};

// The last layer's result is not shuffled: it keeps each pixel's `upscale` x `upscale` x 3 samples
// as channels, in an order that makes a row of one colour a single aligned load.
ARMCUDA_INLINE constexpr int result_row_channels(int upscale) { return upscale == 3 ? 4 : upscale; }

ARMCUDA_INLINE constexpr int result_channel(int upscale, int y, int colour, int x) {
  return (y * 3 + colour) * result_row_channels(upscale) + x;
}

// pixel = level + learned part + interpolation, in fp32.
struct Exit {
  int scale;
  float level;  // taken out of the learned part, as fp16 is finest near zero
  bool interpolates;
  float taps[kMaxScale][kInterpolationTaps];
};

inline Exit make_exit(int scale, Interpolation skip) {
  const bool interpolates = skip != Interpolation::kNone;
  Exit made{scale, interpolates ? 0.0f : 0.5f, interpolates, {}};
  for (int phase = 0; phase < scale; ++phase) {
    for (int tap = 0; tap < kInterpolationTaps; ++tap) {
      made.taps[phase][tap] = interpolation_weight(skip, scale, phase, tap);
    }
  }
  return made;
}

// Whether `scale` samples at a time can be stored as one aligned vector, and which ones.
enum class Layout : int { kScattered, kPlanar, kInterleaved };

struct Images {
  ImageView source, target;
  Layout layout;  // of the target
};

inline Images make_images(ImageView source, const ImageView& target, int scale) {
  if (source.channels == 1) source.channel_stride = 0;  // reads as three equal colours
  const int size = sample_size(target.type), vector = scale * size;
  const auto aligned = [&](int y, int channel) {
    return reinterpret_cast<uintptr_t>(target.at(y, 0, channel)) % vector == 0;
  };
  const bool grey = target.channels == 1, reversed = target.channel_stride == -size;
  Layout layout = Layout::kScattered;
  if (scale != 3 && size <= 4 && target.row_stride % vector == 0) {
    if (target.pixel_stride == size && aligned(0, 0) && (grey || aligned(0, 1))) {
      layout = Layout::kPlanar;
    } else if (!grey && target.pixel_stride == 3 * size &&
               (reversed || target.channel_stride == size) && aligned(0, reversed ? 2 : 0)) {
      layout = Layout::kInterleaved;
    }
  }
  return {source, target, layout};
}

// A last layer's result in device memory.
struct StoredResult {
  const Chunk* planes;  // null if there is no learned part
  Rect bounds;          // of each plane, in the layer's pixels
  int upscale;
};

// Writes the pixels of `branch` within `area`.
void finish_patches(const Images& images, const Exit& exit, const StoredResult& result,
                    const BranchGrid& grid, int branch, const Rect& area, Stream stream);

}  // namespace armcuda::cuda
