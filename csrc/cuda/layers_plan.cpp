#include <algorithm>
#include <stdexcept>

#include "cuda/layers.h"

namespace armcuda::cuda {
namespace {

constexpr int kSmallestWindow = 32, kLargestWindow = 1024;
// The tail's windows are still large enough to fill a device. Its halo adds little to them.
constexpr int kLargestTailWindow = 256, kWidestTailHalo = 8;
constexpr int kUnused = -1;

// A tile's rows of input, at the largest zoom, fit the bits that the layer kernel has for an index.
constexpr int kLargestZoom = 4 * kMaxScale;
static_assert((kLargestWindow + 2 * (kMaxHalo + kMaxRadius)) * kLargestZoom *
                  (kTileSide + 2 * kMaxRadius) <
              1 << (31 - kDistanceBits));

// Gives each value that layers `begin` to `end` use the lowest units that are free from its making
// to its last use. Value 0 always comes first.
std::vector<int> place_values(const Program& program, int begin, int end, int& total) {
  const int layers = int(program.instructions.size());
  std::vector<int> last_use(layers + 1, layers), sizes{plane_count(program, 0)};
  for (int index = 0; index < layers; ++index) {
    const Instruction& layer = program.instructions[index];
    for (const int source : layer.sources) last_use[source] = index;
    for (const int operand : layer.pointwise_operands()) last_use[operand] = index;
    const int zoom = layer.zoom * (index + 1 < layers ? layer.upscale : 1);
    sizes.push_back(plane_count(program, index + 1) * zoom * zoom);
  }
  std::vector<int> firsts(end + 1, kUnused);
  firsts[0] = 0, total = sizes[0];
  for (int value = 1; value <= end; ++value) {
    if (last_use[value] < begin) continue;
    std::vector<std::pair<int, int>> taken;
    for (int earlier = 0; earlier < value; ++earlier) {
      if (last_use[earlier] >= most(value - 1, begin)) {
        taken.emplace_back(firsts[earlier], sizes[earlier]);
      }
    }
    std::sort(taken.begin(), taken.end());
    int first = 0;
    for (const auto& [start, size] : taken) {
      if (first + sizes[value] <= start) break;
      first = start + size;
    }
    firsts[value] = first;
    total = most(total, first + sizes[value]);
  }
  return firsts;
}

int halo_of(const Instruction& layer) { return divide_up(layer.halo, layer.zoom); }

int widest_halo(const Program& program, int begin) {
  int widest = 0;
  for (size_t index = begin; index < program.instructions.size(); ++index) {
    widest = most(widest, halo_of(program.instructions[index]));
  }
  return widest;
}

// The first layer of each section, and then the number of layers.
std::vector<int> section_boundaries(const Program& program) {
  const int layers = int(program.instructions.size());
  int tail = 0;
  while (tail + 1 < layers && program.instructions[tail].upscale == 1) ++tail;
  if (tail == 0 || tail + 1 == layers || widest_halo(program, tail) > kWidestTailHalo) {
    return {0, layers};
  }
  return {0, tail, layers};
}

// Wide slices share their loads of input; narrow ones pad less, and span fewer groups.
float slicing_cost(const LayerPacker& packer, int tiles) {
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
          Distance(kOnBranch + halo_of(maker))};
}

void pack_pass(const Program& program, const LayerPacker& packer, const std::vector<int>& firsts,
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
  pass.packed = packer.pack(taps, slice_planes, tiles, constants);
}

LayerPass plan_pass(const Program& program, int index, InputForm input_form,
                    const std::vector<int>& firsts, Constants& constants) {
  const Instruction& layer = program.instructions[index];
  const LayerPacker packer(program, index, input_form);
  LayerPass pass{};
  pass.kernel = layer.kernel, pass.zoom = layer.zoom, pass.halo = halo_of(layer);
  if (layer.radius() > kMaxRadius || pass.halo > kMaxHalo) {
    throw std::invalid_argument("the CUDA engine takes kernels up to 9x9, and contexts up to 256");
  }
  pass.upscale = index + 1 < int(program.instructions.size()) ? layer.upscale : 1;
  pass.tile_count = packer.tile_count();
  pass.result = firsts[index + 1], pass.border = layer.border;
  pass.gate = layer.gate == kNoGate ? kNoGate : firsts[layer.gate];
  pass.gate_adds_sum = layer.gate_adds_sum;
  for (const Addend& addend : layer.addends) {
    pass.addends[pass.addend_count++] = {firsts[addend.value], addend.weight};
  }
  pack_pass(program, packer, firsts, pass, constants);
  return pass;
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

// For a window of this size, wherever it lies.
int64_t workspace_bytes(const Section& section, const Rect& size, const Rect& image) {
  const Rect with_halo = size.grown(section.margin()), padded = image.grown(kMaxRadius);
  const int64_t pixels =
      least(with_halo.height(), padded.height()) * least(with_halo.width(), padded.width());
  return pixels * (section.units * sizeof(Chunk) + sizeof(Distance));
}

// The largest even division of `area` whose workspace fits, with sides within the two bounds.
Rect window_size(const Section& section, const Rect& area, const Rect& image, int smallest,
                 int largest, int64_t limit) {
  for (int side = largest;; side -= kTileSide) {
    const Rect size{0, 0, even_part(area.height(), side), even_part(area.width(), side)};
    if (workspace_bytes(section, size, image) <= limit || side <= smallest) return size;
  }
}

std::vector<Rect> windows_of(const Rect& area, const Rect& size) {
  std::vector<Rect> windows;
  for (int top = area.top; top < area.bottom; top += size.height()) {
    for (int left = area.left; left < area.right; left += size.width()) {
      windows.push_back(Rect{top, left, top + size.height(), left + size.width()}.within(area));
    }
  }
  return windows;
}

void run_layers(const Section& section, const Workspace& workspace, const BranchGrid& grid,
                const LaunchContext& context) {
  const Rect image = grid.bounds();
  for (const LayerPass& pass : section.passes) {
    const Rect with_halo = workspace.window.grown(pass.halo).zoomed(pass.zoom);
    Rect area = with_halo.within(image.zoomed(pass.zoom));
    if (grid.branches) {
      // A patch's halo takes the fewest tiles if one starts where it does.
      area.top -= (area.top - with_halo.top) % kTileSide;
      area.left -= (area.left - with_halo.left) % kTileSide;
    }
    run_layer(pass, workspace, area, context);
    if (pass.border != Border::kZeros) fill_border(pass, workspace, image, context.stream);
  }
}

}  // namespace

LayeredPlan::LayeredPlan(const Program& program, Constants& constants)
    : input_(input_encoding(program)),
      skip_(skip_of(program)),
      result_order_(result_order(program)),
      input_planes_(plane_count(program, 0)) {
  const std::vector<int> boundaries = section_boundaries(program);
  std::vector<int> firsts_before;
  for (size_t index = 0; index + 1 < boundaries.size(); ++index) {
    const int begin = boundaries[index], end = boundaries[index + 1];
    Section& section = sections_.emplace_back();
    section.halo = widest_halo(program, begin);
    const std::vector<int> firsts = place_values(program, begin, end, section.units);
    for (int value = 1; value <= begin; ++value) {
      if (firsts[value] == kUnused) continue;
      section.handovers.push_back(
          {firsts_before[value], firsts[value], plane_count(program, value)});
    }
    for (int layer = begin; layer < end; ++layer) {
      section.passes.push_back(plan_pass(program, layer, input_.form, firsts, constants));
    }
    firsts_before = firsts;
  }
}

std::vector<Rect> LayeredPlan::window_sizes(const BranchGrid& grid, int64_t limit) const {
  const Rect image = folded(grid, input_.fold).bounds();
  const bool has_tail = sections_.size() > 1;
  const Rect body = window_size(sections_[0], image, image, kSmallestWindow, kLargestWindow,
                                has_tail ? limit / 4 * 3 : limit);
  if (!has_tail) return {body};
  const int64_t left = limit - whole_cache_lines(workspace_bytes(sections_[0], body, image));
  return {body, window_size(sections_[1], body, image, kTileSide, kLargestTailWindow, left)};
}

int64_t LayeredPlan::scratch_bytes(const BranchGrid& grid, int64_t limit) const {
  const Rect image = folded(grid, input_.fold).bounds();
  const std::vector<Rect> sizes = window_sizes(grid, limit);
  int64_t bytes = 0;
  for (size_t index = 0; index < sizes.size(); ++index) {
    bytes = whole_cache_lines(bytes) + workspace_bytes(sections_[index], sizes[index], image);
  }
  return bytes;
}

void LayeredPlan::run(const Images& images, const BranchGrid& image_grid, int branch,
                      const Scratch& scratch, const LaunchContext& context) const {
  const BranchGrid grid = folded(image_grid, input_.fold);
  const Rect image = grid.bounds();
  const std::vector<Rect> sizes = window_sizes(image_grid, scratch.limit);
  const auto run_section = [&](const Section& section, const Rect& window, char* memory,
                               const Workspace& before) {
    Workspace workspace{window, window.grown(section.margin()).within(image.grown(kMaxRadius)),
                        reinterpret_cast<Chunk*>(memory), nullptr};
    workspace.distances = reinterpret_cast<Distance*>(workspace.unit(section.units));
    // The tail reads the body's values up to a kernel's radius beyond its own halo.
    const int exact = section.handovers.empty() ? section.halo : section.margin();
    open_workspace(images.source, input_, input_planes_, grid, branch, exact, workspace,
                   context.stream);
    for (const Handover& each : section.handovers)
      copy_planes(each, before, workspace, context.stream);
    run_layers(section, workspace, grid, context);
    if (&section == &sections_.back()) {
      const LayerPass& last = section.passes.back();
      const StoredResult result{workspace.unit(last.result), workspace.bounds.zoomed(last.zoom),
                                result_order_};
      finish_patches(images, skip_, result, image_grid, branch,
                     window.zoomed(input_.fold).within(image_grid.bounds()), context.stream);
    }
    return workspace;
  };
  const int64_t tail_offset = whole_cache_lines(workspace_bytes(sections_[0], sizes[0], image));
  for (const Rect& window : windows_of(image, sizes[0])) {
    const Workspace body = run_section(sections_[0], window, scratch.memory, {});
    if (sections_.size() == 1) continue;
    for (const Rect& part : windows_of(window, sizes[1])) {
      run_section(sections_[1], part, scratch.memory + tail_offset, body);
    }
  }
}

}  // namespace armcuda::cuda
