// Copies between images of one type and of any strides.
#pragma once

#include "core/image.h"
#include "cpu/job.h"
#include "cpu/span.h"

namespace armcuda::cpu {

// Fills `columns` of the target's row `y`. The target is the source's size times a whole factor,
// and each pixel becomes a block.
void copy_row(const ImageView& source, const ImageView& target, int y, Span columns);

// The same for each square of `cell` target pixels that is set in `where`, [row][column]; or, if
// that is null, for the whole target.
std::unique_ptr<Work> copy_image(const ImageView& source, const ImageView& target,
                                 const bool* where, int cell);

}  // namespace armcuda::cpu
