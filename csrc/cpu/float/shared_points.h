// In a dense block several layers read each value. Its Winograd transform and its rounding to int16
// are then made once, by a layer of their own, and kept as a value that the readers share.
#pragma once

#include <vector>

#include "core/program.h"

namespace armcuda::cpu {

// An instruction that makes points has one source and halo enough for all readers. Its weights are
// empty, or the scale of each channel. An instruction's sources either all hold points or none do.
struct ProgramWithPoints : Program {
  std::vector<bool> holds_points;  // for each value
};

// Adds no points without `integers`.
ProgramWithPoints share_points(Program program, bool integers);

}  // namespace armcuda::cpu
