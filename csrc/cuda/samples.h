// Reading the user's pixels on the device.
#pragma once

#include "cuda/ends.h"
#include "cuda/ptx.h"

namespace armcuda::cuda {

struct alignas(16) Colour {
  float rgb[3];
  float unused;
};

// Beyond the image, its edge repeats.
template <int kCount>
__device__ __forceinline__ void load_colours(const ImageView& image, const int (&ys)[kCount],
                                             const int (&xs)[kCount], Colour (&colours)[kCount]) {
  const char* pixels[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    pixels[i] =
        image.at(clamped(ys[i], 0, image.height - 1), clamped(xs[i], 0, image.width - 1), 0);
  }
  with_sample_type(image.type, [&](auto type) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
#pragma unroll
      for (int c = 0; c < 3; ++c) {
        // Adding zero keeps the compiler from fusing the scaling into a later subtraction, which
        // would leave a rounding error between equal pixels.
        colours[i].rgb[c] = __fadd_rn(load_sample(pixels[i] + c * image.channel_stride, type), 0);
      }
      colours[i].unused = 0;
    }
  });
}

// The network's input at any position, inside the image or not.
__device__ __forceinline__ Chunk encode_pixel(const ImageView& image, const Entry& entry, int y,
                                              int x) {
  const int ys[3] = {y, y, y + 1}, xs[3] = {x, x + 1, x};
  Colour colours[3];
  load_colours(image, ys, xs, colours);
  float first[3], second[3];
#pragma unroll
  for (int c = 0; c < 3; ++c) {
    const auto value = [&](int i) {
      const bool shown =
          entry.repeats_edge || Rect{0, 0, image.height, image.width}.has(ys[i], xs[i]);
      return shown ? colours[i].rgb[c] - entry.mean[c] : 0.0f;
    };
    const float here = value(0), right = value(1), below = value(2);
    const bool pairs = entry.encoding == Encoding::kPairs;
    first[c] = pairs ? here : right - here;
    second[c] = pairs ? right : below - here;
  }
  return {{pack_halves(first[0], first[1]), pack_halves(first[2], second[0]),
           pack_halves(second[1], second[2]), 0}};
}

// The block copies an area of the image to shared memory, with rows `pitch` apart.
__device__ __forceinline__ void stage_colours(const ImageView& image, const Rect& area,
                                              Colour* staged, int pitch) {
  for (int index = threadIdx.x; index < area.area(); index += blockDim.x) {
    const int y = index / area.width(), x = index % area.width();
    Colour colour[1];
    load_colours(image, {area.top + y}, {area.left + x}, colour);
    staged[y * pitch + x] = colour[0];
  }
}

}  // namespace armcuda::cuda
