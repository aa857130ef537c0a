// Any network, with one kernel for each layer and its values in device memory.
//
// The image is cut into windows of a bounded size. A workspace holds the values of one window and
// its halo, and a map of each pixel's distance from the branch's patches. A layer runs only the
// tiles within its halo of those patches, and a value reads as zero beyond its own halo. So a halo
// is paid for only along the borders of a branch or of a window.
//
// A deep network's body has a wide halo and wants large windows. Its tail, from the first pixel
// shuffle on, takes most of the memory but has a narrow halo. So the tail is a second section,
// which runs in small windows inside each of the body's.
//
// Windows, halos and distances count the pixels of value 0, after any unshuffle.
#pragma once

#include <vector>

#include "cuda/packing.h"

namespace armcuda::cuda {

constexpr int kTileSide = 16;
constexpr int kMaxRadius = 4;
constexpr int kCopyStages = 3;
constexpr int kMaxStageChunks = 1024;  // all stages then fit in 48 kB, which needs no opting in

// The map holds one of these codes, or kOnBranch plus a distance.
using Distance = uint16_t;
constexpr int kDistanceBits = 10;
constexpr int kOutsideImage = 0, kOnBranch = 1;
constexpr int kOutsideWorkspace = (1 << kDistanceBits) - 1, kFarAway = kOutsideWorkspace - 1;
constexpr int kMaxHalo = 256;

// A plane that a layer reads. Memory is counted in units of one plane at zoom 1.
struct PlaneSource {
  int unit;
  Distance nearest, farthest;  // it reads as zero where the map is not between these
};

struct LayerPass {
  PackedLayer packed;
  int kernel, zoom, halo;
  int sources;  // byte offset in the constants of [slices][planes] `PlaneSource`
  int planes, stage_planes, stage_steps;
  int upscale, tile_count;
  // The values here are named by their first units.
  int result, gate;  // the latter may be kNoGate
  bool gate_adds_sum;
  int addend_count;
  Addend addends[kMaxAddends];
  Border border;  // of the result

  ARMCUDA_INLINE int input_side() const { return kTileSide + kernel - 1; }
  ARMCUDA_INLINE int stage_chunks() const { return stage_planes * input_side() * input_side(); }
};

struct Workspace {
  Rect window, bounds;  // the latter includes the halo, and padding beyond the image
  Chunk* units;         // value 0 comes first
  Distance* distances;

  ARMCUDA_INLINE Chunk* unit(int index) const { return units + int64_t(index) * bounds.area(); }

  // `row` and `column` count from the corner of a value that is `zoom` times as large.
  ARMCUDA_INLINE int distance(unsigned row, unsigned column, int zoom) const {
    return distances[row / zoom * bounds.width() + column / zoom];
  }
};

ARMCUDA_INLINE bool is_within_halo(int distance, int halo) {
  return distance >= kOnBranch && distance <= kOnBranch + halo;
}

// Planes that the tail takes over from the body, by their first unit in each workspace.
struct Handover {
  int from, to, planes;
};

// Consecutive layers that share a workspace.
struct Section {
  std::vector<LayerPass> passes;
  std::vector<Handover> handovers;
  int halo, units;

  int margin() const { return halo + kMaxRadius; }
};

class LayeredPlan {
 public:
  LayeredPlan(const Program& program, Constants& constants);

  // The size of each section's windows, as a rectangle at the origin.
  std::vector<Rect> window_sizes(const BranchGrid& grid, int64_t scratch_limit) const;
  int64_t scratch_bytes(const BranchGrid& grid, int64_t scratch_limit) const;
  void run(const Images& images, const BranchGrid& grid, int branch, const Scratch& scratch,
           const LaunchContext& context) const;

 private:
  InputEncoding input_;
  Skip skip_;
  ResultOrder result_order_;
  int input_planes_;
  std::vector<Section> sections_;  // the whole network, or its body and its tail
};

// Fills the planes of value 0, and the distances, which are exact up to `halo`.
void open_workspace(const ImageView& source, const InputEncoding& input, int planes,
                    const BranchGrid& grid, int branch, int halo, const Workspace& workspace,
                    Stream stream);

// The bounds of `to` lie within those of `from`.
void copy_planes(const Handover& handover, const Workspace& from, const Workspace& to,
                 Stream stream);

// `area` is in the layer's pixels, and its corner is that of the first tile.
void run_layer(const LayerPass& pass, const Workspace& workspace, const Rect& area,
               const LaunchContext& context);

// Repeats or reflects a layer's result into the padding around `image`.
void fill_border(const LayerPass& pass, const Workspace& workspace, const Rect& image,
                 Stream stream);

}  // namespace armcuda::cuda
