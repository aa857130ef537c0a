// Compiled once for each instruction set.
#include "cpu/float/simd/direct.h"
#include "cpu/float/simd/from_rgb.h"
#include "cpu/float/simd/integer.h"
#include "cpu/float/simd/shared_points.h"
#include "cpu/float/simd/sparse.h"
#include "cpu/float/simd/to_rgb.h"
#include "cpu/float/simd/winograd.h"

namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET {

extern const FloatKernels kFloats = {kLanes,
                                     kWidestPanel,
                                     convolve_direct,
                                     convolve_sparse,
                                     convolve_winograd,
                                     convolve_from_rgb,
                                     convolve_to_rgb,
                                     convolve_integer_winograd,
                                     convolve_integer_pointwise,
                                     make_points,
                                     convolve_points,
                                     load_row};

}  // namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET
