#include <algorithm>
#include <stdexcept>

#include "cuda/layers.h"

namespace armcuda::cuda {
namespace {

constexpr int kSmallestWindow = 32, kLargestWindow = 1024;

// A tile's rows of input, at the largest zoom, fit the bits that the layer kernel has for an index.
constexpr int kLargestZoom = 4 * kMaxScale;
static_assert((kLargestWindow + 2 * (kMaxReach + kMaxRadius)) * kLargestZoom *
                  (kTileSide + 2 * kMaxRadius) <
              1 << (31 - kDistanceBits));

// Gives each value the lowest units that are free from its making to its last use.
std::vector<int> place_values(const Program& program, int& total) {
  const int layers = int(program.instructions.size());
  std::vector<int> last_use(layers + 1, layers), sizes{plane_count(program, 0)};
  for (int index = 0; index < layers; ++index) {
    const Instruction& layer = program.instructions[index];
    for (const int source : layer.sources) last_use[source] = index;
    for (const int operand : layer.pointwise_operands()) last_use[operand] = index;
    const int zoom = layer.zoom * (index + 1 < layers ? layer.upscale : 1);
    sizes.push_back(plane_count(program, index + 1) * zoom * zoom);
  }
  std::vector<int> firsts{0};
  total = sizes[0];
  for (int value = 1; value <= layers; ++value) {
    std::vector<std::pair<int, int>> taken;
    for (int earlier = 0; earlier < value; ++earlier) {
      if (last_use[earlier] >= value - 1) taken.emplace_back(firsts[earlier], sizes[earlier]);
    }
    std::sort(taken.begin(), taken.end());
    int first = 0;
    for (const auto& [start, size] : taken) {
      if (first + sizes[value] <= start) break;
      first = start + size;
    }
    firsts.push_back(first);
    total = most(total, first + sizes[value]);
  }
  return firsts;
}

int reach_of(const Instruction& layer) { return divide_up(layer.halo, layer.zoom); }

// Wide slices share their loads of input; narrow ones pad less, and span fewer groups.
float slicing_cost(const FilterPacker& packer, int tiles) {
  size_t planes = 0;
  for (int slice = 0; slice < packer.slices(tiles); ++slice) {
    planes = most(planes, packer.planes_of(slice, tiles).size());
  }
  return packer.slices(tiles) * planes * (tiles + kInputCost);
}

PlaneSource source_of(const Program& program, const InputPlane& plane, int unit) {
  if (plane.value == 0) return {unit, kOutsideImage, kFarAway};
  const Instruction& maker = program.instructions[plane.value - 1];
  return {unit, Distance(maker.border == Border::kZeros ? kOnBranch : kOutsideImage),
          Distance(kOnBranch + reach_of(maker))};
}

void pack_pass(const Program& program, const FilterPacker& packer, const std::vector<int>& firsts,
               LayerPass& pass, Constants& constants) {
  const int tiles = cheapest_tiles([&](int count) { return slicing_cost(packer, count); });
  std::vector<std::vector<int>> slice_planes;
  for (int slice = 0; slice < packer.slices(tiles); ++slice) {
    slice_planes.push_back(packer.planes_of(slice, tiles));
    pass.planes = most(pass.planes, int(slice_planes.back().size()));
  }
  constexpr PlaneSource kZeros{0, kFarAway, kOutsideImage};  // no distance is between these
  std::vector<PlaneSource> sources;
  for (const std::vector<int>& planes : slice_planes) {
    for (const int index : planes) {
      const InputPlane& plane = packer.planes()[index];
      const int unit = firsts[plane.value] + plane.index * pass.zoom * pass.zoom;
      sources.push_back(source_of(program, plane, unit));
    }
    sources.insert(sources.end(), pass.planes - planes.size(), kZeros);
  }
  pass.sources = constants.append(sources);

  const int side = pass.input_side(), fitting = kMaxStageChunks / (side * side);
  pass.stage_planes = least(pass.planes, most(fitting / 2 * 2, 1));  // pairs make whole steps
  std::vector<Tap> taps;
  for (int first = 0; first < pass.planes; first += pass.stage_planes) {
    packer.append_taps(taps, first, least(first + pass.stage_planes, pass.planes), side,
                       side * side);
    if (first == 0) pass.stage_steps = int(taps.size()) / 2;
  }
  pass.filter = packer.pack(taps, slice_planes, tiles, constants);
}

// The side of the fewest equal parts of `size` that are at most `limit` long.
int even_part(int size, int limit) {
  return least(round_up(divide_up(size, divide_up(size, limit)), kTileSide), size);
}

// The grid in the pixels of value 0. Where all are of one branch, one patch covers them.
BranchGrid folded(const BranchGrid& grid, int fold) {
  const int height = divide_up(grid.height, fold), width = divide_up(grid.width, fold);
  const int patch = grid.branches ? grid.patch / fold : most(height, width);
  return {grid.branches, grid.uniform, patch, height, width};
}

}  // namespace

LayeredPlan::LayeredPlan(const Program& program, const DeviceLimits& limits, Constants& constants)
    : input_(input_encoding(program)),
      skip_(skip_of(program)),
      result_order_(result_order(program)),
      input_planes_(plane_count(program, 0)),
      scratch_limit_(limits.scratch_bytes) {
  const std::vector<int> firsts = place_values(program, units_);
  const int layers = int(program.instructions.size());
  for (int index = 0; index < layers; ++index) {
    const Instruction& layer = program.instructions[index];
    const FilterPacker packer(program, index, input_.form);
    LayerPass pass{};
    pass.kernel = layer.kernel, pass.zoom = layer.zoom, pass.reach = reach_of(layer);
    if (layer.radius() > kMaxRadius || pass.reach > kMaxReach) {
      throw std::invalid_argument(
          "the CUDA engine takes kernels up to 9x9, and contexts up to 256");
    }
    pass.upscale = index + 1 < layers ? layer.upscale : 1;
    pass.tile_count = packer.tile_count();
    pass.result = firsts[index + 1], pass.border = layer.border;
    pass.gate = layer.gate == kNoGate ? kNoGate : firsts[layer.gate];
    pass.gate_adds_sum = layer.gate_adds_sum;
    for (const Addend& addend : layer.addends) {
      pass.addends[pass.addend_count++] = {firsts[addend.value], addend.weight};
    }
    pack_pass(program, packer, firsts, pass, constants);
    passes_.push_back(pass);
    reach_ = most(reach_, pass.reach);
  }
}

// For a window of this size, wherever it lies.
int64_t LayeredPlan::workspace_bytes(const Rect& window, const Rect& image) const {
  const Rect with_context = window.grown(margin()), with_rim = image.grown(kMaxRadius);
  const int64_t pixels = least(with_context.height(), with_rim.height()) *
                         least(with_context.width(), with_rim.width());
  return pixels * (units_ * sizeof(Chunk) + sizeof(Distance));
}

Rect LayeredPlan::first_window(const Rect& image) const {
  for (int side = kLargestWindow;; side -= kTileSide) {
    const Rect window{0, 0, even_part(image.height(), side), even_part(image.width(), side)};
    if (workspace_bytes(window, image) <= scratch_limit_ || side <= kSmallestWindow) return window;
  }
}

int64_t LayeredPlan::scratch_bytes(const BranchGrid& grid) const {
  const Rect image = folded(grid, input_.fold).bounds();
  return workspace_bytes(first_window(image), image);
}

void LayeredPlan::run_layers(const Workspace& workspace, const BranchGrid& grid,
                             const LaunchContext& context) const {
  const Rect image = grid.bounds();
  for (const LayerPass& pass : passes_) {
    const Rect reached = workspace.window.grown(pass.reach).zoomed(pass.zoom);
    Rect area = reached.within(image.zoomed(pass.zoom));
    if (grid.branches) {
      // A patch's context takes the fewest tiles if one starts where it does.
      area.top -= (area.top - reached.top) % kTileSide;
      area.left -= (area.left - reached.left) % kTileSide;
    }
    run_layer(pass, workspace, area, context);
    if (pass.border != Border::kZeros) fill_border(pass, workspace, image, context.stream);
  }
}

void LayeredPlan::run(const Images& images, const BranchGrid& image_grid, int branch, char* scratch,
                      const LaunchContext& context) const {
  const BranchGrid grid = folded(image_grid, input_.fold);
  const Rect image = grid.bounds(), first = first_window(image);
  for (int top = 0; top < grid.height; top += first.height()) {
    for (int left = 0; left < grid.width; left += first.width()) {
      const Rect window = Rect{top, left, top + first.height(), left + first.width()}.within(image);
      Workspace workspace{window, window.grown(margin()).within(image.grown(kMaxRadius)),
                          reinterpret_cast<Chunk*>(scratch), nullptr};
      workspace.distances = reinterpret_cast<Distance*>(workspace.unit(units_));
      open_workspace(images.source, input_, input_planes_, grid, branch, reach_, workspace,
                     context.stream);
      run_layers(workspace, grid, context);
      const LayerPass& last = passes_.back();
      const StoredResult result{workspace.unit(last.result), workspace.bounds.zoomed(last.zoom),
                                result_order_};
      finish_patches(images, skip_, result, image_grid, branch,
                     window.zoomed(input_.fold).within(image_grid.bounds()), context.stream);
    }
  }
}

}  // namespace armcuda::cuda
