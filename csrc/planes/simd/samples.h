// Vectors of samples of 8 or 16 bits, to and from a plane's row.
#pragma once

#include "cpu/simd/vector.h"
#include "planes/kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>
#else
#include <arm_neon.h>
#endif

namespace armcuda::planes::ARMCUDA_INSTRUCTION_SET {

using namespace cpu::ARMCUDA_INSTRUCTION_SET;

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

// Writes `count` of the `kWhole` samples in `packed`, and not a byte more: the next sample may
// belong to another branch, thread or plane.
template <typename Sample, int kWhole>
ARMCUDA_INLINE void write_samples(const void* packed, int count, char* to, int64_t stride) {
  if (stride == sizeof(Sample) && count >= kWhole) {
    __builtin_memcpy(to, packed, kWhole * sizeof(Sample));
    return;
  }
  for (int x = 0; x < least(count, kWhole); ++x) {
    __builtin_memcpy(to + x * stride, static_cast<const Sample*>(packed) + x, sizeof(Sample));
  }
}

}  // namespace armcuda::planes::ARMCUDA_INSTRUCTION_SET
