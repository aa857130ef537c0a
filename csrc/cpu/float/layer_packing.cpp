#include "cpu/float/layer_packing.h"

#include <algorithm>
#include <cmath>

#include "cpu/float/weight_rounding.h"

namespace armcuda::cpu {
namespace {

// Smaller weights change nothing, and their products would be denormal, which is slow.
constexpr float kNegligible = 1e-20f;

// With fewer inputs than this, a 3x3 layer's transforms cost more than they save.
constexpr int kFewestWinogradInputs = 4;

// With fewer outputs than this, finding the zero inputs costs more than it saves.
constexpr int kFewestSparseOutputs = 48;

// What int16 costs, in vector operations for one product's inputs: to measure and round each input
// block, to sum its lanes, and to turn each output block's sums into floats.
constexpr int kRoundingCost = 5, kMeasuringCost = 7, kConversionCost = 2;

constexpr double kTransformOperations = 10;  // for one vector of one pixel

enum class Method {
  kFromRgb,
  kToRgb,
  kDirect,
  kSparse,
  kWinograd,
  kIntegerWinograd,
  kIntegerPointwise,
  kFromPoints
};

// The matrix that takes a line of weights to the points of `simd/winograd.h`.
std::vector<std::vector<double>> weight_transform(int side) {
  constexpr double kPoints[] = {0, 1, -1, 2, -2, 0.5, -0.5};
  const int finite = kTile + side - 2;
  std::vector<std::vector<double>> matrix(finite + 1, std::vector<double>(side));
  for (int point = 0; point < finite; ++point) {
    double scale = 1;
    for (int other = 0; other < finite; ++other) {
      if (other != point) scale *= kPoints[point] - kPoints[other];
    }
    for (int tap = 0; tap < side; ++tap) matrix[point][tap] = std::pow(kPoints[point], tap) / scale;
  }
  matrix.back().back() = 1;
  return matrix;
}

class LayerPacker {
 public:
  LayerPacker(const ProgramWithPoints& program, const Instruction& instruction,
              const Kernels& kernels, bool integers)
      : instruction_(instruction),
        kernels_(kernels),
        lanes_(kernels.lanes),
        side_(instruction.kernel),
        area_(side_ * side_),
        is_last_(&instruction == &program.instructions.back()),
        phases_(is_last_ ? 1 : instruction.upscale * instruction.upscale),
        output_blocks_(divide_up(instruction.outputs / phases_, lanes_) * phases_) {
    bool follows_relu = false;
    for (const int source : instruction.sources) {
      const int channels = program.channels(source);
      for (int channel = 0; channel < round_up(channels, lanes_); ++channel) {
        input_of_slot_.push_back(channel < channels ? input_count_++ : -1);
      }
      layer_.source_blocks.push_back(divide_up(channels, lanes_));
      const Instruction* maker = source ? &program.instructions[source - 1] : nullptr;
      follows_relu |= maker && maker->activation == Activation::kLeaky && maker->slopes[0] == 0;
    }
    layer_.reads_points = program.holds_points[instruction.sources[0]];
    method_ = layer_.reads_points ? Method::kFromPoints : choose_method(integers, follows_relu);
    integers_ = method_ == Method::kIntegerWinograd || method_ == Method::kIntegerPointwise ||
                method_ == Method::kFromPoints;
    winograd_ =
        method_ == Method::kFromRgb || method_ == Method::kWinograd || (integers_ && side_ == 3);
    points_ = winograd_ ? (kTile + side_ - 1) * (kTile + side_ - 1) : 1;
  }

  PackedLayer pack() {
    const Instruction& in = instruction_;
    layer_.sources = in.sources;
    layer_.pointwise_operands = in.pointwise_operands();
    layer_.upscale = in.upscale;
    layer_.zoom = in.zoom;
    layer_.halo = in.halo;
    layer_.band = winograd_ ? kTile : 1;
    layer_.granule = winograd_ ? kTile : 1;
    layer_.uses_integers = integers_;
    layer_.convolve = convolver();
    method_ == Method::kToRgb ? add_rgb_panel() : add_panels();
    LayerKernel& kernel = layer_.kernel;
    kernel.side = side_;
    kernel.input_blocks = int(input_of_slot_.size()) / lanes_;
    kernel.output_blocks = output_blocks_;
    kernel.source_blocks = layer_.source_blocks.data();
    kernel.source_count = int(in.sources.size());
    if (integers_) round_weights(layer_, points_, lanes_);
    kernel.output_step =
        method_ == Method::kToRgb ? kRgbStep : lanes_ * (is_last_ ? output_blocks_ : in.upscale);
    kernel.panels = layer_.panels.data();
    kernel.panel_count = int(layer_.panels.size());
    kernel.bias = per_output(in.bias);
    kernel.slopes = per_output(in.slopes);
    kernel.offset = per_output(in.offset);
    kernel.activation = in.activation;
    kernel.low = in.low;
    kernel.high = in.high;
    for (const Addend& addend : in.addends) kernel.addend_weights[kernel.addends++] = addend.weight;
    kernel.gated = in.gate != kNoGate;
    kernel.gate_adds_sum = in.gate_adds_sum;
    layer_.work_per_pixel = estimate_work();
    return std::move(layer_);
  }

 private:
  Method choose_method(bool integers, bool follows_relu) const {
    const Instruction& in = instruction_;
    if (is_last_ && in.outputs == 3 && lanes_ > kRgbStep) return Method::kToRgb;
    const bool reads_rgb = in.inputs == 3 && in.sources.size() == 1;
    if (reads_rgb && (side_ == 3 || side_ == 5)) return Method::kFromRgb;
    // A pair of inputs takes one multiplication instead of two.
    const int saved = output_blocks_ * (in.inputs / in.groups / 2 - kConversionCost);
    const int spent = int(input_of_slot_.size()) / lanes_ * kRoundingCost + kMeasuringCost;
    if (integers && side_ <= 3 && 2 * saved >= 3 * spent &&
        input_of_slot_.size() <= kMaxIntegerSlots) {
      return side_ == 3 ? Method::kIntegerWinograd : Method::kIntegerPointwise;
    }
    if (side_ == 5 || (side_ == 3 && in.inputs >= kFewestWinogradInputs)) return Method::kWinograd;
    const bool sparse = follows_relu && side_ == 1 && in.groups == 1 &&
                        in.outputs >= kFewestSparseOutputs &&
                        input_of_slot_.size() <= kMaxSparseSlots;
    return sparse ? Method::kSparse : Method::kDirect;
  }

  Convolve convolver() const {
    switch (method_) {
      case Method::kFromRgb:
        return kernels_.convolve_from_rgb;
      case Method::kToRgb:
        return kernels_.convolve_to_rgb;
      case Method::kDirect:
        return kernels_.convolve_direct;
      case Method::kSparse:
        return kernels_.convolve_sparse;
      case Method::kWinograd:
        return kernels_.convolve_winograd;
      case Method::kIntegerWinograd:
        return kernels_.convolve_integer_winograd;
      case Method::kIntegerPointwise:
        return kernels_.convolve_integer_pointwise;
      case Method::kFromPoints:
        return kernels_.convolve_points;
    }
    __builtin_unreachable();
  }

  double estimate_work() const {
    double products = 0;
    for (const Panel& panel : layer_.panels) products += double(panel.depth) * panel.vectors();
    if (!winograd_) return products * (method_ == Method::kToRgb ? 3 : 1) + output_blocks_;
    const int transforms = output_blocks_ + (layer_.reads_points ? 0 : layer_.kernel.input_blocks);
    return products * points_ / (kTile * kTile) + kTransformOperations * transforms;
  }

  void add_panels() {
    for (int first = 0, end; first < output_blocks_; first = end) {
      const std::vector<int> used = taps_used(first, integers_);
      for (end = first + 1; end < output_blocks_ && taps_used(end, integers_) == used;) ++end;
      for (int block = first, count; block < end; block += count) {
        count = divide_up(end - block, divide_up(end - block, widest_panel(end - first)));
        const bool paired = count == 1 && lanes_ == kMaxLanes &&
                            (method_ == Method::kWinograd || method_ == Method::kDirect);
        add_panel(block, count, paired ? taps_used(block, true) : used);
        if (paired) interleave_pairs(layer_.panels.back(), layer_.taps.back());
      }
    }
  }

  // Here a tap is a whole input block, and its weights are [output][lane].
  void add_rgb_panel() {
    const int depth = int(input_of_slot_.size()) / lanes_ * area_;
    auto& taps = layer_.taps.emplace_back();
    float* const packed = layer_.allocate(size_t(depth) * 3 * lanes_);
    for (int tap = 0; tap < depth; ++tap) {
      taps.push_back(make_tap(tap / area_ * lanes_, tap % area_));
      for (int index = 0; index < 3 * lanes_; ++index) {
        const float* kernel = kernel_of(index / lanes_, taps.back().slot + index % lanes_);
        packed[tap * 3 * lanes_ + index] = weight(kernel, tap % area_);
      }
    }
    layer_.panels.push_back({0, 1, depth, taps.data(), packed});
  }

  // A Winograd layer reads all its weights for each product, so it favours more tiles in one.
  int widest_panel(int blocks) const {
    if (method_ == Method::kFromRgb) return 1;
    if (method_ == Method::kFromPoints) return kPointsPanel;
    return winograd_ || integers_ ? (blocks % 2 && kernels_.widest_panel > 3 ? 3 : 2)
                                  : kernels_.widest_panel;
  }

  // The instruction's output in this lane of the output blocks, or -1 for padding.
  int output_at(int slot) const {
    if (method_ == Method::kToRgb) return slot % kRgbStep < 3 ? slot % kRgbStep : -1;
    const int block = slot / lanes_, channel = block / phases_ * lanes_ + slot % lanes_;
    const int output = channel * phases_ + block % phases_;
    return output < instruction_.outputs ? output : -1;
  }

  // The weights from an input slot to an output, or null for padding and for another group.
  const float* kernel_of(int output, int slot) const {
    const Instruction& in = instruction_;
    const int fed = in.inputs / in.groups;
    const int input = input_of_slot_[slot] - output / (in.outputs / in.groups) * fed;
    if (output < 0 || input_of_slot_[slot] < 0 || input < 0 || input >= fed) return nullptr;
    return &in.weights[(size_t(output) * fed + input) * area_];
  }

  static float weight(const float* kernel, int position) {
    return kernel && std::abs(kernel[position]) >= kNegligible ? kernel[position] : 0;
  }

  Tap make_tap(int slot, int position) const {
    return {uint8_t(position / side_), uint8_t(position % side_), uint16_t(slot)};
  }

  // The taps that have a weight in the block, as `slot * area + position`. For Winograd, position
  // 0 stands for all.
  std::vector<int> taps_used(int block, bool in_pairs) const {
    if (method_ == Method::kFromRgb) return {0, area_, 2 * area_};
    const int slots_together = in_pairs ? 2 : 1, positions_together = winograd_ ? area_ : 1;
    const auto has_weight = [&](int first_slot, int first_position) {
      for (int index = 0; index < lanes_ * slots_together; ++index) {
        const int output = output_at(block * lanes_ + index % lanes_);
        const float* kernel = kernel_of(output, first_slot + index / lanes_);
        for (int step = 0; kernel && step < positions_together; ++step) {
          if (method_ == Method::kSparse || weight(kernel, first_position + step)) return true;
        }
      }
      return false;
    };
    std::vector<int> used;
    for (int slot = 0; slot < int(input_of_slot_.size()); slot += slots_together) {
      for (int position = 0; position < area_; position += positions_together) {
        if (method_ != Method::kFromPoints && !has_weight(slot, position)) continue;
        for (int step = 0; step < slots_together; ++step) {
          used.push_back((slot + step) * area_ + position);
        }
      }
    }
    for (int slot = 0; int(used.size()) < slots_together; ++slot) used.push_back(slot * area_);
    return used;
  }

  void add_panel(int first_block, int blocks, const std::vector<int>& used) {
    const int depth = int(used.size()), width = blocks * lanes_;
    auto& taps = layer_.taps.emplace_back();
    float* const packed = layer_.allocate(size_t(points_) * depth * width);
    std::vector<double> kernels(area_ * width);  // [position][lane]
    const auto transform = weight_transform(winograd_ ? side_ : 1);
    for (int index = 0; index < depth; ++index) {
      const int slot = used[index] / area_, position = used[index] % area_;
      taps.push_back(make_tap(slot, position));
      for (int lane = 0; lane < width; ++lane) {
        const float* kernel = kernel_of(output_at(first_block * lanes_ + lane), slot);
        if (!winograd_) packed[index * width + lane] = weight(kernel, position);
        for (int at = 0; winograd_ && at < area_; ++at)
          kernels[at * width + lane] = weight(kernel, at);
      }
      if (winograd_) transform_kernels(transform, kernels, packed + index * width, depth * width);
    }
    layer_.panels.push_back({first_block, blocks, depth, taps.data(), packed});
  }

  // For `multiply_pairs`: a tap becomes two neighbouring inputs, and its weights [output][input].
  void interleave_pairs(Panel& panel, std::vector<Tap>& taps) {
    panel.halves = output_at(panel.first_block * lanes_ + lanes_ / 2) < 0 ? 1 : 2;
    panel.depth /= 2;
    const int width = panel.halves * lanes_, rows = points_ * panel.depth;
    float* const packed = layer_.allocate(size_t(rows) * width);
    for (int index = 0; index < rows * width; ++index) {
      packed[index] = panel.weights[(index / width * 2 + index % 2) * lanes_ + index % width / 2];
    }
    panel.weights = packed;
    for (int pair = 0; pair < panel.depth; ++pair) taps[pair] = taps[2 * pair];
  }

  void transform_kernels(const std::vector<std::vector<double>>& transform,
                         const std::vector<double>& kernels, float* out, size_t step) const {
    const int width = int(kernels.size()) / area_;
    double line[5 * kMaxPanelBlocks * kMaxLanes], sums[kMaxPanelBlocks * kMaxLanes];
    const auto mix = [this](const std::vector<double>& shares, const double* from, int count,
                            double* __restrict to) {
      std::fill_n(to, count, 0.0);
      for (int tap = 0; tap < side_; ++tap, from += count) {
        const double share = shares[tap];
        for (int index = 0; share != 0 && index < count; ++index) to[index] += share * from[index];
      }
    };
    for (const auto& down : transform) {
      mix(down, kernels.data(), side_ * width, line);
      for (const auto& across : transform) {
        mix(across, line, width, sums);
        std::copy_n(sums, width, out);
        out += step;
      }
    }
  }

  const float* per_output(const std::vector<float>& values) {
    float* packed = layer_.allocate(output_blocks_ * lanes_);
    for (int slot = 0; slot < output_blocks_ * lanes_; ++slot) {
      packed[slot] = output_at(slot) < 0 ? 0 : values[output_at(slot)];
    }
    return packed;
  }

  const Instruction& instruction_;
  const Kernels& kernels_;
  int lanes_, side_, area_;
  bool is_last_;
  int phases_, output_blocks_;
  std::vector<int> input_of_slot_;  // -1 for padding
  int input_count_ = 0;
  Method method_;
  bool winograd_, integers_;
  int points_;
  PackedLayer layer_;
};

PackedLayer pack_points(const Instruction& in, const Kernels& kernels) {
  PackedLayer layer;
  layer.sources = in.sources;
  layer.zoom = in.zoom;
  layer.halo = in.halo;
  layer.granule = kTile;
  layer.makes_points = true;
  layer.convolve = kernels.make_points;
  LayerKernel& kernel = layer.kernel;
  kernel.side = in.kernel;
  kernel.input_blocks = divide_up(in.inputs, kernels.lanes);
  layer.work_per_pixel = kTransformOperations * kernel.input_blocks;
  float* const steps = layer.allocate(kStepsOfTile);  // each reader multiplies by its own
  std::fill_n(steps, kStepsOfTile, 1.0f);
  kernel.point_steps = steps;
  if (!in.weights.empty()) {
    float* const scales = layer.allocate(kernel.input_blocks * kernels.lanes);
    std::copy(in.weights.begin(), in.weights.end(), scales);
    kernel.input_scales = scales;
  }
  return layer;
}

}  // namespace

PackedLayer pack_layer(const ProgramWithPoints& program, int instruction, const Kernels& kernels,
                       bool integers) {
  const Instruction& in = program.instructions[instruction];
  if (program.holds_points[instruction + 1]) return pack_points(in, kernels);
  return LayerPacker(program, in, kernels, integers).pack();
}

}  // namespace armcuda::cpu
