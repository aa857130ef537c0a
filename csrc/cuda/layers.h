// Any network, one kernel a layer, with its values in device memory.
//
// The image is cut into windows of a bounded size. A workspace holds the values of one window and
// its context, and a map of each pixel's distance from the branch's patches. A layer runs only the
// tiles within its reach of them, and a value reads as zero beyond its own reach, so context is
// paid only along the borders of a branch.
//
// Windows, reaches and distances count the pixels of value 0, after any unshuffle.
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
constexpr int kMaxReach = 256;

// A plane that a layer reads. Memory is counted in units of one plane at zoom 1.
struct PlaneSource {
  int unit;
  Distance nearest, farthest;  // it reads as zero where the map is not between these
};

struct LayerPass {
  Filter filter;
  int kernel, zoom, reach;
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
  Rect window, bounds;  // the latter includes the context, and a rim beyond the image
  Chunk* units;         // value 0 comes first
  Distance* distances;

  ARMCUDA_INLINE Chunk* unit(int index) const { return units + int64_t(index) * bounds.area(); }

  // `row` and `column` count from the corner of a value that is `zoom` times as large.
  ARMCUDA_INLINE int distance(unsigned row, unsigned column, int zoom) const {
    return distances[row / zoom * bounds.width() + column / zoom];
  }
};

ARMCUDA_INLINE bool is_within_reach(int distance, int reach) {
  return distance >= kOnBranch && distance <= kOnBranch + reach;
}

class LayeredPlan {
 public:
  LayeredPlan(const Program& program, const DeviceLimits& limits, Constants& constants);

  int64_t scratch_bytes(const BranchGrid& grid) const;
  void run(const Images& images, const BranchGrid& grid, int branch, char* scratch,
           const LaunchContext& context) const;

 private:
  int margin() const { return reach_ + kMaxRadius; }
  int64_t workspace_bytes(const Rect& window, const Rect& image) const;
  Rect first_window(const Rect& image) const;
  void run_layers(const Workspace& workspace, const BranchGrid& grid,
                  const LaunchContext& context) const;

  InputEncoding input_;
  Skip skip_;
  ResultOrder result_order_;
  std::vector<LayerPass> passes_;
  int input_planes_, reach_ = 0, units_ = 0;
  int64_t scratch_limit_;
};

// Fills the planes of value 0, and the distances, which are exact up to `reach`.
void open_workspace(const ImageView& source, const InputEncoding& input, int planes,
                    const BranchGrid& grid, int branch, int reach, const Workspace& workspace,
                    Stream stream);

// `area` is in the layer's pixels, and its corner is that of the first tile.
void run_layer(const LayerPass& pass, const Workspace& workspace, const Rect& area,
               const LaunchContext& context);

// Repeats or reflects a layer's result into the rim around `image`.
void fill_border(const LayerPass& pass, const Workspace& workspace, const Rect& image,
                 Stream stream);

}  // namespace armcuda::cuda
