// One row of the result: interpolation plus the learned part, clamped, in the user's type.
#pragma once

#include "cpu/simd/read_pixels.h"

namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET {

constexpr int kMaxRow = kMaxScale * kMaxRun + kLanes;

using Planes = float[3 * kMaxRow];

// The pixel shuffle: `kUpscale` neighbours at a time, from each channel of each pixel.
template <int kUpscale>
void gather_learned(const ResultRow& row, Planes& planes) {
  const float* from = row.learned;
  for (int x = 0; x < row.count; x += kUpscale, from += row.learned_step) {
    ARMCUDA_UNROLL for (int channel = 0; channel < 3; ++channel) {
      __builtin_memcpy(planes + channel * kMaxRow + x, from + channel * kUpscale * kUpscale,
                       4 * kUpscale);
    }
  }
  for (int channel = 0; channel < 3; ++channel)
    store(planes + channel * kMaxRow + row.count, Floats{});
}

// Four floats from each of as many places as fill a vector: the shuffle at x4, without a copy.
ARMCUDA_INLINE Floats load_quarters(const float* from, [[maybe_unused]] ptrdiff_t step) {
#ifdef __AVX512F__
  __m512 all = _mm512_maskz_broadcast_f32x4(kAllLanes, _mm_loadu_ps(from));
  ARMCUDA_UNROLL for (int part = 1; part < 4; ++part) {
    all = _mm512_mask_broadcast_f32x4(all, 15 << 4 * part, _mm_loadu_ps(from + part * step));
  }
  return all;
#elif defined(__AVX2__)
  return _mm256_loadu2_m128(from + step, from);
#else
  Floats all;
  for (int lane = 0; lane < kLanes; ++lane) all[lane] = from[lane / 4 * step + lane % 4];
  return all;
#endif
}

ARMCUDA_INLINE Ints to_levels(Floats unit, float top) {
  return truncate(minimum(maximum(unit * top + 0.5f, Floats{}), splat(top)));
}

// Writes `count` lanes of `kSize` bytes, and not a byte more: the next belongs to another branch.
template <int kSize, typename Make>
ARMCUDA_INLINE void write_lanes(char* out, int64_t row_stride, int count, Make make) {
  const auto packed = [&](int x) { return kSize == 4 ? make(x) : pack_low_bytes<kSize>(make(x)); };
  int x = 0;
  for (; x + kLanes <= count; x += kLanes) {
    const Ints lanes = packed(x);
    __builtin_prefetch(out + x * kSize + 2 * row_stride, 1, 2);
    __builtin_memcpy(out + x * kSize, &lanes, kLanes * kSize);
  }
  if (x < count) {
    const Ints lanes = packed(x);
    __builtin_memcpy(out + x * kSize, &lanes, (count - x) * kSize);
  }
}

template <SampleType kType, typename Value>
ARMCUDA_INLINE void write_channel(char* out, const ImageView& target, int count, Value value) {
  const int64_t pixel_stride = target.pixel_stride;
  constexpr int kSize = sample_size(kType);
  alignas(sizeof(Floats)) char staged[kMaxRow * kSize];
  char* packed = pixel_stride == kSize ? out : staged;
  const int64_t row_stride = packed == out ? target.row_stride : 0;
  if constexpr (kType == SampleType::kUint8 || kType == SampleType::kUint16) {
    write_lanes<kSize>(packed, row_stride, count,
                       [&](int x) { return to_levels(value(x), (1 << 8 * kSize) - 1); });
  } else if constexpr (kType == SampleType::kFloat32) {
    write_lanes<4>(packed, row_stride, count,
                   [&](int x) { return Ints(minimum(maximum(value(x), Floats{}), splat(1))); });
  } else {
    float units[kMaxRow];
    for (int x = 0; x < count; x += kLanes) store(units + x, value(x));
    for (int x = 0; x < count; ++x) store_sample(packed + x * kSize, kType, units[x]);
  }
  if (packed == out) return;
  for (int x = 0; x < count; ++x)
    __builtin_memcpy(out + x * pixel_stride, staged + x * kSize, kSize);
}

// `learned(channel, x)` gives a vector of the network's part.
template <bool kInterpolates, typename Learned>
void write_sums(const ResultRow& given, Learned learned, const ImageView& target) {
  const ResultRow row = given;  // a copy cannot alias the bytes written
  const auto value = [&](int channel, int x) __attribute__((always_inline)) {
    Floats sum = learned(channel, x);
    if (kInterpolates) {
      ARMCUDA_UNROLL for (int tap = 0; tap < 4; ++tap) {
        sum += row.weights[tap] * load(row.stretched[tap] + channel * row.stretched_stride + x);
      }
    }
    return sum;
  };
  const int64_t order = target.channel_stride;
  if (target.type == SampleType::kUint8 && target.channels == 3 && target.pixel_stride == 3 &&
      (order == 1 || order == -1)) {
    const int first = order == 1 ? 0 : 2;
    return write_lanes<3>(target.at(row.y, row.x, first), target.row_stride, row.count, [&](int x) {
      return to_levels(value(first, x), 255) | to_levels(value(1, x), 255) << 8 |
             to_levels(value(2 - first, x), 255) << 16;
    });
  }
  with_sample_type(target.type, [&](auto type) {
    for (int channel = 0; channel < target.channels; ++channel) {
      write_channel<type()>(target.at(row.y, row.x, channel), target, row.count,
                            [&](int x) { return value(channel, x); });
    }
  });
}

inline void write_row(const ResultRow& row, const ImageView& target) {
  if (!row.learned) return write_sums<true>(row, [](int, int) { return Floats{}; }, target);
  const auto write = [&](auto learned) {
    row.stretched[0] ? write_sums<true>(row, learned, target)
                     : write_sums<false>(row, learned, target);
  };
  if (row.upscale == 4 && target.channels == 3) {
    return write([from = row.learned, step = ptrdiff_t(row.learned_step)](int channel, int x) {
      return load_quarters(from + channel * 16 + (x >> 2) * step, step);
    });
  }
  alignas(sizeof(Floats)) Planes gathered;
  static constexpr decltype(&gather_learned<1>) kGather[kMaxScale] = {
      gather_learned<1>, gather_learned<2>, gather_learned<3>, gather_learned<4>,
      gather_learned<5>, gather_learned<6>, gather_learned<7>, gather_learned<8>};
  if (!row.learned_stride) kGather[row.upscale - 1](row, gathered);
  const float* planes = row.learned_stride ? row.learned : gathered;
  const ptrdiff_t stride = row.learned_stride ? row.learned_stride : kMaxRow;
  if (target.channels == 1) {
    for (int x = 0; x < row.count; x += kLanes) {
      store(gathered + x, kLumaRed * load(planes + x) + kLumaGreen * load(planes + stride + x) +
                              kLumaBlue * load(planes + 2 * stride + x));
    }
    planes = gathered;
  }
  write([planes, stride](int channel, int x) { return load(planes + channel * stride + x); });
}

}  // namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET
