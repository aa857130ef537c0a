// What follows a convolution's sum: addends, activation, offset and gate. See `core/program.h`.
#pragma once

#include <cstddef>

#include "cpu/float/kernels.h"
#include "cpu/simd/vector.h"

namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET {

// For one output block, in `kRows` rows of the band from `first_row` on. `kRough` is for sums that
// come from int16 products, and are no more exact than a rough sigmoid.
template <Activation kKind, bool kHasOperands, int kRows, bool kRough = false>
class Epilogue {
 public:
  ARMCUDA_INLINE Epilogue(const LayerKernel& layer, const Band& band, int block, int first_row = 0)
      : offset_(load(layer.offset + block * kLanes)),
        slope_less_one_(load(layer.slopes + block * kLanes) - 1),
        low_(layer.low),
        high_(layer.high),
        addend_weights_{layer.addend_weights[0], layer.addend_weights[1]},
        share_of_sum_(layer.gate_adds_sum),
        addends_(layer.addends),
        gated_(layer.gated),
        output_step_(layer.output_step) {
    ARMCUDA_UNROLL for (int row = 0; row < kRows; ++row) {
      const auto at = [&](int operand) {
        return (operand * band.rows + first_row + row) * layer.output_blocks + block;
      };
      outputs_[row] = band.outputs[at(0)];
      if (!kHasOperands) continue;
      ARMCUDA_UNROLL for (int addend = 0; addend < kMaxAddends; ++addend) {
        addend_rows_[addend][row] = addend < addends_ ? band.operands[at(addend)] : nullptr;
      }
      gate_rows_[row] = gated_ ? band.operands[at(addends_)] : nullptr;
    }
  }

  // `sums` are those of column `x`, with the bias.
  ARMCUDA_INLINE void finish(Floats (&sums)[kRows], ptrdiff_t x) const {
    ARMCUDA_UNROLL for (int addend = 0; addend < kMaxAddends; ++addend) {
      if (!kHasOperands || addend >= addends_) continue;
      ARMCUDA_UNROLL for (int row = 0; row < kRows; ++row) {
        sums[row] += addend_weights_[addend] * load(addend_rows_[addend][row] + x * kLanes);
      }
    }
    Floats results[kRows];
    ARMCUDA_UNROLL for (int row = 0; row < kRows; ++row) results[row] = activate(sums[row]);
    if (kHasOperands && gated_) {
      ARMCUDA_UNROLL for (int row = 0; row < kRows; ++row) {
        results[row] *= share_of_sum_ * sums[row] + load(gate_rows_[row] + x * kLanes);
      }
    }
    ARMCUDA_UNROLL for (int row = 0; row < kRows; ++row) {
      store(outputs_[row] + x * output_step_, results[row]);
    }
  }

 private:
  ARMCUDA_INLINE Floats activate(Floats x) const {
    switch (kKind) {
      case Activation::kNone:
        return x;  // lowering puts its offset into the bias
      case Activation::kLeaky:
        return minimum(x, Floats{}) * slope_less_one_ + (x + offset_);
      case Activation::kTanh:
        return 2 * logistic<false>(x, 2) + (offset_ - 1);
      case Activation::kSigmoid:
        return logistic<kRough>(x) + offset_;
      case Activation::kSilu:
        return x * logistic<kRough>(x) + offset_;
      case Activation::kClip:
        return minimum(maximum(x, splat(low_)), splat(high_)) + offset_;
    }
    __builtin_unreachable();
  }

  Floats offset_, slope_less_one_;
  float low_, high_, addend_weights_[kMaxAddends], share_of_sum_;
  int addends_;
  bool gated_;
  ptrdiff_t output_step_;
  float* outputs_[kRows];
  const float *addend_rows_[kMaxAddends][kRows], *gate_rows_[kRows];
};

template <Activation kKind>
using ActivationTag = std::integral_constant<Activation, kKind>;

// Calls `run` with the layer's activation and whether it has addends or a gate, both as constants.
// Only the common activations have a version without that code.
template <typename Run>
ARMCUDA_INLINE void with_epilogue(const LayerKernel& layer, Run run) {
  const auto with_operands = [&](auto kind) {
    layer.addends || layer.gated ? run(kind, std::true_type()) : run(kind, std::false_type());
  };
  switch (layer.activation) {
    case Activation::kNone:
      return with_operands(ActivationTag<Activation::kNone>());
    case Activation::kLeaky:
      return with_operands(ActivationTag<Activation::kLeaky>());
    case Activation::kTanh:
      return run(ActivationTag<Activation::kTanh>(), std::true_type());
    case Activation::kSigmoid:
      return run(ActivationTag<Activation::kSigmoid>(), std::true_type());
    case Activation::kSilu:
      return with_operands(ActivationTag<Activation::kSilu>());
    case Activation::kClip:
      return run(ActivationTag<Activation::kClip>(), std::true_type());
  }
}

}  // namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET
