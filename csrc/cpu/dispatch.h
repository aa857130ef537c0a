// One table of kernels for each instruction set, and the choice among them.
//
// Kernels are compiled once for each instruction set, and all other code once. Only plain data
// passes between the two, so that no library template is ever compiled with wider instructions.
#pragma once

#include <vector>

#include "cpu/float/kernels.h"
#include "cpu/int8/kernels.h"
#include "cpu/pixel_kernels.h"

namespace armcuda::cpu {

struct Kernels : PixelKernels, FloatKernels {
  const char* name;
  bool has_int16;                 // whether int16 products run, and are faster than fp32
  const int8::Int8Kernels* int8;  // null without an instruction that multiplies bytes
};

// The tables that this processor runs, fastest first.
const std::vector<Kernels>& usable_kernels();

// The table for a network with at most this many channels, which may not fill `best`'s vectors.
const Kernels& kernels_for_width(const Kernels& best, int channels);

}  // namespace armcuda::cpu
