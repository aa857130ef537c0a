#include "cpu/float/weight_rounding.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace armcuda::cpu {
namespace {

constexpr int kWidestPanel = kMaxPanelBlocks * kMaxLanes;

// Scaling the inputs takes time, so it must promise at least this much less rounding noise.
constexpr double kLeastBalancingGain = 1.7;

class WeightRounder {
 public:
  WeightRounder(PackedLayer& layer, int points, int lanes)
      : layer_(layer),
        points_(points),
        lanes_(lanes),
        slots_(layer.kernel.output_blocks * lanes),
        unrounded_(std::move(layer.floats)),
        input_scales_(layer.kernel.input_blocks * lanes, 1),
        parts_(layer.reads_points ? layer.kernel.source_count : 1) {
    for (int source = 0; source < layer.kernel.source_count; ++source) {
      part_of_block_.insert(part_of_block_.end(), layer.source_blocks[source],
                            layer.reads_points ? source : 0);
    }
    layer.floats.clear();
  }

  void run() {
    if (!layer_.reads_points) balance_inputs();
    choose_steps();
    for (size_t index = 0; index < layer_.panels.size(); ++index) {
      round_panel(layer_.panels[index], layer_.taps[index]);
    }
  }

 private:
  // Calls `visit(panel, point, input slot, weights)` for each row of weights, in their order.
  template <typename Visit>
  void for_each_row(Visit visit) const {
    for (const Panel& panel : layer_.panels) {
      const float* weights = panel.weights;
      for (int point = 0; point < points_; ++point) {
        for (int tap = 0; tap < panel.depth; ++tap, weights += panel.blocks * lanes_) {
          visit(panel, point, panel.taps[tap].slot, weights);
        }
      }
    }
  }

  // The index of a product's step in `LayerKernel::point_steps`.
  int product_of(int point, int slot) const {
    return part_of_block_[slot / lanes_] * kStepsOfTile + point;
  }
  int products() const { return (parts_ - 1) * kStepsOfTile + points_; }

  void balance_inputs() {
    std::vector<double> squares(input_scales_.size());
    for_each_row([&](const Panel& panel, int, int slot, const float* weights) {
      float sum = 0;
      for (int lane = 0; lane < panel.blocks * lanes_; ++lane) sum += weights[lane] * weights[lane];
      squares[slot] += sum;
    });
    const std::vector<float> scales = balancing_scales(squares);
    if (scales.empty()) return;
    float* const kept = layer_.allocate(scales.size());
    layer_.kernel.input_scales = kept;
    for (size_t slot = 0; slot < scales.size(); ++slot) {
      kept[slot] = scales[slot];
      if (scales[slot] > 0) input_scales_[slot] = scales[slot];
    }
  }

  // The least steps, by [product][output slot], that leave each product's weights within int16 and
  // no longer than `kWeightLength`.
  std::vector<float> least_steps() const {
    std::vector<float> squares(size_t(products()) * slots_), steps(squares.size());
    for_each_row([&](const Panel& panel, int point, int slot, const float* weights) {
      const int first = product_of(point, slot) * slots_ + panel.first_block * lanes_;
      const float factor = 1 / input_scales_[slot];
      for (int lane = 0; lane < panel.blocks * lanes_; ++lane) {
        const float weight = weights[lane] * factor;
        squares[first + lane] += weight * weight;
        steps[first + lane] = most(steps[first + lane], std::abs(weight));
      }
    });
    for (size_t at = 0; at < steps.size(); ++at) {
      steps[at] = std::max({std::sqrt(squares[at]) / kWeightLength, steps[at] / 32760, 1e-25f});
    }
    return steps;
  }

  // A weight's step is its point's times its output's, so that the kernels can apply the first
  // with the inputs' own and the second after the output transform.
  void choose_steps() {
    const std::vector<float> least = least_steps();
    float* const of_point = layer_.allocate(parts_ * kStepsOfTile);
    float* const of_output = layer_.allocate(slots_);
    for (int at = 0; at < products() * slots_; ++at) of_point[at / slots_] += least[at];
    const float unit = *std::max_element(of_point, of_point + products());
    for (int point = 0; point < products(); ++point) {
      of_point[point] = std::max(of_point[point] / unit, 1e-6f);
    }
    for (int at = 0; at < products() * slots_; ++at) {
      of_output[at % slots_] = std::max(of_output[at % slots_], least[at] / of_point[at / slots_]);
    }
    layer_.kernel.point_steps = of_point;
    layer_.kernel.output_steps = of_output;
  }

  void round_panel(Panel& panel, std::vector<Tap>& taps) {
    const int width = panel.blocks * lanes_, pairs = panel.depth / 2;
    const float* const output_steps = layer_.kernel.output_steps + panel.first_block * lanes_;
    const float* weights = panel.weights;
    float* packed = layer_.allocate(size_t(points_) * pairs * width);
    panel.weights = packed;
    for (int point = 0; point < points_; ++point) {
      float factors[kWidestPanel];
      for (int pair = 0, known = -1; pair < pairs; ++pair, weights += 2 * width, packed += width) {
        const int slot = taps[2 * pair].slot, product = product_of(point, slot);
        for (int lane = 0; product != known && lane < width; ++lane) {
          factors[lane] = 1 / (layer_.kernel.point_steps[product] * output_steps[lane]);
        }
        known = product;
        const float first = 1 / input_scales_[slot], second = 1 / input_scales_[slot + 1];
        uint32_t words[kWidestPanel];
        for (int lane = 0; lane < width; ++lane) {
          const auto rounded = [&](float weight) {
            return bits_as<uint32_t>(weight * factors[lane] + kRoundsToInteger) & 0xffff;
          };
          words[lane] = rounded(weights[lane] * first) | rounded(weights[width + lane] * second)
                                                             << 16;
        }
        std::memcpy(packed, words, width * sizeof(float));
      }
    }
    for (int pair = 0; pair < pairs; ++pair) taps[pair] = taps[2 * pair];
    panel.depth = pairs;
  }

  PackedLayer& layer_;
  int points_, lanes_, slots_;
  std::vector<AlignedFloats> unrounded_;
  std::vector<float> input_scales_;  // by slot; the weights are divided by them
  int parts_;  // whose products are summed apart: the sources, if they hold points
  std::vector<int> part_of_block_;
};

}  // namespace

std::vector<float> balancing_scales(const std::vector<double>& squares) {
  const double largest = *std::max_element(squares.begin(), squares.end());
  // A channel's loudness is guessed as the inverse root of its weights' length.
  double loudness = 0, length = 0, product = 0;
  std::vector<float> scales(squares.size());
  for (size_t slot = 0; slot < squares.size(); ++slot) {
    if (squares[slot] == 0) continue;
    const double own = std::max(std::sqrt(squares[slot] / largest), 1e-4);
    loudness += 1 / own, length += own * own, product += std::sqrt(own);
    scales[slot] = float(std::pow(own, 0.75));
  }
  if (std::sqrt(loudness * length) <= kLeastBalancingGain * product) scales.clear();
  return scales;
}

void round_weights(PackedLayer& layer, int points, int lanes) {
  WeightRounder(layer, points, lanes).run();
}

}  // namespace armcuda::cpu
