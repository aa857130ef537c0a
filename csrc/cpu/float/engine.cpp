#include "cpu/float/engine.h"

#include "cpu/float/layer_packing.h"
#include "cpu/float/pipeline.h"

namespace armcuda::cpu {
namespace {

// Each block computes a halo along its sides, but a wider one would push its rows out of the cache.
constexpr int kBlockWidth = kMaxRun, kBlockHeight = 288;
// Height costs no memory, so a deep network's blocks are taller: this many times its halo.
constexpr int kHeightPerHalo = 24;
constexpr int kLeastSplitHeightPerHalo = 8;
// Packing fewer weights takes less time than waking a thread for them.
constexpr size_t kPackedWeightsPerThread = 1 << 14;

// The programs, which are needed only until they are packed.
struct Unpacked {
  std::vector<ProgramWithPoints> programs;
  std::vector<std::pair<int, int>> layers;  // the index of a program, and of its instruction
  std::atomic<size_t> packed = 0;
};

int widest_value(const Program& program) {
  int widest = 0;
  for (size_t value = 0; value < program.instructions.size(); ++value)
    widest = std::max(widest, program.channels(int(value)));
  return widest;
}

}  // namespace

std::unique_ptr<Work> FloatEngine::pack(std::vector<Program> programs, bool integers) {
  const auto given = std::make_shared<Unpacked>();
  size_t weights = 0;
  scale_ = programs[0].scale;
  programs_.reserve(programs.size());
  for (Program& lowered : programs) {
    const Program& program =
        given->programs.emplace_back(share_points(std::move(lowered), integers));
    for (size_t index = 0; index < program.instructions.size(); ++index) {
      given->layers.emplace_back(int(programs_.size()), int(index));
      weights += program.instructions[index].weights.size();
    }
    programs_.emplace_back(program, kernels_for_width(kernels_, widest_value(program)));
  }
  const int count = int(given->layers.size()), useful = int(weights / kPackedWeightsPerThread);
  return for_each_index(count, useful, [this, given, integers](int index) {
    const auto [branch, layer] = given->layers[index];
    programs_[branch].layers[layer + 1] =
        pack_layer(given->programs[branch], layer, programs_[branch].kernels, integers);
    if (++given->packed < given->layers.size()) return;
    for (size_t each = 0; each < programs_.size(); ++each)
      programs_[each].link_layers(given->programs[each]);
  });
}

bool FloatEngine::uses_integers(int branch) const {
  const auto& layers = programs_.at(branch - 1).layers;
  return std::any_of(layers.begin(), layers.end(), [](auto& layer) { return layer.uses_integers; });
}

std::unique_ptr<Work> FloatEngine::upscale(const ImageView& source, const ImageView& target,
                                           int patch, const uint8_t* branches,
                                           uint8_t* unstable) const {
  const PatchGrid grid{source.height, source.width, patch};
  const int halo = programs_.back().margin * programs_.back().fold;
  // Blocks do not depend on the number of threads, so that no result does.
  int height =
      std::max(kBlockHeight, std::min(kHeightPerHalo * halo, programs_.back().tallest_region));
  // Two threads are faster with a block each, unless the halo between the two costs too much.
  if (grid.width <= kBlockWidth && grid.height >= kLeastSplitHeightPerHalo * halo) {
    height = std::min(height, divide_up(grid.rows(), 2) * patch);
  }
  return run_regions(programs_, kernels_,
                     split_into_regions(grid, branches, branch_count(), kBlockWidth, height),
                     {source, target, unstable});
}

}  // namespace armcuda::cpu
