// Compiled once for each instruction set.
#include "planes/simd/filter.h"

#if defined(__AVX2__) || defined(ARMCUDA_NEON_DOT)
#define ARMCUDA_MULTIPLIES_BYTES
#include "planes/simd/ends.h"
#endif

namespace armcuda::planes::ARMCUDA_INSTRUCTION_SET {

#ifdef ARMCUDA_MULTIPLIES_BYTES
constexpr IntegerKernels kInteger = {kStoresSignedBytes, load_pairs, convolve<true>,
                                     convolve<false>, finish};
constexpr const IntegerKernels* kIntegerOrNull = &kInteger;
#else
constexpr const IntegerKernels* kIntegerOrNull = nullptr;
#endif

extern const Kernels kKernels = {ARMCUDA_KERNELS_NAME,
                                 ARMCUDA_KERNELS_FAMILY,
                                 kLanes,
                                 {load_terms, filter_across, filter_down},
                                 kIntegerOrNull};

}  // namespace armcuda::planes::ARMCUDA_INSTRUCTION_SET
