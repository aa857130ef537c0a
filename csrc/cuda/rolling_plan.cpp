#include <algorithm>
#include <numeric>

#include "cuda/rolling.h"

namespace armcuda::cuda {
namespace {

constexpr int kReservedSharedBytes = 1024;  // by the driver, for each block

struct Shape {
  int strip, band;
};

// Best first: a wide strip spends less on context, and a tall band less on barriers.
constexpr Shape kShapes[] = {
    {64, kMaxBandRows}, {64, 8}, {kNarrowestStrip, kMaxBandRows}, {kNarrowestStrip, 8}};

bool is_chain(const Program& program) {
  const int layers = int(program.instructions.size());
  for (int index = 0; index < layers; ++index) {
    const Instruction& layer = program.instructions[index];
    if (layer.sources != std::vector<int>{index} || !layer.pointwise_operands().empty() ||
        layer.zoom > 1 || layer.border != Border::kZeros) {
      return false;
    }
  }
  return layers < kMaxLaunchValues && program.fold == 1 && program.scale <= kMaxUnrolledScale;
}

// Gives each value its buffer and its store, and returns the chunks that they all take. Values
// take turns at the two ends of one space, which need only hold a layer's input and its output.
int place_values(std::vector<RollingValue>& values) {
  const auto size = [&](size_t index) { return values[index].planes * values[index].plane_size; };
  int space = 0;
  for (size_t index = 1; index < values.size(); ++index) {
    space = most(space, size(index - 1) + size(index));
  }
  constexpr int kStart = divide_up(sizeof(Band), sizeof(Chunk));
  int chunks = kStart + space;
  for (size_t index = 0; index < values.size(); ++index) {
    RollingValue& value = values[index];
    value.buffer = kStart + (index % 2 ? space - size(index) : 0);
    value.store = chunks;
    // The image is read afresh for each band, so it keeps nothing.
    if (index > 0) chunks += value.planes * value.overlap * value.pitch;
  }
  return chunks;
}

RollingPlan lay_out(const Program& program, Shape shape) {
  const int layers = int(program.instructions.size());
  RollingPlan plan{{}, std::vector<RollingValue>(layers + 1), 0};
  RollingChain& chain = plan.chain;
  chain.strip = shape.strip, chain.band = shape.band, chain.layers = layers;
  chain.skip = skip_of(program);
  for (int index = layers, halo = 0; layers > 0 && index >= 0; --index) {
    RollingValue& value = plan.values[index];
    const int radius = index < layers ? program.instructions[index].radius() : 0;
    chain.context = halo;
    value.halo = halo += radius;
    value.overlap = 2 * radius;
    value.planes = plane_count(program, index);
    value.pitch = shape.strip + 2 * halo;
    value.plane_size = (shape.band + value.overlap) * value.pitch;
  }
  chain.cached = place_values(plan.values);
  const int cached_rows = chain.skip.interpolates() ? shape.band + 2 * kInterpolationRadius : 0;
  plan.shared_bytes = (chain.cached + cached_rows * chain.cached_pitch()) * int(sizeof(Chunk));
  return plan;
}

std::optional<RollingPlan> best_layout(const Program& program, int shared_limit) {
  if (!is_chain(program)) return std::nullopt;
  for (const Shape shape : kShapes) {
    RollingPlan plan = lay_out(program, shape);
    if (plan.shared_bytes <= shared_limit) return plan;
  }
  return std::nullopt;
}

// A warp takes one slice at 16 positions. Where a band has fewer such parts than the block has
// warps, narrower slices keep them all at work.
float slicing_cost(const LayerPacker& packer, int tiles, int positions, int warps) {
  const int parts = divide_up(positions, kWarpPositions) * packer.slices(tiles);
  return divide_up(parts, warps) * (tiles + kInputCost);
}

void pack_layers(const Program& program, int warps, RollingPlan& plan, Constants& constants) {
  for (int index = 0; index < plan.chain.layers; ++index) {
    const LayerPacker packer(program, index, plan.chain.input.form);
    const RollingValue& input = plan.values[index];
    RollingValue& output = plan.values[index + 1];
    const int positions = plan.chain.band / kStackRows * output.pitch;
    const int tiles =
        cheapest_tiles([&](int count) { return slicing_cost(packer, count, positions, warps); });
    std::vector<Tap> taps;
    packer.append_taps(taps, 0, input.planes, input.pitch, input.plane_size);
    std::vector<int> all_planes(input.planes);
    std::iota(all_planes.begin(), all_planes.end(), 0);
    output.packed =
        packer.pack(taps, std::vector(packer.slices(tiles), all_planes), tiles, constants);
  }
}

// In the time that a warp takes to multiply a chunk by a tile, from counts of instructions.
int pixel_cost(const RollingPlan& plan) {
  constexpr int kActivationCost = 3, kSubPixelCost = 4, kLoadingCost = 10, kBarrierCost = 8;
  float cost = kLoadingCost + kSubPixelCost * plan.chain.skip.scale * plan.chain.skip.scale;
  for (int layer = 1; layer <= plan.chain.layers; ++layer) {
    const PackedLayer& packed = plan.values[layer].packed;
    cost += kBarrierCost +
            packed.slices * (packed.steps * packed.step_rows * (packed.tiles + kInputCost) +
                             kActivationCost * packed.tiles);
  }
  return int(cost);
}

}  // namespace

// With two blocks on a processor, one multiplies while the other waits at a barrier or stores. That
// is the choice unless a branch would then no longer fit.
RollingBlocks plan_blocks(const std::vector<Program>& programs, const DeviceLimits& limits) {
  const int whole = limits.block_shared_bytes;
  const int half = least(limits.processor_shared_bytes / 2 - kReservedSharedBytes, whole);
  const bool needs_whole = std::any_of(programs.begin(), programs.end(), [&](const Program& each) {
    return best_layout(each, whole) && !best_layout(each, half);
  });
  if (needs_whole) return {limits.processors, kRollingWarps, whole};
  return {2 * limits.processors, kRollingWarps / 2, half};
}

std::optional<RollingPlan> plan_rolling(const Program& program, const RollingBlocks& blocks,
                                        Constants& constants) {
  std::optional<RollingPlan> plan = best_layout(program, blocks.shared_limit);
  if (!plan) return std::nullopt;
  if (plan->chain.layers > 0) {
    plan->chain.input = input_encoding(program);
    plan->chain.colours = result_order(program).colours;
    pack_layers(program, blocks.warps, *plan, constants);
  }
  plan->chain.pixel_cost = pixel_cost(*plan);
  return plan;
}

bool RollingLaunch::add(const RollingPlan& plan, const RegionList& list) {
  const int added = int(plan.values.size());
  if (branch_count == kMaxLaunchBranches || value_count + added > kMaxLaunchValues) return false;
  branches[branch_count++] = {plan.chain, value_count, list};
  std::copy(plan.values.begin(), plan.values.end(), values + value_count);
  value_count += added;
  shared_bytes = most(shared_bytes, plan.shared_bytes);
  return true;
}

}  // namespace armcuda::cuda
