// Compiled once for each instruction set.
#include "cpu/simd/compare.h"
#include "cpu/simd/contrast.h"
#include "cpu/simd/range.h"
#include "cpu/simd/resample.h"
#include "cpu/simd/score.h"
#include "cpu/simd/write_pixels.h"

namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET {

extern const PixelKernels kPixels = {stretch_row,   write_row,     score_patch,
                                     find_contrast, find_range,    compare_tile,
                                     load_terms,    filter_across, filter_down};

}  // namespace armcuda::cpu::ARMCUDA_INSTRUCTION_SET
