#include "cuda/engine.h"

#include <algorithm>

namespace armcuda::cuda {
namespace {

int64_t list_bytes(const BranchGrid& grid) {
  return whole_cache_lines(sizeof(RegionTotals) + most_regions(grid) * sizeof(Region));
}

}  // namespace

Engine::Engine(const std::vector<Program>& programs, const DeviceLimits& limits)
    : bicubic_(make_skip(programs.front().scale, Interpolation::kBicubic, 1)),
      blocks_(plan_blocks(programs, limits)),
      layered_(programs.size() + 1) {
  const Program interpolation{scale(), 1, Border::kEdge, {}, bicubic_.kind, 1, {}};
  rolling_.push_back(plan_rolling(interpolation, blocks_, constants_));
  for (const Program& program : programs) {
    rolling_.push_back(plan_rolling(program, blocks_, constants_));
    if (!rolling_.back()) layered_[rolling_.size() - 1].emplace(program, constants_);
  }
}

// Branch 0 joins a launch of the rolling kernel, but alone it needs no list of regions.
std::vector<int> Engine::rolled_branches(const std::vector<int>& used) const {
  std::vector<int> rolled;
  for (const int branch : used) {
    if (rolling_[branch]) rolled.push_back(branch);
  }
  return rolled == std::vector<int>{0} ? std::vector<int>{} : rolled;
}

// With one branch everywhere patches mean nothing, and each region is a whole strip.
BranchGrid Engine::grid_to_list(const BranchGrid& grid) const {
  if (grid.branches || !rolling_[grid.uniform]) return grid;
  return {nullptr, grid.uniform, rolling_[grid.uniform]->chain.strip, grid.height, grid.width};
}

int64_t Engine::scratch_bytes(const BranchGrid& grid, const std::vector<int>& used,
                              int64_t limit) const {
  int64_t bytes = rolled_branches(used).size() * list_bytes(grid_to_list(grid));
  for (const int branch : used) {
    if (layered_[branch]) bytes = most(bytes, layered_[branch]->scratch_bytes(grid, limit));
  }
  return bytes;
}

void Engine::roll(const Images& images, const BranchGrid& grid, const std::vector<int>& branches,
                  char* scratch, const LaunchContext& context) const {
  RegionLists lists{};
  std::vector<RollingLaunch> launches;
  for (const int branch : branches) {
    const RollingPlan& plan = *rolling_[branch];
    // The halo falls from the first layer's to zero, so the average layer adds half of it each
    // side. The last band is half empty on average.
    const RollingChain& chain = plan.chain;
    const RegionList list{branch,
                          most(chain.strip / grid.patch, 1),
                          chain.context + chain.band / 2,
                          chain.context,
                          reinterpret_cast<RegionTotals*>(scratch),
                          reinterpret_cast<Region*>(scratch + sizeof(RegionTotals))};
    scratch += list_bytes(grid);
    lists.lists[lists.count++] = list;
    if (launches.empty() || !launches.back().add(plan, list))
      launches.emplace_back().add(plan, list);
  }
  list_regions(grid, lists, context.stream);
  for (const RollingLaunch& work : launches) run_rolling(work, blocks_, images, context);
}

void Engine::upscale(const ImageView& source, const ImageView& target, const BranchGrid& grid,
                     const std::vector<int>& used, const Scratch& scratch,
                     const LaunchContext& context) const {
  const Images images = make_images(source, target, scale());
  const std::vector<int> rolled = rolled_branches(used);
  if (!rolled.empty()) roll(images, grid_to_list(grid), rolled, scratch.memory, context);
  for (const int branch : used) {
    if (layered_[branch]) {
      layered_[branch]->run(images, grid, branch, scratch, context);
    } else if (std::find(rolled.begin(), rolled.end(), branch) == rolled.end()) {
      finish_patches(images, bicubic_, {}, grid, 0, grid.bounds(), context.stream);
    }
  }
}

}  // namespace armcuda::cuda
