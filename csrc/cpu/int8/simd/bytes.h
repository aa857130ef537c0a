// The two steps of a layer for which each instruction set has its own instructions. All of them
// give the same bits.
#pragma once

#include "cpu/int8/kernels.h"
#include "cpu/simd/samples.h"

namespace armcuda::cpu::int8::ARMCUDA_INSTRUCTION_SET {

using namespace cpu::ARMCUDA_INSTRUCTION_SET;

// NEON's dot product takes two signed operands, and x86's an unsigned and a signed one.
#if defined(__aarch64__)
constexpr bool kStoresSignedBytes = true;
#else
constexpr bool kStoresSignedBytes = false;
#endif

// Two int16 in each lane.
constexpr Ints kOnes = 0x10001 + Ints{};

// Adds the four products in each lane to that of `sums`. GCC 12 surrounds the intrinsics for this
// with moves and spills, which halves their rate.
ARMCUDA_INLINE void add_quad_products(Ints& sums, Ints activations, Ints weights) {
#if defined(__AVX512F__)
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(activations), "v"(weights));
#elif defined(__AVXVNNI__)
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(activations), "x"(weights));
#elif defined(__AVX2__)
  // This saturates each pair of products to 16 bits. The weights are rounded so that none does.
  Ints products;
  asm("vpmaddubsw %3, %2, %1; vpmaddwd %4, %1, %1; vpaddd %1, %0, %0"
      : "+x"(sums), "=&x"(products)
      : "x"(activations), "x"(weights), "m"(kOnes));
#else
  // Enabled here, as compilers disagree on the flag for it.
  asm(".arch armv8.2-a+dotprod\nsdot %0.4s, %1.16b, %2.16b"
      : "+w"(sums)
      : "w"(activations), "w"(weights));
#endif
}

// One column of one output's kernel, for each row of a tile. `weights` are a quad apart.
template <int kRows>
ARMCUDA_INLINE void add_column(Ints (&sums)[kRows], const Ints (&inputs)[kRows + 2],
                               const int32_t* weights, [[maybe_unused]] bool is_small) {
#if defined(__AVX2__) && !defined(__AVX512F__) && !defined(__AVXVNNI__)
  // Widening once for the three taps saves a third of the multiplications.
  if (__builtin_expect(is_small, 1)) {
    Ints shorts[kRows], products;
    ARMCUDA_UNROLL for (int tap = 0; tap < 3; ++tap) {
      const Ints weight = splat_word(weights[tap * kQuad]);
      ARMCUDA_UNROLL for (int row = 0; row < kRows; ++row) {
        asm volatile("vpmaddubsw %2, %1, %0"
                     : "=x"(products)
                     : "x"(inputs[row + tap]), "x"(weight));
        if (tap > 0) asm volatile("vpaddw %1, %0, %0" : "+x"(shorts[row]) : "x"(products));
        if (tap == 0) shorts[row] = products;
      }
    }
    ARMCUDA_UNROLL for (int row = 0; row < kRows; ++row) {
      asm volatile("vpmaddwd %2, %1, %1; vpaddd %1, %0, %0"
                   : "+x"(sums[row]), "+x"(shorts[row])
                   : "m"(kOnes));
    }
    return;
  }
#endif
  ARMCUDA_UNROLL for (int tap = 0; tap < 3; ++tap) {
    const Ints weight = splat_word(weights[tap * kQuad]);
    ARMCUDA_UNROLL for (int row = 0; row < kRows; ++row) {
      add_quad_products(sums[row], inputs[row + tap], weight);
    }
  }
}

// Packing leaves four pixels of each channel in turn, and a quad is one pixel of each.
template <int... kByte>
ARMCUDA_INLINE Ints interleave_channels(Bytes bytes, std::integer_sequence<int, kByte...>) {
  return Ints(shuffle<(kByte / 16 * 16 + kByte % 4 * 4 + kByte % 16 / 4)...>(bytes));
}

// Vectors of int16. `repeated` fills one with the same eight, and `multiply` takes fractions of
// 2^15 and rounds. The others saturate.
#if defined(__AVX512F__)
using Halves = __m512i;
ARMCUDA_INLINE Halves repeated(const int16_t* eight) {
  return _mm512_maskz_broadcast_i32x4(-1, load_as<__m128i>(eight));
}
ARMCUDA_INLINE Halves to_halves(Ints a, Ints b) { return _mm512_packs_epi32(Halves(a), Halves(b)); }
ARMCUDA_INLINE Halves multiply(Halves a, Halves b) { return _mm512_mulhrs_epi16(a, b); }
ARMCUDA_INLINE Halves add(Halves a, Halves b) { return _mm512_adds_epi16(a, b); }
ARMCUDA_INLINE Halves larger(Halves a, Halves b) { return _mm512_max_epi16(a, b); }
ARMCUDA_INLINE Bytes to_bytes(Halves a, Halves b) { return Bytes(_mm512_packus_epi16(a, b)); }
#elif defined(__AVX2__)
using Halves = __m256i;
ARMCUDA_INLINE Halves repeated(const int16_t* eight) {
  return _mm256_broadcastsi128_si256(load_as<__m128i>(eight));
}
ARMCUDA_INLINE Halves to_halves(Ints a, Ints b) { return _mm256_packs_epi32(Halves(a), Halves(b)); }
ARMCUDA_INLINE Halves multiply(Halves a, Halves b) { return _mm256_mulhrs_epi16(a, b); }
ARMCUDA_INLINE Halves add(Halves a, Halves b) { return _mm256_adds_epi16(a, b); }
ARMCUDA_INLINE Halves larger(Halves a, Halves b) { return _mm256_max_epi16(a, b); }
ARMCUDA_INLINE Bytes to_bytes(Halves a, Halves b) { return Bytes(_mm256_packus_epi16(a, b)); }
#else
using Halves = int16x8_t;
ARMCUDA_INLINE Halves repeated(const int16_t* eight) { return load_as<Halves>(eight); }
ARMCUDA_INLINE Halves to_halves(Ints a, Ints b) {
  return vqmovn_high_s32(vqmovn_s32(int32x4_t(a)), int32x4_t(b));
}
ARMCUDA_INLINE Halves multiply(Halves a, Halves b) { return vqrdmulhq_s16(a, b); }
ARMCUDA_INLINE Halves add(Halves a, Halves b) { return vqaddq_s16(a, b); }
ARMCUDA_INLINE Halves larger(Halves a, Halves b) { return vmaxq_s16(a, b); }
ARMCUDA_INLINE Bytes to_bytes(Halves a, Halves b) {
  return Bytes(vqmovun_high_s16(vqmovun_s16(a), b)) ^ 0x80;
}
#endif

// The activation, and the rounding to bytes; see `IntegerLayer`. ReLU is the last saturation.
template <bool kLeaky>
ARMCUDA_INLINE Ints to_quads(const Ints (&sums)[kQuad], const QuadScaling& scaling) {
  const auto scaled = [&](int first) __attribute__((always_inline)) {
    Halves fine = to_halves(sums[first] >> splat_word(scaling.shift[first]),
                            sums[first + 1] >> splat_word(scaling.shift[first + 1]));
    if (kLeaky) {
      const Halves leak = multiply(fine, repeated(scaling.slope[first]));
      fine = larger(add(fine, repeated(scaling.upper[first])),
                    add(leak, repeated(scaling.lower[first])));
    }
    return multiply(fine, repeated(scaling.multiplier[first]));
  };
  return interleave_channels(to_bytes(scaled(0), scaled(2)),
                             std::make_integer_sequence<int, 4 * kLanes>());
}

}  // namespace armcuda::cpu::int8::ARMCUDA_INSTRUCTION_SET
