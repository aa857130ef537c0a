// The patches of one branch within one block of the image.
#pragma once

#include <cstdint>
#include <vector>

#include "core/planner.h"
#include "cpu/span.h"

namespace armcuda::cpu {

struct Region {
  int branch;
  int top, left, patch;        // in image pixels
  std::vector<uint32_t> rows;  // bit `x` of entry `y` is the patch there
  int patches;

  int bottom() const { return top + int(rows.size()) * patch; }

  // The same patches, in an image that is smaller by a factor of their side.
  Region reduced(int factor) const {
    return {branch, top / factor, left / factor, patch / factor, rows, patches};
  }

  // The columns within `halo` of the region in any of the rows `lines`, clipped to `columns`, and
  // lengthened to multiples of `granule`. All counts are in pixels at `zoom`.
  void find_spans(int zoom, int halo, Span lines, Span columns, int granule,
                  std::vector<Span>& spans) const;
};

// Cuts the image into nearly equal blocks of at most this many pixels a side, and 32 patches
// across.
std::vector<Region> split_into_regions(PatchGrid grid, const uint8_t* branches, int branch_count,
                                       int block_width, int block_height);

}  // namespace armcuda::cpu
