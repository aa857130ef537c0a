#include "planes/dispatch.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__linux__)
#include <sys/auxv.h>
#endif

#define ARMCUDA_DECLARE_KERNELS(isa) \
  namespace isa {                    \
  extern const Kernels kKernels;     \
  }

namespace armcuda::planes {

ARMCUDA_DECLARE_KERNELS(avx512::vnni)
ARMCUDA_DECLARE_KERNELS(avx2::vnni)
ARMCUDA_DECLARE_KERNELS(avx2)
ARMCUDA_DECLARE_KERNELS(sse2)
ARMCUDA_DECLARE_KERNELS(neon::dot)
ARMCUDA_DECLARE_KERNELS(neon)

#if defined(__x86_64__)

// Many compilers in use have no name for this in `__builtin_cpu_supports`.
static bool has_avx_vnni() {
  unsigned eax, ebx, ecx, edx;
  return __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax >> 4 & 1);
}

std::vector<const Kernels*> usable_kernels() {
  std::vector<const Kernels*> usable;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    // Every processor with AVX-512 VNNI has the other parts of AVX-512 that the build asks for.
    if (__builtin_cpu_supports("avx512vnni")) usable.push_back(&avx512::vnni::kKernels);
    if (has_avx_vnni()) usable.push_back(&avx2::vnni::kKernels);
    usable.push_back(&avx2::kKernels);
  }
  usable.push_back(&sse2::kKernels);
  return usable;
}

#else

std::vector<const Kernels*> usable_kernels() {
#if defined(__linux__)
  if (!(getauxval(AT_HWCAP) & HWCAP_ASIMDDP)) return {&neon::kKernels};
#endif
  return {&neon::dot::kKernels, &neon::kKernels};  // every Mac has the dot product
}

#endif

}  // namespace armcuda::planes
