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

// Each sum is shifted, saturated to 16 bits, multiplied by a fraction of 2^15 with rounding, and
// saturated to a byte. The last step is also the ReLU.
ARMCUDA_INLINE Ints to_quads(const Ints (&sums)[kQuad], const QuadScaling& scaling) {
  const auto scaled = [&](int first) __attribute__((always_inline)) {
    const Ints a = sums[first] >> splat_word(scaling.shift[first]);
    const Ints b = sums[first + 1] >> splat_word(scaling.shift[first + 1]);
    const int16_t* multipliers = scaling.multiplier[first];
#if defined(__AVX512F__)
    return _mm512_mulhrs_epi16(_mm512_packs_epi32(__m512i(a), __m512i(b)),
                               _mm512_maskz_broadcast_i32x4(-1, load_as<__m128i>(multipliers)));
#elif defined(__AVX2__)
    return _mm256_mulhrs_epi16(_mm256_packs_epi32(__m256i(a), __m256i(b)),
                               _mm256_broadcastsi128_si256(load_as<__m128i>(multipliers)));
#else
    return vqrdmulhq_s16(vqmovn_high_s32(vqmovn_s32(int32x4_t(a)), int32x4_t(b)),
                         load_as<int16x8_t>(multipliers));
#endif
  };
#if defined(__AVX512F__)
  const Bytes bytes = Bytes(_mm512_packus_epi16(scaled(0), scaled(2)));
#elif defined(__AVX2__)
  const Bytes bytes = Bytes(_mm256_packus_epi16(scaled(0), scaled(2)));
#else
  const Bytes bytes = Bytes(vqmovun_high_s16(vqmovun_s16(scaled(0)), scaled(2))) ^ 0x80;
#endif
  return interleave_channels(bytes, std::make_integer_sequence<int, 4 * kLanes>());
}

}  // namespace armcuda::cpu::int8::ARMCUDA_INSTRUCTION_SET
