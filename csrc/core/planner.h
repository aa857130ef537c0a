// The cost of a plan, and the plan that spends a budget. Every engine uses this one, on the host.
#pragma once

#include <cstdint>
#include <functional>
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

  // These two can take seconds for a large image and a deep network. So each returns a function
  // that does a short step of the work, and is to be called until it returns false.

  // As a share of the widest branch on the whole image. `kUnchanged` costs nothing.
  std::function<bool()> cost(PatchGrid grid, const uint8_t* branches, double* cost) const;

  // Fills `branches` with a plan whose cost never exceeds `budget`. `quality` is [branch][bin].
  std::function<bool()> spend(PatchGrid grid, const int32_t* scores, Bins bins,
                              const double* quality, double budget, uint8_t* branches) const;

 private:
  std::vector<std::vector<LayerCost>> branches_;
  int fold_;
};

}  // namespace armcuda
