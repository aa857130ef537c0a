// The cost of a plan, and the plan that spends a budget. Every engine uses this one, on the host.
#pragma once

#include <cstdint>
#include <vector>

#include "core/edge_score.h"

namespace armcuda {

// Layers that are computed `halo` of their pixels beyond a region, at `zoom` times the size of the
// image once that is reduced by the planner's `fold`.
struct LayerCost {
  int zoom, halo;
  double multiply_adds;  // for one of their pixels
};

struct PatchGrid {
  int height, width, patch;

  ARMCUDA_INLINE int rows() const { return divide_up(height, patch); }
  ARMCUDA_INLINE int columns() const { return divide_up(width, patch); }
  ARMCUDA_INLINE int count() const { return rows() * columns(); }
};

// A bin's move to a wider branch.
struct Switch {
  int bin, branch;
  double gain;  // dB for one unit of work: a rising eta makes the switch at its inverse
};

// The switches that a rising eta makes, in order: each bin's upper hull of quality over work.
// `work` is [branch], and `quality` is [branch][bin].
std::vector<Switch> switches_by_gain(const std::vector<double>& work, const double* quality,
                                     int bins);

class Planner {
 public:
  // One list for each branch, empty for branch 0.
  explicit Planner(std::vector<std::vector<LayerCost>> branches, int fold);

  int branch_count() const { return int(branches_.size()); }

  // As a share of the widest branch on the whole image. `kUnchanged` costs nothing.
  double cost(PatchGrid grid, const uint8_t* branches) const;

  // `quality` is [branch][bin]. The plan's cost never exceeds `budget`.
  std::vector<uint8_t> spend(PatchGrid grid, const int32_t* scores, Bins bins,
                             const double* quality, double budget) const;

 private:
  std::vector<std::vector<LayerCost>> branches_;
  int fold_;
};

}  // namespace armcuda
