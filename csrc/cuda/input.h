// How a network's first value, the user's image, is laid out in fp16.
#pragma once

#include "core/program.h"
#include "cuda/types.h"

namespace armcuda::cuda {

// Three colours would leave most of a chunk empty, so the first two forms hold two RGB triples.
enum class InputForm : int {
  kPairs,        // the pixel, and the one to its right
  kDifferences,  // the steps to the right and downwards: exactly zero on a flat colour
  kUnshuffled,   // the program's own channels, 8 to a plane
};

struct InputEncoding {
  InputForm form;
  Border border;
  int fold;
  float mean[3];
};

}  // namespace armcuda::cuda
