// What all kernels and their callers share.
#pragma once

namespace armcuda::cpu {

constexpr int kMaxLanes = 16;  // floats in the widest vector
// Added to a small float, this leaves the nearest integer in its low bits.
constexpr float kRoundsToInteger = 0x1.8p23f;

// Rows or columns from `begin` up to, and without, `end`.
struct Span {
  int begin, end;
};

}  // namespace armcuda::cpu
