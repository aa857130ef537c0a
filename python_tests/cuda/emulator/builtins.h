// What nvcc gives a kernel without being asked.
#pragma once

#include "emulator/instructions.h"

#define __device__
#define __global__
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)

#define threadIdx ::armcuda::emulator::thread_index
#define blockIdx ::armcuda::emulator::block_index
#define blockDim ::armcuda::emulator::block_size
#define gridDim ::armcuda::emulator::grid_size

#define __syncthreads() ::armcuda::emulator::barrier({__FILE__, __LINE__}, false)
#define __syncthreads_or(flag) ::armcuda::emulator::barrier({__FILE__, __LINE__}, flag)

struct alignas(8) uint2 {
  uint32_t x, y;
};

namespace armcuda::emulator {

inline uint32_t exchange_in_warp(WarpInstruction instruction, uint32_t mask, uint32_t value,
                                 uint32_t lane) {
  if (mask != ~0u) fail("only whole warps are emulated");
  Operands& own = own_operands();
  own.a[0] = value, own.b[0] = lane;
  run_with_warp(instruction);
  return own.a[1];
}

}  // namespace armcuda::emulator

inline uint32_t __shfl_sync(uint32_t mask, uint32_t value, int lane) {
  return armcuda::emulator::exchange_in_warp(armcuda::emulator::shuffle, mask, value, lane);
}

inline int __shfl_xor_sync(uint32_t mask, int value, int flipped) {
  return int(__shfl_sync(mask, value, threadIdx.x ^ flipped));
}

inline uint32_t __ballot_sync(uint32_t mask, bool vote) {
  return armcuda::emulator::exchange_in_warp(armcuda::emulator::ballot, mask, vote, 0);
}

inline void __syncwarp() { __ballot_sync(~0u, false); }

inline void atomicAdd(unsigned long long* total, unsigned long long amount) { *total += amount; }

inline void atomicMax(uint32_t* largest, uint32_t value) {
  if (value > *largest) *largest = value;
}

// The emulator is compiled without contraction.
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fmul_rn(float a, float b) { return a * b; }
