// Which lane holds which element of the operands of mma.m16n8k16, as the PTX manual gives it.
#pragma once

namespace armcuda::emulator {

struct Element {
  int row, column;
};

// `index` counts a lane's elements: halves of A (16x16) and B (16x8), floats of C (16x8).
constexpr Element element_of_a(int lane, int index) {
  return {lane / 4 + 8 * (index / 2 % 2), 2 * (lane % 4) + index % 2 + 8 * (index / 4)};
}

constexpr Element element_of_b(int lane, int index) {
  return {2 * (lane % 4) + index % 2 + 8 * (index / 2), lane / 4};
}

constexpr Element element_of_c(int lane, int index) {
  return {lane / 4 + 8 * (index / 2), 2 * (lane % 4) + index % 2};
}

// The half that ldmatrix.x4 gives a lane: its row is the lane that gave the address.
constexpr Element element_loaded(int lane, int index) {
  return {8 * (index / 2) + lane / 4, 2 * (lane % 4) + index % 2};
}

}  // namespace armcuda::emulator
