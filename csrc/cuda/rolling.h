// Narrow chains of layers in one kernel, from the user's pixels to the user's pixels.
//
// A block walks down a strip of a region, a band of rows at a time. It takes each band through all
// the layers in shared memory, and keeps each value's last rows for the next band, so that no row
// is computed twice. One launch runs several branches, whose work its blocks share by cost.
#pragma once

#include <optional>

#include "cuda/packing.h"
#include "cuda/routing.h"

namespace armcuda::cuda {

// As many as fit in the 4 kB of a kernel's parameters.
constexpr int kMaxLaunchBranches = 4, kMaxLaunchValues = 48;

constexpr int kNarrowestStrip = 32;
constexpr int kMaxBandRows = 16;
// On each multiprocessor. A warp needs a twelfth of its registers for sums, inputs and weights.
constexpr int kRollingWarps = 12;

// While the output's band starts at row `top`, a value's buffer starts at row `top + halo -
// overlap`, and `halo` columns left of the strip. Places and sizes count chunks of shared memory.
struct RollingValue {
  PackedLayer packed;  // that makes it from the value before
  int halo;            // how far beyond a region it is needed
  int overlap;         // rows that its reader needs from the band before
  int planes, pitch, plane_size;
  int buffer, store;  // the latter holds the overlap rows between bands
};

// The band that a block is working on. It is stored at the start of shared memory.
struct Band {
  int branch;  // of the launch
  int part;    // counts the strips of the branch's regions
  Rect strip;
  int top;  // the row at which the output's band starts

  // The output's pixels that are in the strip.
  ARMCUDA_INLINE Rect area(int rows) const {
    return Rect{top, strip.left, top + rows, strip.right}.within(strip);
  }
};

// A chain with no layers only interpolates.
struct RollingChain {
  int strip, band;  // columns and rows
  int layers, colours;
  int context;     // how far beyond a region the first layer is computed
  int cached;      // where the source pixels for the interpolation are
  int pixel_cost;  // an estimate of time, comparable between chains
  InputEncoding input;
  Skip skip;

  ARMCUDA_INLINE int cached_pitch() const { return strip + 2 * kInterpolationRadius; }
};

struct RollingPlan {
  RollingChain chain;
  std::vector<RollingValue> values;  // the image, then one for each layer
  int shared_bytes;
};

// How each processor is divided, alike for all the branches of an engine.
struct RollingBlocks {
  int count, warps, shared_limit;
};

RollingBlocks plan_blocks(const std::vector<Program>& programs, const DeviceLimits& limits);

// Empty unless the program is a plain chain that fits a block.
std::optional<RollingPlan> plan_rolling(const Program& program, const RollingBlocks& blocks,
                                        Constants& constants);

struct RollingBranch {
  RollingChain chain;
  int first_value;
  RegionList list;
};

struct RollingLaunch {
  int branch_count, value_count, shared_bytes;
  RollingBranch branches[kMaxLaunchBranches];
  RollingValue values[kMaxLaunchValues];

  // False if there is no room for it.
  bool add(const RollingPlan& plan, const RegionList& list);
};

// Once for each device, before `run_rolling`.
void prepare_rolling(int block_shared_bytes);

void run_rolling(const RollingLaunch& work, const RollingBlocks& blocks, const Images& images,
                 const LaunchContext& context);

}  // namespace armcuda::cuda
