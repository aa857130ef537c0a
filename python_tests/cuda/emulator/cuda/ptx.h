// Stands in for `csrc/cuda/ptx.h`, which explains these.
#pragma once

#include <cmath>

#include "core/image.h"
#include "cuda/types.h"
#include "emulator/builtins.h"

namespace armcuda::cuda {

template <typename T>
T* shared_memory() {
  return reinterpret_cast<T*>(emulator::shared_bytes);
}

// Not inlined, which keeps the unrolled kernels quick to compile.
[[gnu::noinline]] inline void load_matrices(uint32_t (&matrices)[4], const Chunk* row) {
  emulator::Operands& own = emulator::own_operands();
  own.address = row;
  emulator::run_with_warp(emulator::load_matrices);
  __builtin_memcpy(matrices, own.a, sizeof matrices);
}

[[gnu::noinline, gnu::no_sanitize("address", "alignment")]] inline void multiply_add(
    float (&sums)[4], const uint32_t (&a)[4], uint2 b) {
  emulator::Operands& own = emulator::own_operands();
  __builtin_memcpy(own.a, a, sizeof a);
  __builtin_memcpy(own.c, sums, sizeof sums);
  own.b[0] = b.x, own.b[1] = b.y;
  emulator::run_with_warp(emulator::multiply_add);
  __builtin_memcpy(sums, own.c, sizeof sums);
}

inline void copy_async(Chunk* to, const Chunk* from, bool wanted) {
  emulator::start_copy(to, wanted ? from : nullptr);
}

using emulator::commit_copies;

template <int kPending>
void wait_for_copies(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  emulator::wait_for_copies(kPending, {file, line});
}

inline void optimization_barrier(int&) {}

inline float power_of_two(float x) { return std::exp2(x); }

inline float reciprocal(float x) { return 1 / x; }

[[gnu::noinline]] inline uint32_t pack_halves(float low, float high) {
  return emulator::float_to_half(low) | uint32_t(emulator::float_to_half(high)) << 16;
}

[[gnu::noinline]] inline float unpack_half(uint32_t pair, int index) {
  return half_to_float(uint16_t(pair >> 16 * index));
}

}  // namespace armcuda::cuda
