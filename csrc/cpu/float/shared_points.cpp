#include "cpu/float/shared_points.h"

#include <algorithm>

#include "cpu/float/weight_rounding.h"

namespace armcuda::cpu {
namespace {

// Below these, keeping the points costs more than it saves, or int16 does not pay.
constexpr int kFewestReaders = 3, kFewestInputs = 32, kFewestOutputs = 16;
constexpr int kArea = 9;

// For each instruction, whether it is to read points.
std::vector<bool> choose_readers(const Program& program) {
  std::vector<bool> chosen;
  std::vector<int> readers(program.instructions.size());
  for (const Instruction& in : program.instructions) {
    chosen.push_back(in.kernel == 3 && in.groups == 1 && in.inputs >= kFewestInputs &&
                     size_t(in.inputs) <= kMaxIntegerSlots && in.outputs >= kFewestOutputs &&
                     &in != &program.instructions.back());
    for (const int source : in.sources) readers[source] += chosen.back();
  }
  for (size_t index = 0; index < chosen.size(); ++index) {
    const std::vector<int>& sources = program.instructions[index].sources;
    chosen[index] = chosen[index] && std::any_of(sources.begin(), sources.end(), [&](int source) {
                      return readers[source] >= kFewestReaders;
                    });
  }
  return chosen;
}

// An instruction that reads a value, from this input on.
struct Reader {
  Instruction* instruction;
  int first_input;
};

// Calls `visit(channel, weight)` for each weight that multiplies the value.
template <typename Visit>
void for_each_weight(const std::vector<Reader>& readers, int channels, Visit visit) {
  for (const auto& [in, first_input] : readers) {
    for (int output = 0; output < in->outputs; ++output) {
      float* weights = &in->weights[(size_t(output) * in->inputs + first_input) * kArea];
      for (int channel = 0; channel < channels; ++channel, weights += kArea) {
        for (int at = 0; at < kArea; ++at) visit(channel, weights[at]);
      }
    }
  }
}

// The instruction that makes a value's points. The readers' weights are divided by its scales.
Instruction make_points(const std::vector<Reader>& readers, int channels) {
  Instruction made{};
  made.gate = kNoGate;
  made.inputs = made.outputs = channels;
  made.kernel = 3;
  made.groups = made.upscale = 1;
  made.zoom = readers[0].instruction->zoom;
  for (const Reader& reader : readers) made.halo = std::max(made.halo, reader.instruction->halo);
  std::vector<double> squares(channels);
  for_each_weight(readers, channels,
                  [&](int channel, double weight) { squares[channel] += weight * weight; });
  made.weights = balancing_scales(squares);
  if (made.weights.empty()) return made;
  for_each_weight(readers, channels, [&](int channel, float& weight) {
    if (made.weights[channel] > 0) weight /= made.weights[channel];
  });
  return made;
}

}  // namespace

ProgramWithPoints share_points(Program program, bool integers) {
  const size_t count = program.instructions.size();
  const std::vector<bool> reads_points =
      integers ? choose_readers(program) : std::vector<bool>(count);
  std::vector<std::vector<Reader>> readers(count);  // of each value's points
  for (size_t index = 0; index < count; ++index) {
    if (!reads_points[index]) continue;
    int first_input = 0;
    for (const int source : program.instructions[index].sources) {
      readers[source].push_back({&program.instructions[index], first_input});
      first_input += program.channels(source);
    }
  }

  // A value's points come right after it.
  std::vector<Instruction> instructions;
  std::vector<int> renumbered;
  std::vector<bool> holds_points;
  for (size_t value = 0; value < count; ++value) {
    renumbered.push_back(int(holds_points.size()));
    holds_points.push_back(false);
    if (!readers[value].empty()) {
      instructions.push_back(make_points(readers[value], program.channels(int(value))));
      instructions.back().sources = {renumbered[value]};
      holds_points.push_back(true);
    }
    Instruction& in = instructions.emplace_back(std::move(program.instructions[value]));
    for (int& source : in.sources) source = renumbered[source] + reads_points[value];
    for (Addend& addend : in.addends) addend.value = renumbered[addend.value];
    if (in.gate != kNoGate) in.gate = renumbered[in.gate];
  }
  holds_points.push_back(false);
  program.instructions = std::move(instructions);
  return {std::move(program), std::move(holds_points)};
}

}  // namespace armcuda::cpu
