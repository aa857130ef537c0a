// Reading the user's pixels on the device.
#pragma once

#include "cuda/input.h"
#include "cuda/output.h"
#include "cuda/ptx.h"

namespace armcuda::cuda {

struct alignas(16) Colour {
  float rgb[3];
  float unused;
};

// `FLOAT_RANGE` of `armcuda/images/views.py`, which a call that may not wait cannot check.
constexpr float kLowestSample = -0.5f, kHighestSample = 1.5f;

// Clamped, so that an infinite or NaN pixel cannot overflow the network.
__device__ __forceinline__ float load_clamped(const char* sample, SampleType type) {
  const float value = load_sample(sample, type);
  const bool is_integer = type == SampleType::kUint8 || type == SampleType::kUint16;
  return is_integer ? value : fminf(fmaxf(value, kLowestSample), kHighestSample);
}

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
        colours[i].rgb[c] = __fadd_rn(load_clamped(pixels[i] + c * image.channel_stride, type), 0);
      }
      colours[i].unused = 0;
    }
  });
}

// Value 0 as pairs or as differences, at any position, inside the image or not.
__device__ __forceinline__ Chunk encode_pixel(const ImageView& image, const InputEncoding& input,
                                              int y, int x) {
  const int row = index_inside(input.border, y, image.height);
  const int column = index_inside(input.border, x, image.width);
  const int ys[3] = {row, row, index_inside(input.border, y + 1, image.height)};
  const int xs[3] = {column, index_inside(input.border, x + 1, image.width), column};
  Colour colours[3] = {};
  load_colours(image, ys, xs, colours);
  float first[3], second[3];
#pragma unroll
  for (int c = 0; c < 3; ++c) {
    const auto value = [&](int i) {
      return ys[i] < 0 || xs[i] < 0 ? 0.0f : colours[i].rgb[c] - input.mean[c];
    };
    const float here = value(0), right = value(1), below = value(2);
    const bool pairs = input.form == InputForm::kPairs;
    first[c] = pairs ? here : right - here;
    second[c] = pairs ? right : below - here;
  }
  return {{pack_halves(first[0], first[1]), pack_halves(first[2], second[0]),
           pack_halves(second[1], second[2]), 0}};
}

// One plane of an unshuffled value 0, at any position.
__device__ __forceinline__ Chunk unshuffle_pixel(const ImageView& image, const InputEncoding& input,
                                                 int y, int x, int plane) {
  const int fold = input.fold;
  const int row = index_inside(input.border, y, divide_up(image.height, fold));
  const int column = index_inside(input.border, x, divide_up(image.width, fold));
  if (row < 0 || column < 0) return {};
  const auto value = [&](int slot) {
    const int channel = plane * kChunkChannels + slot, colour = channel / (fold * fold);
    if (colour >= 3) return 0.0f;
    const char* const sample =
        image.at(reflected(row * fold + channel / fold % fold, image.height),
                 reflected(column * fold + channel % fold, image.width), colour);
    return load_clamped(sample, image.type) - input.mean[colour];
  };
  Chunk chunk;
#pragma unroll
  for (int pair = 0; pair < kChunkChannels / 2; ++pair) {
    chunk.pairs[pair] = pack_halves(value(2 * pair), value(2 * pair + 1));
  }
  return chunk;
}

// The block copies an area of the image to shared memory, with rows `pitch` apart.
__device__ __forceinline__ void cache_colours(const ImageView& image, const Rect& area,
                                              Colour* cached, int pitch) {
  for (int index = threadIdx.x; index < area.area(); index += blockDim.x) {
    const int y = index / area.width(), x = index % area.width();
    Colour colour[1] = {};
    load_colours(image, {area.top + y}, {area.left + x}, colour);
    cached[y * pitch + x] = colour[0];
  }
}

}  // namespace armcuda::cuda
