// Compiled once for each instruction set that multiplies bytes.
#include "cpu/int8/simd/input_output.h"

namespace armcuda::cpu::int8::ARMCUDA_INSTRUCTION_SET {

extern const Int8Kernels kKernels = {kLanes,         kStoresSignedBytes, load_pairs,
                                     convolve<true>, convolve<false>,    finish};

}  // namespace armcuda::cpu::int8::ARMCUDA_INSTRUCTION_SET
