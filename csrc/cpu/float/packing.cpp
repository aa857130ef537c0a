#include "cpu/float/packing.h"

#include <algorithm>
#include <climits>

namespace armcuda::cpu {
namespace {

// Every wave reads all the weights. If they exceed the cache, taller waves read them less often.
constexpr double kCachedWeightBytes = 12 << 20;
constexpr int kTallWaveRows = 32;

double weight_bytes(const std::vector<PackedLayer>& layers, int lanes) {
  double vectors = 0;
  for (const PackedLayer& layer : layers) {
    const int side = layer.granule > 1 ? kTile + layer.kernel.side - 1 : 1;
    for (const Panel& panel : layer.panels)
      vectors += double(side * side) * panel.depth * panel.vectors();
  }
  return vectors * lanes * sizeof(float);
}

}  // namespace

PackedProgram::PackedProgram(const Program& program, const Kernels& kernels)
    : kernels(kernels),
      fold(program.fold),
      mean{program.mean[0], program.mean[1], program.mean[2]},
      skip(program.skip),
      skip_weight(program.skip_weight),
      layers(program.instructions.size() + 1) {}

void PackedProgram::link_layers(const Program& program) {
  for (const Instruction& instruction : program.instructions)
    has_gates |= instruction.gate != kNoGate;
  if (weight_bytes(layers, kernels.lanes) > kCachedWeightBytes) wave_rows = kTallWaveRows;
  std::vector<int> lead_of_value(layers.size()), last_row_read(layers.size(), INT_MAX);
  double kept_vectors = 0, wave_vectors = 0;  // in one column of value 0
  for (int index = int(layers.size()) - 1; index >= 0; --index) {
    PackedLayer& layer = layers[index];
    layer.blocks = divide_up(program.channels(index), kernels.lanes);
    layer.pixel_floats = layer.makes_points ? tile_floats(kernels.lanes) / kTile : kernels.lanes;
    if (layer.makes_points) layer.blocks = divide_up(layer.blocks, 2);
    layer.kernel.runs_leftwards = index % 2;
    layer.border = program.border_of(index);
    layer.lead = divide_up(lead_of_value[index], layer.upscale);
    if (layer.is_aligned()) layer.lead = round_up(layer.lead, kTile);
    if (index == 0) layer.halo = layer.read_halo;
    const int overshoot = std::max(layer.band, layer.granule) - 1;
    const auto note_read = [&](int value, int radius) {
      lead_of_value[value] = std::max(lead_of_value[value], layer.lead + radius);
      last_row_read[value] = std::min(last_row_read[value], layer.lead - layer.radius());
      PackedLayer& read = layers[value];
      read.read_halo = std::max(read.read_halo, layer.halo + overshoot + radius);
      read.readers.push_back(index);
      margin = std::max(margin, divide_up(read.read_halo, layer.zoom));
    };
    for (const int source : layer.sources) note_read(source, layer.radius());
    for (const int operand : layer.pointwise_operands) note_read(operand, 0);

    const int zoom = layer.zoom * layer.upscale;
    const int kept_rows = layer.readers.empty() ? 0 : lead_of_value[index] - last_row_read[index];
    const double vectors =
        double(layer.blocks) * layer.pixel_floats / kernels.lanes / layer.rows_in_one();
    kept_vectors += (kept_rows + (layer.makes_points ? 0 : kTile)) * vectors * zoom;
    wave_vectors =
        std::max(wave_vectors, double(wave_rows) * (layer.blocks + layer.kernel.input_blocks));
    work_per_pixel += layer.work_per_pixel * layer.zoom * layer.zoom / (fold * fold);
    for (const Panel& panel : layer.panels) deepest_panel = std::max(deepest_panel, panel.depth);
    const size_t blocks = layer.kernel.input_blocks + kernels.widest_panel + kSpareBlocks;
    workspace_floats = std::max(workspace_floats, blocks * kBlockVectors * kernels.lanes);
  }
  row_bytes =
      (kept_vectors + wave_vectors) * (kMaxRun / fold + 2 * margin) * kernels.lanes * sizeof(float);
  // Points make layers run far ahead of each other. In a region that is lower than the first
  // layer's lead, only that share of the layers is under way at a time.
  if (row_bytes > kRowMemoryLimit &&
      std::any_of(layers.begin(), layers.end(), [](auto& layer) { return layer.makes_points; })) {
    tallest_region = (int(layers[0].lead * kRowMemoryLimit / row_bytes) - 2 * margin) * fold;
  }
}

}  // namespace armcuda::cpu
