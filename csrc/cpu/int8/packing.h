// A network in integers, and its weights in the order in which the kernels read them.
#pragma once

#include <vector>

#include "cpu/int8/kernels.h"

namespace armcuda::cpu::int8 {

// A 3x3 convolution. `engines/quantising.py` makes these.
//
//   sum  = convolve(input) + bias
//   fine = saturate16(sum >> shift)
//   fine = max(saturate16(fine + upper), saturate16(times(fine, slope) + lower))
//   byte = saturate8(times(fine, multiplier)),  where times(a, b) = (a * b + 2^14) >> 15
//
// The first layer reads the image's 16-bit levels less `kMidGrey`, with int16 weights. The others
// read bytes, with int8 weights. The last one makes no bytes: `sum * multiplier` is added to the
// bicubic interpolation, in units of 2^-kFractionBits of a level.
struct IntegerLayer {
  int inputs, outputs;
  std::vector<int32_t> weights;                  // [outputs][inputs][3][3]
  std::vector<int32_t> bias, shift, multiplier;  // [outputs], as are the rest
  std::vector<int32_t> zero;  // the bytes beyond the image, whose own edge is repeated instead
  std::vector<int32_t> slope, upper, lower;  // all 0 for ReLU, which then skips that line
};

using IntegerNetwork = std::vector<IntegerLayer>;

class PackedLayer {
 public:
  enum Place { kFirst, kInner, kLast };

  PackedLayer(const IntegerLayer& layer, Place place, bool signed_bytes);

  Layer view() const {
    return {input_quads_,          int(scalings_.size()), weights_.data(),
            small_columns_.data(), scalings_.data(),      is_leaky_};
  }

  // What each output quad holds beyond the image.
  const std::vector<int32_t>& border() const { return border_; }

 private:
  int input_quads_;
  bool is_leaky_ = false;
  std::vector<int32_t> weights_, border_;
  std::vector<uint8_t> small_columns_;
  std::vector<QuadScaling> scalings_;
};

// For `OutputStage::bicubic`. Each result's weights add up to exactly one, so flat areas stay
// exact.
std::vector<int32_t> pack_bicubic(int scale);

}  // namespace armcuda::cpu::int8
