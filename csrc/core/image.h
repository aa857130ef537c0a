// A user's pixels, of any type and strides, and their conversion to and from floats in [0, 1].
#pragma once

#include <cstdint>

#include "core/portable.h"

namespace armcuda {

enum class SampleType : int { kUint8, kUint16, kFloat16, kBfloat16, kFloat32, kFloat64 };

// Channel 0 is red or grey: BGR pixels have a negative channel stride. Strides count bytes, and
// samples are aligned to their size.
struct ImageView {
  char* data;
  SampleType type;
  int height, width, channels;
  int64_t row_stride, pixel_stride, channel_stride;

  ARMCUDA_INLINE char* at(int y, int x, int channel) const {
    return data + y * row_stride + x * pixel_stride + channel * channel_stride;
  }
};

template <SampleType kType>
struct KnownType {
  ARMCUDA_INLINE constexpr operator SampleType() const { return kType; }
  ARMCUDA_INLINE constexpr SampleType operator()() const { return kType; }
};

// Calls `run` with the type as a constant, so that a loop inside it does not choose again.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <typename Run>
ARMCUDA_INLINE void with_sample_type(SampleType type, Run run) {
  switch (type) {
    case SampleType::kUint8:
      return run(KnownType<SampleType::kUint8>());
    case SampleType::kUint16:
      return run(KnownType<SampleType::kUint16>());
    case SampleType::kFloat16:
      return run(KnownType<SampleType::kFloat16>());
    case SampleType::kBfloat16:
      return run(KnownType<SampleType::kBfloat16>());
    case SampleType::kFloat32:
      return run(KnownType<SampleType::kFloat32>());
    case SampleType::kFloat64:
      return run(KnownType<SampleType::kFloat64>());
  }
}

// A grey image runs as three equal channels, and its result is their luma.
constexpr float kLumaRed = 0.299f, kLumaGreen = 0.587f, kLumaBlue = 0.114f;

ARMCUDA_INLINE constexpr int sample_size(SampleType type) {
  if (type == SampleType::kUint8) return 1;
  if (type == SampleType::kFloat32) return 4;
  return type == SampleType::kFloat64 ? 8 : 2;
}

ARMCUDA_INLINE float half_to_float(uint16_t half) {
  const uint32_t magnitude = uint32_t(half & 0x7fff) << 13;
  const uint32_t finite = bits_as<uint32_t>(bits_as<float>(magnitude) * 0x1p112f);
  const uint32_t special = (half & 0x7c00) == 0x7c00 ? 0x7f800000u : 0u;
  return bits_as<float>(finite | special | uint32_t(half & 0x8000) << 16);
}

// These two round to nearest even, and take only values in [0, 1].
ARMCUDA_INLINE uint16_t unit_to_half(float unit) {
  if (unit < 0x1p-14f) return uint16_t(bits_as<uint32_t>(unit + 0.5f));
  const uint32_t bits = bits_as<uint32_t>(unit) - (112u << 23);
  return uint16_t((bits + 0xfff + (bits >> 13 & 1)) >> 13);
}

ARMCUDA_INLINE uint16_t unit_to_bfloat(float unit) {
  const uint32_t bits = bits_as<uint32_t>(unit);
  return uint16_t((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

ARMCUDA_INLINE float load_sample(const char* sample, SampleType type) {
  switch (type) {
    case SampleType::kUint8:
      return *reinterpret_cast<const uint8_t*>(sample) * (1.0f / 255);
    case SampleType::kUint16:
      return *reinterpret_cast<const uint16_t*>(sample) * (1.0f / 65535);
    case SampleType::kFloat16:
      return half_to_float(*reinterpret_cast<const uint16_t*>(sample));
    case SampleType::kBfloat16:
      return bits_as<float>(uint32_t(*reinterpret_cast<const uint16_t*>(sample)) << 16);
    case SampleType::kFloat32:
      return *reinterpret_cast<const float*>(sample);
    default:
      return float(*reinterpret_cast<const double*>(sample));
  }
}

// The sample rounded to 8 bits, halves up. Doubles hold the product exactly, so that every engine
// agrees whether or not it fuses the multiplication.
ARMCUDA_INLINE int load_level(const char* sample, SampleType type) {
  if (type == SampleType::kUint8) return *reinterpret_cast<const uint8_t*>(sample);
  if (type == SampleType::kUint16) return (*reinterpret_cast<const uint16_t*>(sample) + 128) / 257;
  return int(double(clamped(load_sample(sample, type), 0.0f, 1.0f)) * 255 + 0.5);
}

ARMCUDA_INLINE void store_sample(char* sample, SampleType type, float value) {
  const float unit = clamped(value, 0.0f, 1.0f);
  switch (type) {
    case SampleType::kUint8:
      *reinterpret_cast<uint8_t*>(sample) = uint8_t(int(unit * 255 + 0.5f));
      break;
    case SampleType::kUint16:
      *reinterpret_cast<uint16_t*>(sample) = uint16_t(int(unit * 65535 + 0.5f));
      break;
    case SampleType::kFloat16:
      *reinterpret_cast<uint16_t*>(sample) = unit_to_half(unit);
      break;
    case SampleType::kBfloat16:
      *reinterpret_cast<uint16_t*>(sample) = unit_to_bfloat(unit);
      break;
    case SampleType::kFloat32:
      *reinterpret_cast<float*>(sample) = unit;
      break;
    default:
      *reinterpret_cast<double*>(sample) = unit;
  }
}

}  // namespace armcuda
