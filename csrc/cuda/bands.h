// Which bands a block of the rolling kernel makes, and in what order.
//
// The branches' lists of regions are laid end to end, and every block takes an equal share of their
// estimated time, so that a few patches still fill the device.
#pragma once

#include "cuda/ptx.h"
#include "cuda/rolling.h"

namespace armcuda::cuda {

constexpr int kRegionStrips = kMaxPatch / kNarrowestStrip;  // at most

// A block's share, as costs in one branch's list. It may lie before the list, or beyond it.
struct Share {
  int64_t begin, end;
};

__device__ __forceinline__ Share own_share(const RollingLaunch& work, int branch) {
  int64_t total = 0, earlier = 0;
#pragma unroll 1
  for (int index = 0; index < work.branch_count; ++index) {
    if (index == branch) earlier = total;
    total += work.branches[index].list.totals->cost * work.branches[index].chain.pixel_cost;
  }
  const int64_t each = total / gridDim.x + 1, begin = each * blockIdx.x - earlier;
  const int pixel_cost = work.branches[branch].chain.pixel_cost;
  return {begin / pixel_cost, (begin + each) / pixel_cost};
}

__device__ __forceinline__ int region_at_cost(const RegionList& list, int64_t cost) {
  int index = 0;
  for (int after = int(list.totals->count); after - index > 1;) {
    const int middle = (index + after) / 2;
    (list.regions[middle].cost_before <= cost ? index : after) = middle;
  }
  return index;
}

// The row of a region at which the list's cost reaches `cost`. Two blocks that meet in a region
// both ask this, so each row has exactly one owner.
__device__ __forceinline__ int row_at_cost(const RegionList& list, const Region& region,
                                           int64_t cost) {
  const Rect& pixels = region.pixels;
  if (cost - region.cost_before >= list.cost(pixels)) return pixels.bottom;
  const int into = int(most<int64_t>(cost - region.cost_before, 0));
  const int rows = most(into / list.row_cost(pixels) - list.extra_rows / 2, 0);
  return least(pixels.top + rows / kStackRows * kStackRows, pixels.bottom);
}

// The start of this block's first strip from `part` of `branch` on. Once there is none, the band's
// branch is `work.branch_count`.
__device__ __forceinline__ Band find_strip(const RollingLaunch& work, int branch, int part) {
#pragma unroll 1
  for (; branch < work.branch_count; ++branch, part = 0) {
    const RollingChain& chain = work.branches[branch].chain;
    const RegionList& list = work.branches[branch].list;
    const Share share = own_share(work, branch);
    if (share.end <= 0 || share.begin >= list.totals->cost) continue;
    if (part == 0) part = region_at_cost(list, share.begin) * kRegionStrips;
    for (; part < list.totals->count * kRegionStrips; ++part) {
      const Region region = list.regions[part / kRegionStrips];
      if (region.cost_before >= share.end) break;
      const int left = region.pixels.left + part % kRegionStrips * chain.strip;
      const Rect strip{row_at_cost(list, region, share.begin), left,
                       row_at_cost(list, region, share.end),
                       least(left + chain.strip, region.pixels.right)};
      if (strip.height() <= 0 || strip.width() <= 0) continue;
      // The first bands make only the context above the strip.
      return {branch, part, strip, strip.top - round_up(2 * chain.context, kStackRows)};
    }
  }
  return {branch, 0, {}, 0};
}

__device__ __forceinline__ Band first_band(const RollingLaunch& work) {
  return find_strip(work, 0, 0);
}

__device__ __forceinline__ Band next_band(const RollingLaunch& work, Band band) {
  band.top += work.branches[band.branch].chain.band;
  return band.top < band.strip.bottom ? band : find_strip(work, band.branch, band.part + 1);
}

}  // namespace armcuda::cuda
