// One subnet as the engines run it. `armcuda/networks/lowering.py` makes these from a valid graph.
#pragma once

#include <cstdint>
#include <vector>

#include "core/border.h"
#include "core/interpolation.h"

namespace armcuda {

// ReLU and PReLU are kLeaky, by their slopes. A switch on this has no default, so that the
// compiler names each one that lacks a new activation.
enum class Activation : int { kNone, kLeaky, kTanh, kSigmoid, kSilu, kClip };

constexpr int kMaxScale = 8;
constexpr int kMaxAddends = 2;
constexpr int kNoGate = -1;

struct Addend {
  int value;
  float weight;
};

// The engines' only kind of instruction. Value 0 is the image, and instruction `i` makes value
// `i + 1`:
//
//   sum    = convolve(sources) + bias + each addend times its weight
//   active = activation(sum) + offset
//   gated  = active * (gate + sum) if `gate_adds_sum`, else active * gate; or active, with no gate
//   result = shuffle(gated)
//
// An instruction that enlarges has neither addends nor a gate.
struct Instruction {
  std::vector<int> sources;  // values, concatenated in this order
  std::vector<Addend> addends;
  int gate;  // a value, or kNoGate
  bool gate_adds_sum;
  int inputs, outputs;  // channels; outputs are counted before the shuffle
  int kernel, groups;
  int upscale;    // as torch's pixel_shuffle: output `(c * upscale + y) * upscale + x`
  int zoom;       // the size of the sources, as a multiple of value 0's
  int halo;       // computed this far beyond a region, in source pixels; zero further out
  Border border;  // what readers find in the result beyond the image
  Activation activation;
  float low, high;                          // of kClip
  std::vector<float> weights;               // [outputs][inputs / groups][kernel][kernel]
  std::vector<float> bias, slopes, offset;  // [outputs]

  int radius() const { return kernel / 2; }
  int channels() const { return outputs / (upscale * upscale); }

  // The values that are read only at the pixel being made: the addends, then the gate.
  std::vector<int> pointwise_operands() const {
    std::vector<int> values;
    for (const Addend& addend : addends) values.push_back(addend.value);
    if (gate != kNoGate) values.push_back(gate);
    return values;
  }
};

// The last instruction has no activation, addend or gate. Its result, cropped to `scale` times the
// image, plus `skip_weight` times the image enlarged by `skip`, is the program's.
struct Program {
  int scale;
  // Value 0 is the image minus `mean`, reflected out to a multiple of `fold` and unshuffled by it:
  // its channel `(c * fold + y) * fold + x` is colour `c` at position (y, x) of a square.
  int fold;
  Border border;  // of value 0
  float mean[3];
  Interpolation skip;
  float skip_weight;
  std::vector<Instruction> instructions;

  int channels(int value) const {
    if (value > 0) return instructions[value - 1].channels();
    return instructions.back().channels() * fold * fold;  // the colours: 3, or 1 if it is grey
  }
  Border border_of(int value) const { return value == 0 ? border : instructions[value - 1].border; }
};

// In a plan, a patch whose pixels the engine leaves as they are in the target.
constexpr uint8_t kUnchanged = 255;

}  // namespace armcuda
