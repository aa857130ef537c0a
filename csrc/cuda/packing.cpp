#include "cuda/packing.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <cstring>
#include <stdexcept>

#include "cuda/range.h"

namespace armcuda::cuda {
namespace {

uint16_t weight_to_half(float weight) {
  if (!(std::fabs(weight) <= kLargestHalf)) {
    throw std::invalid_argument(
        "a weight is beyond 65504, the range of the CUDA engine's fp16: run this model on the CPU");
  }
  return uint16_t(unit_to_half(std::fabs(weight)) | (weight < 0 ? 0x8000 : 0));
}

// Operand B of mma.m16n8k16: four lanes to an output, and two channels of each chunk to a lane.
struct Fragment {
  uint32_t lanes[kWarpSize][2];

  void set_weights(int output, int chunk, const std::array<float, kChunkChannels>& weights) {
    for (int pair = 0; pair < 4; ++pair) {
      const uint32_t high = weight_to_half(weights[2 * pair + 1]);
      lanes[4 * output + pair][chunk] = weight_to_half(weights[2 * pair]) | high << 16;
    }
  }

  // Half the lanes give `ldmatrix` the rows of each chunk.
  void set_place(int chunk, int place) {
    for (int row = 0; row < kWarpPositions; ++row) lanes[chunk * kWarpPositions + row][0] = place;
  }

  // The four lanes of each position hold the sums of outputs 0 and 1, 2 and 3, and so on.
  void set_term(int output, float term) {
    for (int lane = output / 2; lane < kWarpSize; lane += 4) {
      lanes[lane][output % 2] = bits_as<uint32_t>(term);
    }
  }
};

// An activation in the terms of `ActivationForm`.
struct ActivationFit {
  ActivationForm form;
  float first, second;
  std::vector<float> slopes;  // of each output
  float offset;
};

ActivationFit fit_activation(const Instruction& layer) {
  constexpr float kLog2E = 1.44269504f;
  const auto all = [&](float slope) { return std::vector<float>(layer.outputs, slope); };
  switch (layer.activation) {
    case Activation::kNone:
      return {ActivationForm::kLeaky, 0, 0, all(1), 0};
    case Activation::kLeaky:
      return {ActivationForm::kLeaky, 0, 0, layer.slopes, 0};
    case Activation::kClip:
      return {ActivationForm::kClip, layer.low, layer.high, all(0), 0};
    case Activation::kTanh:
      return {ActivationForm::kLogistic, -2, 2 * kLog2E, all(0), 1};
    case Activation::kSigmoid:
      return {ActivationForm::kLogistic, 1, -kLog2E, all(0), 0};
    case Activation::kSilu:
      return {ActivationForm::kLogistic, 0, -kLog2E, all(1), 0};
  }
  throw std::invalid_argument("unknown activation");
}

// Whether each kernel that reads the image sums to zero, so that only differences of pixels count.
bool has_zero_sum_kernels(const Program& program, const Instruction& layer) {
  for (const int operand : layer.pointwise_operands()) {
    if (operand == 0) return false;
  }
  std::vector<bool> from_image;
  for (const int source : layer.sources) {
    from_image.insert(from_image.end(), program.channels(source), source == 0);
  }
  const int taps = layer.kernel * layer.kernel, group_inputs = layer.inputs / layer.groups;
  for (int output = 0; output < layer.outputs; ++output) {
    const int first = output / (layer.outputs / layer.groups) * group_inputs;
    for (int input = 0; input < group_inputs; ++input) {
      if (!from_image[first + input]) continue;
      const float* const kernel = &layer.weights[(size_t(output) * group_inputs + input) * taps];
      double sum = 0, size = 0;
      for (int tap = 0; tap < taps; ++tap) sum += kernel[tap], size += std::fabs(kernel[tap]);
      if (std::fabs(sum) > 1e-6 + 1e-5 * size) return false;
    }
  }
  return true;
}

// Rewrites a line of weights on samples as weights on the steps between them. A sample is the
// centre plus or minus the steps that lead to it, so the step from `at` to the next gets the
// weights of all the samples that lie beyond it. The centre gets their sum, which for these kernels
// is zero.
template <typename Weight>
float step_weight(int kernel, int at, Weight weight) {
  float sum = 0;
  if (at < kernel / 2) {
    for (int i = 0; i <= at; ++i) sum -= weight(i);
  } else {
    for (int i = at + 1; i < kernel; ++i) sum += weight(i);
  }
  return sum;
}

// Orders the outputs so that each tile is 8 channels of one pixel after the shuffle: a whole chunk.
std::vector<int> shuffled_outputs(const Instruction& layer) {
  const int phases = layer.upscale * layer.upscale;
  std::vector<int> outputs;
  for (int first = 0; first < layer.channels(); first += kChunkChannels) {
    for (int phase = 0; phase < phases; ++phase) {
      for (int channel = first; channel < first + kChunkChannels; ++channel) {
        outputs.push_back(channel < layer.channels() ? channel * phases + phase : -1);
      }
    }
  }
  return outputs;
}

std::vector<int> result_outputs(const ResultOrder& order) {
  const int upscale = order.upscale;
  std::vector<int> outputs(order.planes() * kChunkChannels, -1);
  for (int output = 0; output < order.colours * upscale * upscale; ++output) {
    const int x = output % upscale, y = output / upscale % upscale;
    outputs[order.channel(y, output / (upscale * upscale), x)] = output;
  }
  return outputs;
}

InputForm input_form(const Program& program) {
  if (program.fold > 1) return InputForm::kUnshuffled;
  const bool zero_sum =
      std::all_of(program.instructions.begin(), program.instructions.end(),
                  [&](const Instruction& layer) { return has_zero_sum_kernels(program, layer); });
  return zero_sum ? InputForm::kDifferences : InputForm::kPairs;
}

}  // namespace

int Constants::append(const void* data, size_t size) {
  const size_t offset = whole_cache_lines(bytes_.size());
  if (offset + size > INT_MAX) {
    throw std::invalid_argument("the CUDA engine takes at most 2 GB of packed weights");
  }
  bytes_.resize(offset + size);
  std::memcpy(bytes_.data() + offset, data, size);
  return int(offset);
}

InputEncoding input_encoding(const Program& program) {
  const auto& mean = program.mean;
  return {input_form(program), program.border, program.fold, {mean[0], mean[1], mean[2]}};
}

ResultOrder result_order(const Program& program) {
  const Instruction& last = program.instructions.back();
  return {last.upscale, last.channels()};
}

Skip skip_of(const Program& program) {
  return make_skip(program.scale, program.skip, program.skip_weight);
}

int plane_count(const Program& program, int value) {
  if (value == int(program.instructions.size())) return result_order(program).planes();
  return divide_up(program.channels(value), kChunkChannels);
}

LayerPacker::LayerPacker(const Program& program, int index, InputForm input_form)
    : layer_(program.instructions[index]), input_form_(input_form) {
  const bool last = index + 1 == int(program.instructions.size());
  level_ = last ? skip_of(program).level : 0;
  outputs_ = last ? result_outputs(result_order(program)) : shuffled_outputs(layer_);
  int channel = 0;
  for (const int value : layer_.sources) {
    for (int plane = 0; plane < plane_count(program, value); ++plane) {
      const int channels = least(program.channels(value) - plane * kChunkChannels, kChunkChannels);
      planes_.push_back({value, plane, channel, channels});
      channel += channels;
    }
  }
}

std::vector<int> LayerPacker::planes_of(int slice, int tiles) const {
  std::vector<bool> groups(layer_.groups);
  for (int slot = 0; slot < tiles * kChunkChannels; ++slot) {
    const int output = output_at(slice * tiles * kChunkChannels + slot);
    if (output >= 0) groups[output / (layer_.outputs / layer_.groups)] = true;
  }
  std::vector<int> read;
  for (int index = 0; index < int(planes_.size()); ++index) {
    const InputPlane& plane = planes_[index];
    bool wanted = false;
    for (int channel = 0; channel < plane.channels; ++channel) {
      wanted = wanted || groups[(plane.first_channel + channel) / (layer_.inputs / layer_.groups)];
    }
    if (wanted) read.push_back(index);
  }
  return read;
}

void LayerPacker::append_taps(std::vector<Tap>& taps, int first, int end, int pitch,
                              int plane_size) const {
  const int kernel = layer_.kernel;
  const bool only_image = planes_.size() == 1 && holds_two_triples(planes_[0]);
  for (int plane = first; plane < end; ++plane) {
    for (int y = 0; y < kernel; y += step_rows()) {
      for (int x = 0; x < kernel; ++x) {
        // The image's chunks each reach a pixel to the right, so some columns have no weights.
        const bool empty = input_form_ == InputForm::kPairs ? x % 2 == 1 : x > 0 && x == kernel - 1;
        if (only_image && empty) continue;
        taps.push_back({plane, y, x, (plane - first) * plane_size + y * pitch + x});
      }
    }
  }
  // A step takes two chunks. The spare one has zero weights, but must read memory that was written,
  // as zero times a stale NaN is NaN.
  if (taps.size() % 2) taps.push_back({-1, 0, 0, taps.back().place});
}

float LayerPacker::weight(int output, int channel, int y, int x) const {
  const int kernel = layer_.kernel, group_inputs = layer_.inputs / layer_.groups;
  const int input = channel - output / (layer_.outputs / layer_.groups) * group_inputs;
  if (input < 0 || input >= group_inputs || x >= kernel) return 0;
  return layer_.weights[((size_t(output) * group_inputs + input) * kernel + y) * kernel + x];
}

LayerPacker::ChunkWeights LayerPacker::chunk_weights(int output, const InputPlane& plane, int y,
                                                     int x) const {
  const int kernel = layer_.kernel;
  ChunkWeights weights{};
  for (int c = 0; c < plane.channels; ++c) {
    const auto at = [&](int row, int column) {
      return weight(output, plane.first_channel + c, row, column);
    };
    if (!holds_two_triples(plane)) {
      weights[c] = at(y, x);
    } else if (input_form_ == InputForm::kPairs) {
      if (x % 2 == 0) weights[c] = at(y, x), weights[3 + c] = at(y, x + 1);
    } else {
      weights[c] = step_weight(kernel, x, [&](int column) { return at(y, column); });
      if (x != kernel / 2) continue;
      weights[3 + c] = step_weight(kernel, y, [&](int row) {
        float sum = 0;
        for (int column = 0; column < kernel; ++column) sum += at(row, column);
        return sum;
      });
    }
  }
  return weights;
}

PackedLayer LayerPacker::pack(const std::vector<Tap>& taps,
                              const std::vector<std::vector<int>>& slice_planes, int tiles,
                              Constants& constants) const {
  const int steps = int(taps.size()) / 2, rows = step_rows(), slots = tiles * kChunkChannels;
  const size_t step_size = step_fragments(rows, tiles);
  const size_t slice_size = slice_fragments(steps, rows, tiles);
  const ActivationFit fit = fit_activation(layer_);
  std::vector<Fragment> fragments(slices(tiles) * slice_size);
  for (int slice = 0; slice < slices(tiles); ++slice) {
    Fragment* const stream = &fragments[slice * slice_size];
    const auto fragment = [&](int step, int row, int slot) -> Fragment& {
      return stream[step * step_size + 1 + row * tiles + slot / kChunkChannels];
    };
    for (int index = 0; index < 2 * steps; ++index) {
      const Tap& tap = taps[index];
      const int step = index / 2, chunk = index % 2;
      stream[step * step_size].set_place(chunk, tap.place);
      if (tap.plane < 0 || tap.plane >= int(slice_planes[slice].size())) continue;
      const InputPlane& plane = planes_[slice_planes[slice][tap.plane]];
      for (int slot = 0; slot < slots; ++slot) {
        const int output = output_at(slice * slots + slot);
        for (int row = 0; row < rows && output >= 0; ++row) {
          fragment(step, row, slot)
              .set_weights(slot % kChunkChannels, chunk,
                           chunk_weights(output, plane, tap.y + row, tap.x));
        }
      }
    }
    for (int slot = 0; slot < slots; ++slot) {
      const int output = output_at(slice * slots + slot);
      if (output < 0) continue;
      const auto set = [&](OutputTerm term, float value) {
        fragment(steps, term, slot).set_term(slot % kChunkChannels, value);
      };
      set(kBias, layer_.bias[output]);
      set(kSlope, fit.slopes[output]);
      set(kOffset, layer_.offset[output] + fit.offset - level_);
    }
  }
  return {constants.append(fragments),
          slices(tiles),
          steps,
          uint8_t(tiles),
          uint8_t(rows),
          fit.form,
          fit.first,
          fit.second,
          int(layer_.weights.size())};
}

}  // namespace armcuda::cuda
