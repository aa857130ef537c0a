// A model's branches, planned for one kind of device. It owns no device memory and never changes,
// so any threads and streams may share it.
#pragma once

#include <optional>
#include <vector>

#include "cuda/layers.h"
#include "cuda/rolling.h"

namespace armcuda::cuda {

class Engine {
 public:
  Engine(const std::vector<Program>& programs, const DeviceLimits& limits);

  int scale() const { return bicubic_.scale; }
  int branch_count() const { return int(rolling_.size()); }
  const RollingBlocks& rolling_blocks() const { return blocks_; }
  const std::optional<RollingPlan>& rolling_plan(int branch) const { return rolling_[branch]; }
  const std::optional<LayeredPlan>& layered_plan(int branch) const { return layered_[branch]; }

  // To be copied to the device, and given to each call as `LaunchContext::constants`.
  const std::vector<char>& constants() const { return constants_.bytes(); }

  // `used` names, once each, the branches to run. Any other patch of the grid is left as it is.
  int64_t scratch_bytes(const BranchGrid& grid, const std::vector<int>& used, int64_t limit) const;

  // Only queues kernels.
  void upscale(const ImageView& source, const ImageView& target, const BranchGrid& grid,
               const std::vector<int>& used, const Scratch& scratch,
               const LaunchContext& context) const;

 private:
  std::vector<int> rolled_branches(const std::vector<int>& used) const;
  BranchGrid grid_to_list(const BranchGrid& grid) const;
  void roll(const Images& images, const BranchGrid& grid, const std::vector<int>& branches,
            char* scratch, const LaunchContext& context) const;

  Skip bicubic_;
  RollingBlocks blocks_;
  Constants constants_;
  // By branch. A learned branch has exactly one of the two.
  std::vector<std::optional<RollingPlan>> rolling_;
  std::vector<std::optional<LayeredPlan>> layered_;
};

}  // namespace armcuda::cuda
