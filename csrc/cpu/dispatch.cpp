#include "cpu/dispatch.h"

#define ARMCUDA_DECLARE_KERNELS(isa) \
  namespace isa {                    \
  extern const Kernels kKernels;     \
  }

namespace armcuda::cpu {

ARMCUDA_DECLARE_KERNELS(avx512)
ARMCUDA_DECLARE_KERNELS(avx2)
ARMCUDA_DECLARE_KERNELS(sse2)
ARMCUDA_DECLARE_KERNELS(neon)

std::vector<const Kernels*> usable_kernels() {
#ifdef __x86_64__
  // These also ask whether the operating system saves the wide registers.
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  std::vector<const Kernels*> usable;
  if (has_avx2 && has_avx512) usable.push_back(&avx512::kKernels);
  if (has_avx2) usable.push_back(&avx2::kKernels);
  usable.push_back(&sse2::kKernels);
  return usable;
#else
  return {&neon::kKernels};
#endif
}

// NEON's widening multiply-add does no more in one instruction than its fp32 one.
bool gains_from_integers([[maybe_unused]] const Kernels& kernels) {
#ifdef __x86_64__
  if (&kernels == &avx512::kKernels) return __builtin_cpu_supports("avx512vnni");
  return &kernels == &avx2::kKernels;
#else
  return false;
#endif
}

const Kernels& kernels_for_width(const Kernels& best, [[maybe_unused]] int channels) {
#ifdef __x86_64__
  // Zen 4 runs a wide vector as two halves, so an empty half takes time. Elsewhere it is free.
  const bool half_empty = &best == &avx512::kKernels && channels <= avx2::kKernels.lanes;
  if (half_empty && __builtin_cpu_is("amdfam19h")) return avx2::kKernels;
#endif
  return best;
}

}  // namespace armcuda::cpu
