// The lowest and highest sample of an image, for the check of float input.
#pragma once

#include "cpu/simd/read_pixels.h"

namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET {

// Its own inverse. The results order as the floats do, with NaN beyond the infinities.
ARMCUDA_INLINE int32_t flip_negative(int32_t bits) { return bits ^ (bits >> 31 & INT32_MAX); }

inline void find_range(const ImageView& image, float* lowest_and_highest) {
  int32_t lowest = INT32_MAX, highest = INT32_MIN;
  with_sample_type(image.type, [&](auto type) {
    const auto scan = [&](const char* samples, int64_t stride,
                          int count) __attribute__((always_inline)) {
      int32_t low = lowest, high = highest;
      for (int index = 0; index < count; ++index) {
        const int32_t key =
            flip_negative(bits_as<int32_t>(load_sample(samples + index * stride, type())));
        low = least(low, key);
        high = most(high, key);
      }
      lowest = low;
      highest = high;
    };
    constexpr int kSize = sample_size(type());
    const bool packed = image.pixel_stride == image.channels * kSize &&
                        (image.channel_stride == kSize || image.channel_stride == -kSize);
    for (int y = 0; y < image.height; ++y) {
      if (packed) {
        const int first = image.channel_stride < 0 ? image.channels - 1 : 0;
        scan(image.at(y, 0, first), kSize, image.width * image.channels);
      }
      for (int channel = 0; !packed && channel < image.channels; ++channel) {
        const char* row = image.at(y, 0, channel);
        image.pixel_stride == kSize ? scan(row, kSize, image.width)
                                    : scan(row, image.pixel_stride, image.width);
      }
    }
  });
  lowest_and_highest[0] = bits_as<float>(flip_negative(lowest));
  lowest_and_highest[1] = bits_as<float>(flip_negative(highest));
}

}  // namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET
