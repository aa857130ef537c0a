// Chooses the kernel for one instruction, by its shape alone, and lays its weights out for it.
#pragma once

#include "cpu/float/packing.h"

namespace armcuda::cpu {

PackedLayer pack_layer(const ProgramWithPoints& program, int instruction, const Kernels& kernels,
                       bool integers);

}  // namespace armcuda::cpu
