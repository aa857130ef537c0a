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
    if (layer.sources != std::vector<int>{index} || !layer.addends.empty() || layer.zoom > 1) {
      return false;
    }
  }
  return layers <= kMaxRollingLayers;
}

RollingPlan lay_out(const Program& program, Shape shape) {
  RollingPlan plan{};
  plan.strip = shape.strip, plan.band = shape.band;
  plan.layers = int(program.instructions.size());
  plan.exit = make_exit(program.scale, program.skip);
  int buffer_sizes[2] = {0, 0};
  for (int index = plan.layers, reach = 0; index >= 0; --index) {
    RollingValue& value = plan.values[index];
    const int radius = index < plan.layers ? program.instructions[index].radius() : 0;
    value.reach = reach += radius;
    value.kept = 2 * radius;
    value.planes = plane_count(program, index);
    value.pitch = shape.strip + 2 * reach;
    value.plane_size = (shape.band + value.kept) * value.pitch;
    buffer_sizes[index % 2] = most(buffer_sizes[index % 2], value.planes * value.plane_size);
  }
  int chunks = buffer_sizes[0] + buffer_sizes[1];
  for (int index = 1; index <= plan.layers; ++index) {
    RollingValue& value = plan.values[index];
    value.buffer = index % 2 * buffer_sizes[0];
    value.store = chunks;
    chunks += value.planes * value.kept * value.pitch;
  }
  plan.colours = chunks;
  if (plan.exit.interpolates) {
    chunks += (shape.band + 2 * kInterpolationRadius) * plan.colour_pitch();
  }
  plan.shared_bytes = chunks * int(sizeof(Chunk));
  return plan;
}

void pack_filters(const Program& program, RollingPlan& plan, Constants& constants) {
  plan.entry = make_entry(program);
  for (int index = 0; index < plan.layers; ++index) {
    const FilterPacker packer(program, index, plan.entry, plan.exit);
    const RollingValue& input = plan.values[index];
    std::vector<Tap> taps;
    packer.append_taps(taps, 0, input.planes, input.pitch, input.plane_size);
    std::vector<int> all_planes(input.planes);
    std::iota(all_planes.begin(), all_planes.end(), 0);
    plan.filters[index] = packer.pack(taps, std::vector(packer.slices(), all_planes), constants);
  }
}

}  // namespace

std::optional<RollingPlan> plan_rolling(const Program& program, const DeviceLimits& limits,
                                        Constants& constants) {
  if (!is_chain(program)) return std::nullopt;
  // With two blocks on a processor, one multiplies while the other waits at a barrier or stores.
  for (const int residents : {2, 1}) {
    const int share = limits.processor_shared_bytes / residents - kReservedSharedBytes;
    const int room = residents == 1 ? limits.block_shared_bytes : share;
    for (const Shape shape : kShapes) {
      RollingPlan plan = lay_out(program, shape);
      if (plan.shared_bytes > least(room, limits.block_shared_bytes)) continue;
      plan.blocks = limits.processors * residents;
      plan.threads = kRollingWarps / residents * kWarpSize;
      pack_filters(program, plan, constants);
      return plan;
    }
  }
  return std::nullopt;
}

}  // namespace armcuda::cuda
