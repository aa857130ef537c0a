// Compiled once for each instruction set.
#include "cpu/simd/direct.h"
#include "cpu/simd/from_rgb.h"
#include "cpu/simd/integer.h"
#include "cpu/simd/range.h"
#include "cpu/simd/score.h"
#include "cpu/simd/sparse.h"
#include "cpu/simd/to_rgb.h"
#include "cpu/simd/winograd.h"
#include "cpu/simd/write_pixels.h"

#define ARMCUDA_QUOTED(name) #name
#define ARMCUDA_NAME(name) ARMCUDA_QUOTED(name)

namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET {

static double saturate(int rounds) {
  volatile float unknown = 0.5f;
  const Floats factor = splat(unknown);
  Floats sums[kAccumulators];
  ARMCUDA_UNROLL for (Floats& sum : sums) sum = splat(unknown);
  for (int round = 0; round < rounds; ++round) {
    ARMCUDA_UNROLL for (Floats& sum : sums) sum = sum * factor + factor;
  }
  Floats total = {};
  ARMCUDA_UNROLL for (const Floats& sum : sums) total += sum;
  for (int lane = 0; lane < kLanes; ++lane) unknown = total[lane];
  return double(rounds) * kAccumulators * kLanes;
}

extern const Kernels kKernels = {ARMCUDA_NAME(ARMCUDA_INSTRUCTION_SET),
                                 kLanes,
                                 kWidestPanel,
                                 convolve_direct,
                                 convolve_sparse,
                                 convolve_winograd,
                                 convolve_from_rgb,
                                 convolve_to_rgb,
                                 convolve_integer_winograd,
                                 convolve_integer_pointwise,
                                 load_row,
                                 stretch_row,
                                 write_row,
                                 score_patch,
                                 find_range,
                                 saturate};

}  // namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET
