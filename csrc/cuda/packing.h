// Turns an instruction's fp32 weights into a `PackedLayer`, on the host, once.
#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "cuda/input.h"
#include "cuda/output.h"
#include "cuda/packed_layer.h"

namespace armcuda::cuda {

// Everything that an engine keeps on the device, in one allocation.
class Constants {
 public:
  // Returns the byte offset of the copy, which is aligned to a cache line.
  template <typename T>
  int append(const std::vector<T>& items) {
    return append(items.data(), items.size() * sizeof(T));
  }

  const std::vector<char>& bytes() const { return bytes_; }

 private:
  int append(const void* data, size_t size);

  std::vector<char> bytes_;
};

InputEncoding input_encoding(const Program& program);
ResultOrder result_order(const Program& program);
Skip skip_of(const Program& program);

// The planes of a value. The last value is stored in its `ResultOrder`.
int plane_count(const Program& program, int value);

struct InputPlane {
  int value, index;
  int first_channel, channels;  // of the concatenated input
};

// One chunk of a step.
struct Tap {
  int plane;  // an index into a slice's planes, or -1 for padding
  int y, x;   // in the kernel; a step of three rows has y = 0
  int place;
};

// The outputs are cut into slices of `tiles` tiles, a number that suits the caller's kernel.
class LayerPacker {
 public:
  LayerPacker(const Program& program, int index, InputForm input_form);

  const std::vector<InputPlane>& planes() const { return planes_; }
  int tile_count() const { return int(outputs_.size()) / kChunkChannels; }
  int slices(int tiles) const { return divide_up(tile_count(), tiles); }

  // The indices of the planes that a slice's groups read.
  std::vector<int> planes_of(int slice, int tiles) const;

  // Appends the taps of planes `first` to `end`, which lie `plane_size` chunks apart from place 0,
  // padded to whole steps.
  void append_taps(std::vector<Tap>& taps, int first, int end, int pitch, int plane_size) const;

  // `slice_planes[slice][tap.plane]` is an index into `planes()`; a short list is padded.
  PackedLayer pack(const std::vector<Tap>& taps, const std::vector<std::vector<int>>& slice_planes,
                   int tiles, Constants& constants) const;

 private:
  using ChunkWeights = std::array<float, kChunkChannels>;

  int step_rows() const { return layer_.kernel == 3 ? 3 : 1; }
  int output_at(int slot) const { return slot < int(outputs_.size()) ? outputs_[slot] : -1; }
  bool holds_two_triples(const InputPlane& plane) const {
    return plane.value == 0 && input_form_ != InputForm::kUnshuffled;
  }
  float weight(int output, int channel, int y, int x) const;
  ChunkWeights chunk_weights(int output, const InputPlane& plane, int y, int x) const;

  const Instruction& layer_;
  InputForm input_form_;
  float level_;
  std::vector<InputPlane> planes_;
  std::vector<int> outputs_;  // the instruction's output in each channel of each tile, or -1
};

// The number of tiles in a slice for which `cost(tiles)` is lowest.
template <typename Cost>
int cheapest_tiles(Cost cost) {
  int best = 1;
  for (int tiles = 2; tiles <= kMaxWarpTiles; ++tiles) {
    if (cost(tiles) < cost(best)) best = tiles;
  }
  return best;
}

}  // namespace armcuda::cuda
