// Work on pixels that needs no network.
#pragma once

#include "cpu/dispatch.h"
#include "cpu/job.h"
#include "cpu/region.h"

namespace armcuda::cpu {

// `scores` is [row][column] of patches.
std::unique_ptr<Work> edge_scores(const Kernels& kernels, const ImageView& image, int patch,
                                  EdgeOperator op, int32_t* scores);

// For each patch that is `wanted`, the largest step between two neighbouring samples in and just
// around it, in 8-bit levels. The search ends at `enough`. Both arrays are [row][column].
std::unique_ptr<Work> patch_contrasts(const Kernels& kernels, const ImageView& image, int patch,
                                      const bool* wanted, int enough, uint8_t* contrasts);

// `ranges` is [band][lowest, highest]. If a band holds NaN, so does one of its two.
std::unique_ptr<Work> value_ranges(const Kernels& kernels, const ImageView& image, float* ranges);

constexpr int kComparedRows = 128;

// `sums` has an entry for each band of `kComparedRows`, so that threads cannot change the total.
std::unique_ptr<Work> differences(const Kernels& kernels, const ImageView& first,
                                  const ImageView& second, Differences* sums);

// Enlarges the patches of one region by bicubic interpolation.
void interpolate(const Kernels& kernels, const Region& region, const ImageView& source,
                 const ImageView& target);

// The same for each patch whose entry in `branches` is 0.
std::unique_ptr<Work> interpolation(const Kernels& kernels, const ImageView& source,
                                    const ImageView& target, int patch, const uint8_t* branches);

}  // namespace armcuda::cpu
