// From an image to a branch for each patch, and from those to each branch's list of regions.
#pragma once

#include "core/edge_score.h"
#include "cuda/types.h"

namespace armcuda::cuda {

// Passed by value, so that a captured graph holds its own copy.
struct BranchTable {
  Bins bins;
  uint8_t branch_of_bin[kMaxBins];
};

// Writes each patch's score and its branch. Either destination may be null.
void score_patches(const ImageView& image, int patch, EdgeOperator op, const BranchTable& table,
                   int32_t* scores, uint8_t* branches, Stream stream);

// Neighbouring patches of one branch. Its cost is the area that is computed for it.
struct Region {
  Rect pixels;
  int64_t cost_before;  // of all earlier regions of its list
};

struct RegionTotals {
  int64_t count, cost;
};

// A branch's regions in the order of their first columns, then rows: the same on every run.
struct RegionList {
  int branch;
  int span;  // regions do not cross a multiple of this many patches
  // The context of a region costs as much as this many more rows and columns.
  int extra_rows, extra_columns;
  RegionTotals* totals;
  Region* regions;

  ARMCUDA_INLINE int row_cost(const Rect& pixels) const { return pixels.width() + extra_columns; }
  ARMCUDA_INLINE int64_t cost(const Rect& pixels) const {
    return int64_t(pixels.height() + extra_rows) * row_cost(pixels);
  }
};

struct RegionLists {
  int count;
  RegionList lists[kMaxBranches];
};

inline int64_t most_regions(const BranchGrid& grid) {
  return int64_t(grid.branches ? grid.rows() : 1) * grid.columns();
}

void list_regions(const BranchGrid& grid, const RegionLists& lists, Stream stream);

}  // namespace armcuda::cuda
