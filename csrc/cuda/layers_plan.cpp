#include <algorithm>

#include "cuda/layers.h"

namespace armcuda::cuda {
namespace {

constexpr int kSmallestWindow = 32;

// Gives each value the lowest units that are free from its making to its last use.
std::vector<int> place_values(const Program& program, int& total) {
  const int layers = int(program.instructions.size());
  std::vector<int> last_use(layers + 1, layers), sizes{1};
  for (int index = 0; index < layers; ++index) {
    const Instruction& layer = program.instructions[index];
    for (const int source : layer.sources) last_use[source] = index;
    for (const int operand : layer.pointwise_operands()) last_use[operand] = index;
    const int zoom = layer.zoom * (index + 1 < layers ? layer.upscale : 1);
    sizes.push_back(plane_count(program, index + 1) * zoom * zoom);
  }
  std::vector<int> firsts{0};
  total = 1;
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

void pack_pass(const Program& program, const FilterPacker& packer, const std::vector<int>& firsts,
               LayerPass& pass, Constants& constants) {
  std::vector<std::vector<int>> slice_planes;
  for (int slice = 0; slice < packer.slices(); ++slice) {
    slice_planes.push_back(packer.planes_of(slice));
    pass.planes = most(pass.planes, int(slice_planes.back().size()));
  }
  std::vector<PlaneSource> sources;
  for (const std::vector<int>& planes : slice_planes) {
    for (int index = 0; index < pass.planes; ++index) {
      if (index >= int(planes.size())) {
        sources.push_back({0, -1});  // within no distance, so all zeros
        continue;
      }
      const InputPlane& plane = packer.planes()[planes[index]];
      sources.push_back(
          {firsts[plane.value] + plane.index * pass.zoom * pass.zoom,
           plane.value == 0 ? kOutsideImage : reach_of(program.instructions[plane.value - 1])});
    }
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
  pass.filter = packer.pack(taps, slice_planes, constants);
}

// The side of the fewest equal parts of `size` that are at most `limit` long.
int even_part(int size, int limit) {
  return least(round_up(divide_up(size, divide_up(size, limit)), kTileSide), size);
}

}  // namespace

LayeredPlan::LayeredPlan(const Program& program, const DeviceLimits& limits, Constants& constants)
    : entry_(make_entry(program)),
      exit_(make_exit(program.scale, program.skip)),
      last_upscale_(program.instructions.back().upscale),
      scratch_limit_(limits.scratch_bytes) {
  const std::vector<int> firsts = place_values(program, units_);
  const int layers = int(program.instructions.size());
  for (int index = 0; index < layers; ++index) {
    const Instruction& layer = program.instructions[index];
    const FilterPacker packer(program, index, entry_, exit_);
    LayerPass pass{};
    pass.kernel = layer.kernel, pass.zoom = layer.zoom, pass.reach = reach_of(layer);
    pass.residual = layer.addends.empty() ? -1 : firsts[layer.addends[0].value];
    pass.result = firsts[index + 1];
    pass.upscale = index + 1 < layers ? layer.upscale : 1;
    pass.tile_count = packer.tile_count();
    pack_pass(program, packer, firsts, pass, constants);
    passes_.push_back(pass);
    reach_ = most(reach_, pass.reach);
  }
}

int64_t LayeredPlan::largest_frame(const Rect& window, int height, int width) const {
  return int64_t(least(window.height() + 2 * margin(), height + 2 * kMaxRadius)) *
         least(window.width() + 2 * margin(), width + 2 * kMaxRadius);
}

Rect LayeredPlan::first_window(int height, int width) const {
  for (int side = (kMaxFrameSide - 2 * margin()) / kTileSide * kTileSide;; side -= kTileSide) {
    const Rect window{0, 0, even_part(height, side), even_part(width, side)};
    const bool fits = frame_bytes(largest_frame(window, height, width)) <= scratch_limit_;
    if (fits || side <= kSmallestWindow) return window;
  }
}

int64_t LayeredPlan::scratch_bytes(int height, int width) const {
  return frame_bytes(largest_frame(first_window(height, width), height, width));
}

void LayeredPlan::run(const Images& images, const BranchGrid& grid, int branch, char* scratch,
                      const Context& context) const {
  const Rect image = grid.bounds(), first = first_window(grid.height, grid.width);
  for (int top = 0; top < grid.height; top += first.height()) {
    for (int left = 0; left < grid.width; left += first.width()) {
      const Rect window = Rect{top, left, top + first.height(), left + first.width()}.within(image);
      Frame frame{window, window.grown(margin()).within(image.grown(kMaxRadius)),
                  reinterpret_cast<Chunk*>(scratch), nullptr};
      frame.distances = reinterpret_cast<uint8_t*>(frame.unit(units_));
      open_frame(images.source, entry_, grid, branch, reach_, frame, context.stream);
      for (const LayerPass& pass : passes_) {
        const Rect reached = window.grown(pass.reach).zoomed(pass.zoom);
        Rect area = reached.within(image.zoomed(pass.zoom));
        if (grid.branches) {
          // Tiles that start where a patch's context does cover it with the fewest.
          area.top -= (area.top - reached.top) % kTileSide;
          area.left -= (area.left - reached.left) % kTileSide;
        }
        run_layer(pass, frame, area, context);
      }
      const LayerPass& last = passes_.back();
      const StoredResult result{frame.unit(last.result), frame.bounds.zoomed(last.zoom),
                                last_upscale_};
      finish_patches(images, exit_, result, grid, branch, window, context.stream);
    }
  }
}

}  // namespace armcuda::cuda
