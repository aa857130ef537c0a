// What a stream needs to reuse its last result.
#pragma once

#include <cstdint>

#include "core/image.h"
#include "cpu/job.h"

namespace armcuda::cpu {

// Sets `changed[row * columns + column]` for each patch that has a pixel within `reach` in which
// `image` differs from `last`, and then makes `last` equal to `image`. `last` has packed pixels.
std::unique_ptr<Work> find_changes(const ImageView& image, const ImageView& last, int patch,
                                   int reach, bool* changed);

}  // namespace armcuda::cpu
