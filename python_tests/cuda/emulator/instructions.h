// The instructions that a warp's 32 lanes run together.
#pragma once

#include "emulator/machine.h"

namespace armcuda::emulator {

void load_matrices(Operands* lanes);  // address -> a
void multiply_add(Operands* lanes);   // c += a * b
void shuffle(Operands* lanes);        // a[0] of lane b[0] -> a[1]
void ballot(Operands* lanes);         // a[0] -> a[1]

uint16_t float_to_half(float value);

}  // namespace armcuda::emulator
