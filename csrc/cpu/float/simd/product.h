// The matrix product at the heart of every convolution.
#pragma once

#include <cstddef>

#include "cpu/float/kernels.h"
#include "cpu/float/simd/prefetch.h"
#include "cpu/simd/vector.h"

namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET {

// The rest of the registers hold one tap's weights and its input.
constexpr int kAccumulators = ARMCUDA_REGISTERS * 3 / 4;
constexpr int kWidestPanel = ARMCUDA_REGISTERS == 32 ? 4 : 3;

#ifdef __AVXVNNI__
constexpr bool kHasAvxVnni = true;
#else
constexpr bool kHasAvxVnni = false;
#endif

constexpr int positions_for(int blocks, bool integers = false) {
  // Without VNNI, an integer product needs a register on its way to the sum.
  const int room =
      integers && !kHasAvxVnni && ARMCUDA_REGISTERS == 16 ? 14 - blocks : kAccumulators;
  return least(room / blocks, kMaxPositions);
}

ARMCUDA_INLINE int widest_panel(const LayerKernel& layer) {
  int widest = 1;
  for (int index = 0; index < layer.panel_count; ++index) {
    widest = most(widest, layer.panels[index].blocks);
  }
  return widest;
}

// Splits `count` into the fewest parts of at most `limit`, all of nearly one size.
ARMCUDA_INLINE int next_part(int count, int limit) {
  return divide_up(count, divide_up(count, limit));
}

constexpr int kPointStep = kPointVectors * kLanes, kBlockStep = kBlockVectors * kLanes;

// Hides where a pointer came from. GCC would otherwise hoist each constant offset from it out of
// the loop, run out of registers, and fetch the offsets back from vector registers.
template <typename Pointer>
ARMCUDA_INLINE Pointer opaque(Pointer pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

struct Product {
  const float* const* taps;  // position `p` of tap `k` is `taps[k][shift + p * kLanes]`
  int depth;
  const float* weights;  // [point][tap][block][lane]
  float* sums;           // in the workspace's layout
  ptrdiff_t shift;
  int points;                              // one product for each
  ptrdiff_t point_step = kPointStep;       // from the inputs of one to those of the next
  const float* steps = nullptr;            // of integer sums: [position][point]
  const Prefetches* prefetches = nullptr;  // for integers
};

template <int kPositions, int kBlocks>
ARMCUDA_INLINE void accumulate(Floats (&sums)[kPositions][kBlocks], const float* inputs,
                               const float* weights) {
  Floats weight[kBlocks];
  ARMCUDA_UNROLL for (int block = 0; block < kBlocks; ++block) weight[block] =
      load(weights + block * kLanes);
  ARMCUDA_UNROLL for (int position = 0; position < kPositions; ++position) {
    const Floats input = splat(inputs[position * kLanes]);
    ARMCUDA_UNROLL for (int block = 0; block < kBlocks; ++block) sums[position][block] +=
        input * weight[block];
  }
}

template <int kPositions, int kBlocks>
ARMCUDA_INLINE void store_sums(float* out, const Floats (&sums)[kPositions][kBlocks]) {
  ARMCUDA_UNROLL for (int index = 0; index < kPositions * kBlocks; ++index) {
    const int position = index / kBlocks, block = index % kBlocks;
    store(out + block * kBlockStep + position * kLanes, sums[position][block]);
  }
}

// The inputs of one position lie `kStride` floats after those of the last.
template <int kStride = kLanes, int kPositions, int kBlocks>
ARMCUDA_INLINE void accumulate(Ints (&sums)[kPositions][kBlocks], const float* pairs,
                               const float* weights) {
  Ints weight[kBlocks];
  ARMCUDA_UNROLL for (int block = 0; block < kBlocks; ++block) {
    weight[block] = Ints(load(weights + block * kLanes));
  }
  ARMCUDA_UNROLL for (int position = 0; position < kPositions; ++position) {
    int32_t pair;
    __builtin_memcpy(&pair, pairs + position * kStride, sizeof pair);
    const Ints input = pair + Ints{};
    ARMCUDA_UNROLL for (int block = 0; block < kBlocks; ++block) {
      add_pair_products(sums[position][block], input, weight[block]);
    }
  }
}

// Turns integer sums into floats, and with `kAdds` adds them to those that are there.
template <bool kAdds, int kPositions, int kBlocks>
ARMCUDA_INLINE void store_sums(float* out, const Ints (&sums)[kPositions][kBlocks],
                               const float* steps) {
  ARMCUDA_UNROLL for (int position = 0; position < kPositions; ++position) {
    const float step = steps[position * kStepsOfTile];
    ARMCUDA_UNROLL for (int block = 0; block < kBlocks; ++block) {
      float* const to = out + block * kBlockStep + position * kLanes;
      const Floats sum = __builtin_convertvector(sums[position][block], Floats) * step;
      store(to, kAdds ? load(to) + sum : sum);
    }
  }
}

template <bool kIntegers, int kPositions, int kBlocks>
void multiply(const Product& given) {
  const Product product = given;
  const float* weights = product.weights;
  for (int point = 0; point < product.points; ++point) {
    const ptrdiff_t shift = product.shift + point * product.point_step;
    std::conditional_t<kIntegers, Ints, Floats> sums[kPositions][kBlocks];
    ARMCUDA_UNROLL for (int index = 0; index < kPositions * kBlocks; ++index) {
      sums[index / kBlocks][index % kBlocks] = std::decay_t<decltype(sums[0][0])>{};
    }
    const auto add_taps = [&](auto before_tap) __attribute__((always_inline)) {
      int tap = 0;
      do {
        before_tap();
        accumulate(sums, opaque(product.taps[tap] + shift), weights);
        weights += kBlocks * kLanes;
      } while (++tap < product.depth);
    };
    float* const out = product.sums + point * kPointStep;
    if constexpr (kIntegers) {
      Prefetcher prefetcher(*product.prefetches, point);
      add_taps([&] { prefetcher.step<kBlocks>(weights); });
      store_sums<false>(opaque(out), sums, opaque(product.steps + point));
    } else {
      add_taps([] {});
      store_sums(opaque(out), sums);
    }
  }
}

// For a panel of one block, where each multiply-add would need a load of its own. Two inputs are
// broadcast together, to lanes that are [output][input], and neighbouring lanes are added at the
// end.
template <int kPositions, int kHalves>
void multiply_pairs(const Product& given) {
  using Doubles = double __attribute__((vector_size(sizeof(Floats))));
  const Product product = given;
  const float* weights = product.weights;
  for (int point = 0; point < product.points; ++point) {
    const ptrdiff_t shift = product.shift + point * kPointStep;
    Floats sums[kPositions][2];
    ARMCUDA_UNROLL for (auto& sum : sums) sum[0] = sum[1] = Floats{};
    int tap = 0;
    do {
      const float* const inputs = opaque(product.taps[tap] + shift);
      const Floats low = load(weights), high = load(weights + (kHalves - 1) * kLanes);
      ARMCUDA_UNROLL for (int position = 0; position < kPositions; ++position) {
        double pair;
        __builtin_memcpy(&pair, inputs + position * kLanes, sizeof pair);
        const Floats input = Floats(pair - Doubles{});
        sums[position][0] += input * low;
        if (kHalves == 2) sums[position][1] += input * high;
      }
      weights += kHalves * kLanes;
    } while (++tap < product.depth);
    ARMCUDA_UNROLL for (int position = 0; position < kPositions; ++position) {
      store(product.sums + point * kPointStep + position * kLanes,
            add_pairs(sums[position][0], sums[position][1],
                      std::make_integer_sequence<int, kLanes>()));
    }
  }
}

using Multiply = void (*)(const Product&);

template <bool kIntegers, int... kIndex>
ARMCUDA_INLINE Multiply pick_multiply(int index, std::integer_sequence<int, kIndex...>) {
  static constexpr Multiply kTable[] = {
      multiply<kIntegers,
               least(kIndex % kMaxPositions + 1,
                     positions_for(kIndex / kMaxPositions + 1, kIntegers)),
               kIndex / kMaxPositions + 1>...};
  return kTable[index];
}

template <int... kIndex>
ARMCUDA_INLINE Multiply pick_multiply_pairs(int index, std::integer_sequence<int, kIndex...>) {
  static constexpr Multiply kTable[] = {multiply_pairs<kIndex / 2 + 1, kIndex % 2 + 1>...};
  return kTable[index];
}

template <bool kIntegers = false>
ARMCUDA_INLINE void multiply(const Product& product, int positions, const Panel& panel) {
  if constexpr (!kIntegers && kLanes == kMaxLanes) {
    if (panel.halves) {
      return pick_multiply_pairs(2 * (positions - 1) + panel.halves - 1,
                                 std::make_integer_sequence<int, 2 * kMaxPositions>())(product);
    }
  }
  pick_multiply<kIntegers>(
      (panel.blocks - 1) * kMaxPositions + positions - 1,
      std::make_integer_sequence<int, kWidestPanel * kMaxPositions>())(product);
}

// For a layer that reads its rows as they are: each tap's input for the pixel at x = 0.
ARMCUDA_INLINE void point_at_taps(const LayerKernel& layer, const Band& band, const Panel& panel) {
  for (int index = 0; index < panel.depth; ++index) {
    const Tap tap = panel.taps[index];
    band.tap_pointers[index] = band.inputs[tap.row * layer.input_blocks + tap.slot / kLanes] +
                               (tap.column - layer.side / 2) * kLanes + tap.slot % kLanes;
  }
}

}  // namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET
