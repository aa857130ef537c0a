// Vectors of samples, to and from a row of an image.
#pragma once

#include "cpu/simd/vector.h"

#if defined(__x86_64__)
#include <immintrin.h>
#else
#include <arm_neon.h>
#endif

namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET {

template <typename Vector>
ARMCUDA_INLINE Vector load_as(const void* from) {
  Vector vector;
  __builtin_memcpy(&vector, from, sizeof vector);
  return vector;
}

ARMCUDA_INLINE void store_words(int32_t* to, Ints words) {
  __builtin_memcpy(to, &words, sizeof words);
}

ARMCUDA_INLINE Ints splat_word(int32_t word) { return word - Ints{}; }

ARMCUDA_INLINE Ints clamp_words(Ints words, int32_t low, int32_t high) {
  const Ints lows = splat_word(low), highs = splat_word(high);
  const Ints raised = words > lows ? words : lows;
  return raised < highs ? raised : highs;
}

// One sample in each lane. GCC 12 makes a generic conversion of bytes one lane at a time.
template <typename Sample>
ARMCUDA_INLINE Ints load_samples(const char* from) {
  if (sizeof(Sample) == 4) return load_as<Ints>(from);
  constexpr bool kBytes = sizeof(Sample) == 1;
#if defined(__AVX512F__)
  if constexpr (kBytes) return Ints(_mm512_maskz_cvtepu8_epi32(-1, load_as<__m128i>(from)));
  return Ints(_mm512_maskz_cvtepu16_epi32(-1, load_as<__m256i>(from)));
#elif defined(__AVX2__)
  if constexpr (kBytes) return Ints(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
  return Ints(_mm256_cvtepu16_epi32(load_as<__m128i>(from)));
#elif defined(__x86_64__)
  const __m128i shorts = kBytes
                             ? _mm_unpacklo_epi8(_mm_cvtsi32_si128(load_as<int>(from)), __m128i{})
                             : _mm_loadu_si64(from);
  return Ints(_mm_unpacklo_epi16(shorts, __m128i{}));
#else
  if constexpr (kBytes)
    return Ints(vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(load_as<uint32_t>(from))))));
  return Ints(vmovl_u16(load_as<uint16x4_t>(from)));
#endif
}

// These two are out of line, so that the usual paths keep their vectors in registers.
template <typename Sample>
__attribute__((noinline)) Ints read_one_by_one(const char* from, int64_t stride, int count) {
  Ints samples = {};
  for (int x = 0; x < count; ++x) samples[x] = load_as<Sample>(from + x * stride);
  return samples;
}

template <typename Sample>
__attribute__((noinline)) void write_one_by_one(Ints first, Ints second, int count, char* to,
                                                int64_t stride) {
  const Ints vectors[2] = {first, second};
  Sample samples[2 * sizeof(Ints) / sizeof(Sample)];
  __builtin_memcpy(samples, vectors, sizeof vectors);
  _Pragma("GCC unroll 8") for (int x = 0; x < count; ++x)
      __builtin_memcpy(to + x * stride, samples + x, sizeof(Sample));
}

// Reads a vector of the `count` samples that are left in a row.
template <typename Sample>
ARMCUDA_INLINE Ints read_samples(const char* from, int64_t stride, int count) {
  if (__builtin_expect(stride == sizeof(Sample) && count >= kLanes, 1))
    return load_samples<Sample>(from);
  // Interleaved chroma, as in NV12. This reads the other plane too, which the last pixel may lack.
  if (sizeof(Sample) < 4 && stride == 2 * sizeof(Sample) && count > kLanes)
    return sizeof(Sample) == 1 ? load_samples<uint16_t>(from) & 0xff : load_as<Ints>(from) & 0xffff;
  return read_one_by_one<Sample>(from, stride, least(count, kLanes));
}

// Writes up to `count` of the `kWhole` samples that begin in `first`, and not a byte more: the next
// sample may belong to another branch, thread or plane.
template <typename Sample, int kWhole>
ARMCUDA_INLINE void write_samples(Ints first, Ints second, int count, char* to, int64_t stride) {
  if (__builtin_expect(stride != sizeof(Sample) || count < kWhole, 0))
    return write_one_by_one<Sample>(first, second, least(count, kWhole), to, stride);
  constexpr size_t kBytes = kWhole * sizeof(Sample), kInFirst = least(kBytes, sizeof first);
  __builtin_memcpy(to, &first, kInFirst);
  __builtin_memcpy(to + kInFirst, &second, kBytes - kInFirst);
}

}  // namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET
