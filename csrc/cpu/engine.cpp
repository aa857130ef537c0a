#include "cpu/engine.h"

#include <chrono>

#include "cpu/dispatch.h"
#include "cpu/pipeline.h"
#include "cpu/threads.h"

namespace armcuda::cpu {
namespace {

// A block pays for context along its sides; a wider one would push its rows out of the cache.
constexpr int kBlockWidth = kMaxRun, kBlockHeight = 288;
// Height costs no memory, so a deep network's blocks are taller, by this much for its context.
constexpr int kHeightPerContext = 24;
constexpr int kLeastSplitHeightPerContext = 8;
// Scoring fewer pixels takes less time than waking a thread for them.
constexpr int kScoredPixelsPerThread = 1 << 17;

}  // namespace

Engine::Engine(const std::vector<Program>& programs, const Kernels& kernels, bool integers)
    : kernels_(kernels), scale_(programs[0].scale) {
  programs_.reserve(programs.size());
  for (const Program& program : programs) {
    int widest = 0;
    for (size_t value = 0; value < program.instructions.size(); ++value)
      widest = std::max(widest, program.channels(int(value)));
    programs_.emplace_back(program, kernels_for_width(kernels, widest), integers);
  }
}

void Engine::edge_scores(const ImageView& image, int patch, EdgeOperator op, int threads,
                         int32_t* scores) const {
  const PatchGrid grid{image.height, image.width, patch};
  const int64_t useful = int64_t(image.height) * image.width / kScoredPixelsPerThread;
  run_jobs(grid.rows(), int(std::min<int64_t>(threads, useful)), [&](int row) {
    for (int column = 0; column < grid.columns(); ++column) {
      scores[row * grid.columns() + column] =
          kernels_.score_patch(image, row * patch, column * patch, patch, op);
    }
  });
}

bool Engine::uses_integers(int branch) const {
  const auto& layers = programs_.at(branch - 1).layers;
  return std::any_of(layers.begin(), layers.end(), [](auto& layer) { return layer.uses_integers; });
}

// The longest start first, so that the threads end together.
std::vector<Region> Engine::regions_by_work(PatchGrid grid, const uint8_t* branches) const {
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

void Engine::upscale(const ImageView& source, const ImageView& target, int patch,
                     const uint8_t* branches, int threads, uint8_t* wild) const {
  const std::vector<Region> regions =
      regions_by_work({source.height, source.width, patch}, branches);
  // A thread needs a band of rows to itself, and several to be worth waking.
  size_t useful = 0;
  for (const Region& region : regions) {
    useful += region.branch
                  ? divide_up(std::min(region.bottom(), source.height) - region.top, 2 * kTile)
                  : 1;
  }
  run_regions(programs_, kernels_, regions, {source, target, wild},
              int(std::min<size_t>(threads, useful)));
}

WorkCount Engine::count_work(PatchGrid grid, const uint8_t* branches, int threads) const {
  const ImageView shape{nullptr, SampleType::kUint8, grid.height, grid.width, 3, 0, 0, 0};
  return cpu::count_work(programs_, regions_by_work(grid, branches), shape, threads);
}

double Engine::peak_gflops(int threads) const {
  constexpr int kRounds = 4'000'000;
  std::vector<double> done(threads);
  const auto start = std::chrono::steady_clock::now();
  run_jobs(threads, threads, [&](int index) { done[index] = kernels_.saturate(kRounds); });
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  return 2 * done[0] * threads / seconds.count() / 1e9;
}

std::pair<float, float> Engine::value_range(const ImageView& image) const {
  float range[2];
  kernels_.find_range(image, range);
  return {range[0], range[1]};
}

}  // namespace armcuda::cpu
