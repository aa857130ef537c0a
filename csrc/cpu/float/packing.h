// A program with its weights laid out for one set of kernels.
#pragma once

#include <algorithm>
#include <climits>
#include <vector>

#include "cpu/dispatch.h"
#include "cpu/float/shared_points.h"
#include "cpu/memory.h"

namespace armcuda::cpu {

// The last layer's outputs stay unshuffled, as [x][channel][row][column]. Any other layer's output
// block `b` is block `b / upscale^2` of its value, at sub-pixel position `b % upscale^2`.
struct PackedLayer {
  std::vector<int> sources, pointwise_operands;
  int upscale = 1, zoom = 1, halo = 0;
  int band = kTile;           // rows that one task makes
  int granule = 1;            // it makes columns in multiples of this
  int lead = 0;               // how far ahead of the result it runs, in source rows
  double work_per_pixel = 0;  // an estimate, in vector operations
  bool uses_integers = false;
  bool makes_points = false, reads_points = false;  // see `shared_points.h`
  Convolve convolve = nullptr;
  LayerKernel kernel = {};

  // Of the value that it makes.
  int blocks = 0;        // or pairs of blocks, if it holds points
  int pixel_floats = 0;  // in one of those
  Border border = Border::kZeros;
  std::vector<int> readers;
  int read_halo = 0;  // they touch no pixel further than this from a region

  // What `kernel` points into.
  std::vector<Panel> panels;
  std::vector<std::vector<Tap>> taps;
  std::vector<AlignedFloats> floats;
  std::vector<int> source_blocks;

  int radius() const { return reads_points ? 0 : kernel.side / 2; }
  // Its tiles start at rows and columns of the image that are multiples of `kTile`.
  bool is_aligned() const { return makes_points || reads_points; }
  int rows_in_one() const { return makes_points ? kTile : 1; }  // that a stored row stands for

  // Zeros that last as long as the layer.
  float* allocate(size_t count) {
    float* const made = floats.emplace_back(aligned_floats(count)).get();
    std::fill_n(made, count, 0.0f);
    return made;
  }
};

// Beyond this much in rows, threads share the regions under way and open no more.
constexpr double kRowMemoryLimit = 256 << 20;

struct PackedProgram {
  // The layers from 1 up are left for `pack_layer` to make.
  PackedProgram(const Program& program, const Kernels& kernels);

  // Once they are made: works out who reads each layer, how far, and the memory that this takes.
  void link_layers(const Program& program);

  const Kernels& kernels;
  int fold;
  float mean[3];
  Interpolation skip;
  float skip_weight;
  std::vector<PackedLayer> layers;  // layer `i` makes value `i`, so layer 0 reads the image
  int margin = 0;                   // the largest `read_halo`, in pixels of value 0
  int wave_rows = kTile;            // of value 0; see `schedule.h`
  bool has_gates = false;
  int deepest_panel = 0;
  size_t workspace_floats = 0;
  double work_per_pixel = 0;
  double row_bytes = 0;          // about how much a full-width region's rows take
  int tallest_region = INT_MAX;  // whose rows fit in `kRowMemoryLimit`, in pixels of the image
};

}  // namespace armcuda::cpu
