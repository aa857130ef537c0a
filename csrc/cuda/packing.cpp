#include "cuda/packing.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <cstring>
#include <stdexcept>

namespace armcuda::cuda {
namespace {

constexpr int kCacheLine = 128;
constexpr float kLargestHalf = 65504;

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

  // Each lane gets those of the two outputs whose sums it holds.
  void set_biases(const float* biases) {
    for (int lane = 0; lane < kWarpSize; ++lane) {
      std::memcpy(lanes[lane], biases + 2 * (lane % 4), sizeof lanes[lane]);
    }
  }
};

// Whether the instruction is blind to the image's level: each kernel that reads it sums to zero.
bool ignores_level(const Program& program, const Instruction& layer) {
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

// A line of weights equals their sum on its centre, plus this much of each step from `at` to the
// next: every sample is the centre plus or minus the steps between them.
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

// A tile is 8 channels of one place in the shuffle, so that it is stored as a chunk.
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

int result_planes(int upscale) {
  return divide_up(upscale * 3 * result_row_channels(upscale), kChunkChannels);
}

std::vector<int> result_outputs(int upscale) {
  std::vector<int> outputs(result_planes(upscale) * kChunkChannels, -1);
  for (int output = 0; output < 3 * upscale * upscale; ++output) {
    const int x = output % upscale, y = output / upscale % upscale;
    outputs[result_channel(upscale, y, output / (upscale * upscale), x)] = output;
  }
  return outputs;
}

}  // namespace

int Constants::append(const void* data, size_t size) {
  const size_t offset = (bytes_.size() + kCacheLine - 1) / kCacheLine * kCacheLine;
  if (offset + size > INT_MAX) {
    throw std::invalid_argument("the CUDA engine takes at most 2 GB of packed weights");
  }
  bytes_.resize(offset + size);
  std::memcpy(bytes_.data() + offset, data, size);
  return int(offset);
}

Entry make_entry(const Program& program) {
  const bool blind =
      std::all_of(program.instructions.begin(), program.instructions.end(),
                  [&](const Instruction& layer) { return ignores_level(program, layer); });
  return {blind ? Encoding::kDifferences : Encoding::kPairs,
          program.border == Border::kEdge,
          {program.mean[0], program.mean[1], program.mean[2]}};
}

int plane_count(const Program& program, int value) {
  if (value == int(program.instructions.size())) {
    return result_planes(program.instructions.back().upscale);
  }
  return divide_up(program.channels(value), kChunkChannels);
}

FilterPacker::FilterPacker(const Program& program, int index, const Entry& entry, const Exit& exit)
    : layer_(program.instructions[index]), encoding_(entry.encoding) {
  const bool last = index + 1 == int(program.instructions.size());
  level_ = last ? exit.level : 0;
  outputs_ = last ? result_outputs(layer_.upscale) : shuffled_outputs(layer_);
  int channel = 0;
  for (const int value : layer_.sources) {
    for (int plane = 0; plane < plane_count(program, value); ++plane) {
      const int channels = least(program.channels(value) - plane * kChunkChannels, kChunkChannels);
      planes_.push_back({value, plane, channel, channels});
      channel += channels;
    }
  }
  tiles_ = cheapest_tiles();
}

std::vector<int> FilterPacker::planes_of(int slice, int tiles) const {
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

// Wide slices share their loads of input; narrow ones pad less, and span fewer groups.
int FilterPacker::cheapest_tiles() const {
  constexpr float kInputCost = 1.5f;  // of loading a chunk, where multiplying it by a tile costs 1
  int best = 1;
  float lowest = INFINITY;
  for (int tiles = 1; tiles <= kMaxWarpTiles; ++tiles) {
    const int slices = divide_up(tile_count(), tiles);
    size_t planes = 0;
    for (int slice = 0; slice < slices; ++slice) {
      planes = most(planes, planes_of(slice, tiles).size());
    }
    const float cost = slices * planes * (tiles + kInputCost);
    if (cost < lowest) best = tiles, lowest = cost;
  }
  return best;
}

void FilterPacker::append_taps(std::vector<Tap>& taps, int first, int end, int pitch,
                               int plane_size) const {
  const int kernel = layer_.kernel;
  const bool only_image = planes_.size() == 1 && planes_[0].value == 0;
  for (int plane = first; plane < end; ++plane) {
    for (int y = 0; y < kernel; y += step_rows()) {
      for (int x = 0; x < kernel; ++x) {
        // The image's chunks each reach a pixel to the right, so some columns have no weights.
        const bool empty = encoding_ == Encoding::kPairs ? x % 2 == 1 : x > 0 && x == kernel - 1;
        if (only_image && empty) continue;
        taps.push_back({plane, y, x, (plane - first) * plane_size + y * pitch + x});
      }
    }
  }
  // Padding reads a chunk of the same window again: zero times stale memory could be NaN.
  if (taps.size() % 2) taps.push_back({-1, 0, 0, taps.back().place});
}

float FilterPacker::weight(int output, int channel, int y, int x) const {
  const int kernel = layer_.kernel, group_inputs = layer_.inputs / layer_.groups;
  const int input = channel - output / (layer_.outputs / layer_.groups) * group_inputs;
  if (input < 0 || input >= group_inputs || x >= kernel) return 0;
  return layer_.weights[((size_t(output) * group_inputs + input) * kernel + y) * kernel + x];
}

FilterPacker::ChunkWeights FilterPacker::chunk_weights(int output, const InputPlane& plane, int y,
                                                       int x) const {
  const int kernel = layer_.kernel;
  ChunkWeights weights{};
  for (int c = 0; c < plane.channels; ++c) {
    const auto at = [&](int row, int column) {
      return weight(output, plane.first_channel + c, row, column);
    };
    if (plane.value != 0) {
      weights[c] = at(y, x);
    } else if (encoding_ == Encoding::kPairs) {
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

std::vector<float> FilterPacker::by_slot(const std::vector<float>& of_outputs, float less) const {
  std::vector<float> slots(slices() * tiles_ * kChunkChannels);
  for (size_t slot = 0; slot < outputs_.size(); ++slot) {
    if (outputs_[slot] >= 0) slots[slot] = of_outputs[outputs_[slot]] - less;
  }
  return slots;
}

Filter FilterPacker::pack(const std::vector<Tap>& taps,
                          const std::vector<std::vector<int>>& slice_planes,
                          Constants& constants) const {
  const int steps = int(taps.size()) / 2, rows = step_rows();
  const size_t step_size = step_fragments(rows, tiles_);
  const std::vector<float> biases = by_slot(layer_.bias, 0);
  std::vector<Fragment> fragments(slices() * (steps + 1) * step_size);
  for (int slice = 0; slice < slices(); ++slice) {
    Fragment* const stream = &fragments[slice * (steps + 1) * step_size];
    for (int index = 0; index < 2 * steps; ++index) {
      const Tap& tap = taps[index];
      Fragment* const step = stream + index / 2 * step_size;
      step[step_size - 1].set_place(index % 2, tap.place);
      if (tap.plane < 0 || tap.plane >= int(slice_planes[slice].size())) continue;
      const InputPlane& plane = planes_[slice_planes[slice][tap.plane]];
      for (int slot = 0; slot < tiles_ * kChunkChannels; ++slot) {
        const int output = output_at(slice * tiles_ * kChunkChannels + slot);
        for (int row = 0; row < rows && output >= 0; ++row) {
          step[row * tiles_ + slot / kChunkChannels].set_weights(
              slot % kChunkChannels, index % 2, chunk_weights(output, plane, tap.y + row, tap.x));
        }
      }
    }
    for (int tile = 0; tile < tiles_; ++tile) {
      stream[steps * step_size + tile].set_biases(
          &biases[(slice * tiles_ + tile) * kChunkChannels]);
    }
  }
  return {constants.append(fragments),
          constants.append(by_slot(layer_.offset, level_)),
          slices(),
          tiles_,
          steps,
          rows,
          layer_.activation == Activation::kTanh,
          layer_.activation == Activation::kLeaky ? layer_.slopes[0] : 1.0f,
          int(layer_.weights.size())};
}

}  // namespace armcuda::cuda
