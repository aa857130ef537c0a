// Compares `fragments.h` with NVIDIA's CuTe layouts. Exits with 0 if all positions agree.
#include <cute/atom/copy_traits_sm75.hpp>
#include <cute/atom/mma_traits_sm75.hpp>
#include <cute/atom/mma_traits_sm80.hpp>

#include "emulator/fragments.h"

int main() {
  using namespace armcuda::emulator;
  using Whole = cute::MMA_Traits<cute::SM80_16x8x16_F32F16F16F32_TN>;
  using Half = cute::MMA_Traits<cute::SM75_16x8x8_F32F16F16F32_TN>;
  using Load = cute::Copy_Traits<cute::SM75_U32x4_LDSM_N>;
  // CuTe numbers A and C down their 16 rows, B along its 8 columns, and loads in bits.
  const auto down = [](Element element) { return element.row + 16 * element.column; };
  const auto along = [](Element element) { return element.column + 8 * element.row; };
  int wrong = 0;
  for (int lane = 0; lane < 32; ++lane) {
    for (int index = 0; index < 8; ++index) {
      const Element a = element_of_a(lane, index), loaded = element_loaded(lane, index);
      wrong += Whole::ALayout{}(lane, index) != down(a);
      wrong +=
          Load::DstLayout{}(lane, 16 * index) != Load::SrcLayout{}(loaded.row, 16 * loaded.column);
      // On sm_75 each half of the registers is one m16n8k8.
      wrong += Half::ALayout{}(lane, index % 4) != down({a.row, a.column - index / 4 * 8});
    }
    for (int index = 0; index < 4; ++index) {
      const Element b = element_of_b(lane, index), c = element_of_c(lane, index);
      wrong += Whole::BLayout{}(lane, index) != along(b);
      wrong += Whole::CLayout{}(lane, index) != down(c);
      wrong += Half::BLayout{}(lane, index % 2) != along({b.row - index / 2 * 8, b.column});
      wrong += Half::CLayout{}(lane, index) != down(c);
    }
  }
  return wrong != 0;
}
