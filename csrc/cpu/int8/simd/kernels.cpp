// Compiled once for each instruction set that multiplies bytes.
#include "cpu/int8/simd/colour.h"
#include "cpu/int8/simd/plane.h"

namespace armcuda::cpu::int8::ARMCUDA_INSTRUCTION_SET {

extern const Int8Kernels kKernels = {
    kLanes,         kStoresSignedBytes, load_plane_pairs, load_colour_pairs,
    convolve<true>, convolve<false>,    finish_plane,     find_residual};

}  // namespace armcuda::cpu::int8::ARMCUDA_INSTRUCTION_SET
