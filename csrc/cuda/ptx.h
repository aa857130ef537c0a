// All the inline PTX. The emulator has its own version of this header.
#pragma once

#include <cuda_fp16.h>

#include <cstdint>

#include "cuda/types.h"

namespace armcuda::cuda {

template <typename T>
__device__ __forceinline__ T* shared_memory() {
  extern __shared__ Chunk dynamic_shared[];
  return reinterpret_cast<T*>(dynamic_shared);
}

__device__ __forceinline__ uint32_t shared_address(const void* pointer) {
  return uint32_t(__cvta_generic_to_shared(pointer));
}

// Four 8x8 matrices of fp16. Lane `l` names row `l % 8` of matrix `l / 8`, and receives columns
// `2 * (l % 4)` and the next from row `l / 4` of each.
__device__ __forceinline__ void load_matrices(uint32_t (&matrices)[4], const Chunk* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(matrices[0]), "=r"(matrices[1]), "=r"(matrices[2]), "=r"(matrices[3])
               : "r"(shared_address(row))
               : "memory");
}

// sums (16x8, fp32) += a (16x16) * b (16x8), across a warp.
__device__ __forceinline__ void multiply_add(float (&sums)[4], const uint32_t (&a)[4], uint2 b) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b.x), "r"(b.y));
#else
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    asm volatile(
        "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half ? b.y : b.x));
  }
#endif
}

// Starts a copy from global to shared memory, of zeros unless `wanted`. `from` is valid either way.
__device__ __forceinline__ void copy_async(Chunk* to, const Chunk* from, bool wanted) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
               "l"(__cvta_generic_to_global(from)), "r"(wanted ? 16 : 0)
               : "memory");
#else
  *to = wanted ? *from : Chunk{};
#endif
}

__device__ __forceinline__ void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all but the newest `kPending` of this thread's committed groups.
template <int kPending>
__device__ __forceinline__ void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

// Hides the value's origin from the compiler. What is derived from it is then computed where it is
// used, and does not hold registers through an enclosing loop.
__device__ __forceinline__ void optimization_barrier(int& value) { asm volatile("" : "+r"(value)); }

// These two are within two units of the last place, and take infinities.
__device__ __forceinline__ float power_of_two(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ __forceinline__ float reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ __forceinline__ uint32_t pack_halves(float low, float high) {
  const __half2_raw pair = __floats2half2_rn(low, high);
  return pair.x | uint32_t(pair.y) << 16;
}

__device__ __forceinline__ float unpack_half(uint32_t pair, int index) {
  return __half2float(__ushort_as_half(uint16_t(pair >> 16 * index)));
}

}  // namespace armcuda::cuda
