#include "cpu/float/engine.h"

#include "cpu/float/pipeline.h"

namespace armcuda::cpu {
namespace {

// A block pays for context along its sides; a wider one would push its rows out of the cache.
constexpr int kBlockWidth = kMaxRun, kBlockHeight = 288;
// Height costs no memory, so a deep network's blocks are taller, by this much for its context.
constexpr int kHeightPerContext = 24;
constexpr int kLeastSplitHeightPerContext = 8;

}  // namespace

FloatEngine::FloatEngine(const std::vector<Program>& programs, const Kernels& kernels,
                         bool integers)
    : kernels_(kernels), scale_(programs[0].scale) {
  programs_.reserve(programs.size());
  for (const Program& program : programs) {
    int widest = 0;
    for (size_t value = 0; value < program.instructions.size(); ++value)
      widest = std::max(widest, program.channels(int(value)));
    programs_.emplace_back(program, kernels_for_width(kernels, widest), integers);
  }
}

bool FloatEngine::uses_integers(int branch) const {
  const auto& layers = programs_.at(branch - 1).layers;
  return std::any_of(layers.begin(), layers.end(), [](auto& layer) { return layer.uses_integers; });
}

// The longest start first, so that the threads end together.
std::vector<Region> FloatEngine::regions_by_work(PatchGrid grid, const uint8_t* branches) const {
  const int context = programs_.back().margin * programs_.back().fold;
  // Blocks do not depend on the number of threads, so that no result does.
  int height = std::max(kBlockHeight, kHeightPerContext * context);
  // Two threads are faster with a block each, unless the context between the two costs too much.
  if (grid.width <= kBlockWidth && grid.height >= kLeastSplitHeightPerContext * context) {
    height = std::min(height, divide_up(grid.rows(), 2) * grid.patch);
  }
  std::vector<Region> regions =
      split_into_regions(grid, branches, branch_count(), kBlockWidth, height);
  const auto work = [&](const Region& region) {
    return region.branch ? region.patches * programs_[region.branch - 1].work_per_pixel : 0;
  };
  std::stable_sort(regions.begin(), regions.end(),
                   [&](const Region& a, const Region& b) { return work(a) > work(b); });
  return regions;
}

void FloatEngine::upscale(const ImageView& source, const ImageView& target, int patch,
                          const uint8_t* branches, int threads, uint8_t* unstable) const {
  const std::vector<Region> regions =
      regions_by_work({source.height, source.width, patch}, branches);
  // A thread needs a band of rows to itself, and several to be worth waking.
  size_t useful = 0;
  for (const Region& region : regions) {
    useful += region.branch
                  ? divide_up(std::min(region.bottom(), source.height) - region.top, 2 * kTile)
                  : 1;
  }
  run_regions(programs_, kernels_, regions, {source, target, unstable},
              int(std::min<size_t>(threads, useful)));
}

}  // namespace armcuda::cpu
