#include "cpu/int8/packing.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace armcuda::cpu::int8 {
namespace {

// `kCount` numbers side by side in one word, the first one lowest.
template <int kCount, typename Number>
int32_t word_of(Number number) {
  constexpr int kBits = 32 / kCount;
  uint32_t word = 0;
  for (int index = 0; index < kCount; ++index)
    word |= (uint32_t(number(index)) & ((1u << kBits) - 1)) << index * kBits;
  return int32_t(word);
}

}  // namespace

PackedLayer::PackedLayer(const IntegerLayer& layer, Place place, bool signed_bytes)
    : input_quads_(place == kFirst ? layer.inputs : divide_up(layer.inputs, kQuad)),
      scalings_(divide_up(layer.outputs, kQuad)) {
  const auto weight = [&](int output, int input, int row, int column) {
    const bool exists = output < layer.outputs && input < layer.inputs && column < 3;
    return exists ? layer.weights[((output * layer.inputs + input) * 3 + row) * 3 + column] : 0;
  };
  const auto is_small = [&](int output, int input, int column) {
    int positive = 0, negative = 0;
    for (int tap = 0; tap < 6; ++tap) {
      const int each = weight(output, input + tap % 2, tap / 2, column);
      (each > 0 ? positive : negative) += std::abs(each);
    }
    return std::max(positive, negative) * 255 < 1 << 15;
  };
  for (int first = 0; first < layer.outputs; first += kQuad) {
    border_.push_back(word_of<4>([&](int next) {
      return (first + next < layer.outputs ? layer.zero[first + next] : 0) - 128 * signed_bytes;
    }));
    for (int input = 0; input < layer.inputs; input += place == kFirst ? 1 : kQuad) {
      for (int column = 0; column < 3; column += place == kFirst ? 2 : 1) {
        uint8_t& small = small_columns_.emplace_back();
        for (int next = 0; next < kQuad; ++next) {
          small |=
              (is_small(first + next, input, column) && is_small(first + next, input + 2, column))
              << next;
        }
        for (int tap = 0; tap < 3 * kQuad; ++tap) {
          const int row = tap / kQuad, output = first + tap % kQuad;
          const auto across = [&](int next) { return weight(output, input, row, column + next); };
          const auto deeper = [&](int next) { return weight(output, input + next, row, column); };
          weights_.push_back(place == kFirst ? word_of<2>(across) : word_of<4>(deeper));
        }
      }
    }
  }
  for (int output = 0; output < layer.outputs; ++output) {
    QuadScaling& scaling = scalings_[output / kQuad];
    const int index = output % kQuad;
    scaling.bias[index] = layer.bias[output];
    if (signed_bytes && place != kFirst) {
      const int32_t* weights = &layer.weights[output * layer.inputs * 9];
      scaling.bias[index] += 128 * std::accumulate(weights, weights + layer.inputs * 9, 0);
    }
    if (place == kLast) {
      scaling.unit[index] = float(layer.multiplier[output]) / (kWhite << kFractionBits);
      scaling.factor[index] = layer.multiplier[output];
      scaling.limit[index] = (2 * kMidGrey << kFractionBits) / layer.multiplier[output];
    } else {
      scaling.shift[index] = layer.shift[output];
      std::fill_n(scaling.multiplier[index], 4, int16_t(layer.multiplier[output]));
      std::fill_n(scaling.slope[index], 4, int16_t(layer.slope[output]));
      std::fill_n(scaling.upper[index], 4, int16_t(layer.upper[output]));
      std::fill_n(scaling.lower[index], 4, int16_t(layer.lower[output]));
      is_leaky_ |= layer.slope[output] || layer.upper[output] || layer.lower[output];
    }
  }
}

std::vector<int32_t> pack_bicubic(int scale) {
  const auto weight = [scale](int phase, int tap) {
    const int first = kInterpolationRadius + first_bicubic_tap(scale, phase);
    return double(interpolation_weight(Interpolation::kBicubic, scale, phase, first + tap));
  };
  std::vector<int32_t> packed;
  for (int result = 0; result < scale * scale; ++result) {
    int weights[16];
    for (int tap = 0; tap < 16; ++tap) {
      const double exact = weight(result / scale, tap / 4) * weight(result % scale, tap % 4);
      weights[tap] = int(std::lround(exact * (1 << kFractionBits)));
    }
    const int excess = std::accumulate(weights, weights + 16, 0) - (1 << kFractionBits);
    *std::max_element(weights, weights + 16) -= excess;
    for (int tap = 0; tap < 16; tap += 2)
      packed.push_back(word_of<2>([&](int next) { return weights[tap + next]; }));
  }
  return packed;
}

}  // namespace armcuda::cpu::int8
