// Any network, one kernel a layer, with its values in device memory.
//
// The image is cut into windows of a bounded size. A window's values are planes over its frame: the
// window and its context. A map gives each pixel's distance from the branch's patches. A layer runs
// only the tiles within its reach of them, and a value reads as zero beyond its own, so context is
// paid only along the borders of a branch.
#pragma once

#include <vector>

#include "cuda/packing.h"

namespace armcuda::cuda {

constexpr int kTileSide = 16;
constexpr int kMaxRadius = 4;
constexpr int kCopyStages = 3;
constexpr int kMaxStageChunks = 1024;  // all stages then fit in 48 kB, which needs no opting in
constexpr int kMaxFrameSide = 1024;    // a pixel's index in a plane then fits 24 bits at any zoom

// Distances that no layer reaches. Only the image's own plane has values outside the image.
constexpr int kFarAway = 253, kOutsideImage = 254, kOutsideFrame = 255;

// Memory is counted in units of one plane at zoom 1. Reaches and distances count image pixels.
struct PlaneSource {
  int unit, reach;
};

struct LayerPass {
  Filter filter;
  int kernel, zoom, reach;
  int sources;  // byte offset in the constants of [slices][planes] `PlaneSource`
  int planes, stage_planes, stage_steps;
  int residual, result;  // first units; the former may be -1
  int upscale, tile_count;

  ARMCUDA_INLINE int input_side() const { return kTileSide + kernel - 1; }
  ARMCUDA_INLINE int stage_chunks() const { return stage_planes * input_side() * input_side(); }
};

struct Frame {
  Rect window, bounds;
  Chunk* units;  // the first is the image's plane
  uint8_t* distances;

  ARMCUDA_INLINE Chunk* unit(int index) const { return units + int64_t(index) * bounds.area(); }
};

class LayeredPlan {
 public:
  LayeredPlan(const Program& program, const DeviceLimits& limits, Constants& constants);

  int64_t scratch_bytes(int height, int width) const;
  void run(const Images& images, const BranchGrid& grid, int branch, char* scratch,
           const Context& context) const;

 private:
  int margin() const { return reach_ + kMaxRadius; }
  int64_t frame_bytes(int64_t pixels) const { return pixels * (units_ * sizeof(Chunk) + 1); }
  int64_t largest_frame(const Rect& window, int height, int width) const;
  Rect first_window(int height, int width) const;

  Entry entry_;
  Exit exit_;
  std::vector<LayerPass> passes_;
  int reach_ = 0, units_ = 0, last_upscale_;
  int64_t scratch_limit_;
};

// Fills the image's plane and the distances, which are exact up to `reach`.
void open_frame(const ImageView& source, const Entry& entry, const BranchGrid& grid, int branch,
                int reach, const Frame& frame, Stream stream);

// `area` is in the layer's pixels, and its corner is that of the first tile.
void run_layer(const LayerPass& pass, const Frame& frame, const Rect& area, const Context& context);

}  // namespace armcuda::cuda
