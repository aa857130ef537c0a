// For work that runs through an image's rows at about the speed of memory.
#pragma once

#include "core/image.h"
#include "cpu/span.h"

namespace armcuda::cpu {

// Whether a row's samples lie side by side, pixel after pixel.
ARMCUDA_INLINE bool is_packed(const ImageView& image) {
  const int size = sample_size(image.type);
  return image.pixel_stride == image.channels * size &&
         (image.channels == 1 || image.channel_stride == size);
}

// An image's rows, in bands that each take longer to read than a thread takes to wake.
class Bands {
 public:
  explicit Bands(const ImageView& image)
      : height_(image.height),
        rows_(int(kBytes / sample_size(image.type) / image.channels / image.width) + 1) {}

  int count() const { return divide_up(height_, rows_); }
  Span operator[](int index) const { return {index * rows_, least((index + 1) * rows_, height_)}; }

 private:
  static constexpr int kBytes = 1 << 19;

  int height_, rows_;
};

}  // namespace armcuda::cpu
