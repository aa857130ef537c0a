// Vectors of `ARMCUDA_LANES` floats. The build sets that, `ARMCUDA_REGISTERS` and the namespace
// `ARMCUDA_INSTRUCTION_SET`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "core/portable.h"
#include "cpu/span.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

#define ARMCUDA_UNROLL _Pragma("GCC unroll 64")

namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET {

constexpr int kLanes = ARMCUDA_LANES;
// GCC 12 warns inside the unmasked forms of AVX-512's intrinsics.
constexpr uint16_t kAllLanes = 0xffff;

using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
using Words = uint32_t __attribute__((vector_size(4 * kLanes)));
using Bytes = uint8_t __attribute__((vector_size(4 * kLanes)));
// Clang lowers an alignment only in a typedef.
typedef float UnalignedFloats __attribute__((vector_size(4 * kLanes), aligned(4)));

ARMCUDA_INLINE Floats load(const float* from) {
  return *reinterpret_cast<const UnalignedFloats*>(from);
}
ARMCUDA_INLINE void store(float* to, Floats value) {
  *reinterpret_cast<UnalignedFloats*>(to) = value;
}
ARMCUDA_INLINE Floats splat(float value) { return value - Floats{}; }
ARMCUDA_INLINE Floats minimum(Floats a, Floats b) { return a < b ? a : b; }
ARMCUDA_INLINE Floats maximum(Floats a, Floats b) { return a > b ? a : b; }
ARMCUDA_INLINE Ints truncate(Floats value) { return __builtin_convertvector(value, Ints); }

// Indices count through `first` and on through `second`.
template <int... kFrom, typename Vector>
ARMCUDA_INLINE Vector shuffle(Vector first, Vector second = Vector()) {
#ifdef __clang__
  return __builtin_shufflevector(first, second, kFrom...);
#else
  using Indices = std::conditional_t<std::is_same_v<Vector, Bytes>, Bytes, Ints>;
  return __builtin_shuffle(first, second, Indices{kFrom...});
#endif
}

// Bytes move within each 16 first and whole words after, as that is what x86 does in one step.
template <int kKept, int... kByte, int... kWord>
ARMCUDA_INLINE Ints pack_low_bytes(Ints value, std::integer_sequence<int, kByte...>,
                                   std::integer_sequence<int, kWord...>) {
  const Bytes bytes =
      shuffle<(kByte / 16 * 16 + (kByte % 16 / kKept * 4 + kByte % 16 % kKept) % 16)...>(
          Bytes(value));
  return shuffle<((kWord / kKept * 4 + kWord % kKept) % kLanes)...>(Ints(bytes));
}

// The low `kKept` bytes of each lane, side by side at the start of the vector.
template <int kKept>
ARMCUDA_INLINE Ints pack_low_bytes(Ints value) {
  return pack_low_bytes<kKept>(value, std::make_integer_sequence<int, 4 * kLanes>(),
                               std::make_integer_sequence<int, kLanes>());
}

// The sums of neighbouring lanes: those of `a`, then those of `b`.
template <int... kLane>
ARMCUDA_INLINE Floats add_pairs(Floats a, Floats b, std::integer_sequence<int, kLane...>) {
  return shuffle<2 * kLane...>(a, b) + shuffle<2 * kLane + 1 ...>(a, b);
}

// Lane `i` of the result is the sum of all lanes of `vectors[i]`.
ARMCUDA_INLINE Floats add_across(Floats (&vectors)[kLanes]) {
  ARMCUDA_UNROLL for (int count = kLanes / 2; count > 0; count /= 2) {
    ARMCUDA_UNROLL for (int index = 0; index < count; ++index) {
      vectors[index] = add_pairs(vectors[2 * index], vectors[2 * index + 1],
                                 std::make_integer_sequence<int, kLanes>());
    }
  }
  return vectors[0];
}

// 2^t for t within a half of zero, to 3e-6 of itself.
ARMCUDA_INLINE Floats small_power_of_two(Floats t) {
  return 0.999999189f +
         t * (0.693121917f + t * (0.240249838f + t * (0.0559174552f + t * 0.0095605591f)));
}

// 1 / (1 + e^(-rate * x)). `kRough` allows an error of 1e-4, to spare a division.
template <bool kRough>
ARMCUDA_INLINE Floats logistic(Floats x, float rate = 1) {
  const Floats power = x * (rate * -1.44269504f);
#ifdef __AVX512F__
  const Floats whole = _mm512_maskz_roundscale_ps(kAllLanes, power, _MM_FROUND_TO_NEAREST_INT);
  const Floats exponential =
      _mm512_maskz_scalef_ps(kAllLanes, small_power_of_two(power - whole), whole);
  if (kRough) return _mm512_maskz_rcp14_ps(kAllLanes, 1 + exponential);
#else
  const Floats limited = minimum(maximum(power, splat(-43)), splat(43));
  const Floats shifted = limited + kRoundsToInteger;
  const Floats fraction = small_power_of_two(limited - (shifted - kRoundsToInteger));
  // The whole part of the power goes straight into the exponent's bits.
  const Floats exponential = Floats(Words(fraction) + (Words(shifted) << 23));
#endif
  return 1 / (1 + exponential);
}

// To 1e-4 of itself.
ARMCUDA_INLINE Floats inverse_square_root(Floats x) {
#ifdef __AVX512F__
  return _mm512_maskz_rsqrt14_ps(kAllLanes, x);
#else
  for (int lane = 0; lane < kLanes; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
  return 1 / x;
#endif
}

constexpr int kPairs = kLanes / 2;

// Stores the low 16 bits of each lane, as `kPairs` words.
ARMCUDA_INLINE void store_low_halves(float* to, Ints value) {
#if defined(__AVX512F__)
  using Shorts = int16_t __attribute__((vector_size(2 * kLanes)));
  const Shorts packed = __builtin_convertvector(value, Shorts);
#else
  const Ints packed = pack_low_bytes<2>(value);
#endif
  __builtin_memcpy(to, &packed, 2 * kLanes);
}

// The same for two vectors, one after the other.
ARMCUDA_INLINE void store_low_halves(float* to, Ints first, Ints second) {
#if defined(__AVX512F__)
  const __m512i even_halves =
      __m512i(Ints{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} * 0x40004 + 0x20000);
  store(to, Floats(_mm512_permutex2var_epi16(__m512i(first), even_halves, __m512i(second))));
#else
  store_low_halves(to, first);
  store_low_halves(to + kPairs, second);
#endif
}

// Each lane of `a` and `b` holds two int16, and their two products are added to that of `sums`.
// GCC 12 surrounds the intrinsics for this with moves and spills, which halves their rate.
ARMCUDA_INLINE void add_pair_products(Ints& sums, Ints a, Ints b) {
#if defined(__AVX512F__)
  asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
#elif defined(__AVXVNNI__)
  asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
#elif defined(__AVX2__)
  Ints products;
  asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+x"(sums), "=&x"(products) : "x"(a), "x"(b));
#else
  sums += (Ints(Words(a) << 16) >> 16) * (Ints(Words(b) << 16) >> 16) + (a >> 16) * (b >> 16);
#endif
}

}  // namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET
