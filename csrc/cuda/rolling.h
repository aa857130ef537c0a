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

// What the 4 kB of a kernel's parameters hold.
constexpr int kMaxLaunchBranches = 4, kMaxLaunchValues = 48;

constexpr int kNarrowestStrip = 32;
constexpr int kMaxBandRows = 16;
// Per processor. A warp needs a twelfth of the registers for its sums, inputs and weights.
constexpr int kRollingWarps = 12;

// While the output's band starts at row `top`, a value's buffer starts at row `top + reach - kept`,
// and `reach` columns left of the strip. Places and sizes count chunks of shared memory.
struct RollingValue {
  Filter filter;  // that makes it from the value before
  int reach;      // how far beyond a region it is needed
  int kept;       // rows that its reader needs from the band before
  int planes, pitch, plane_size;
  int buffer, store;  // the latter holds the kept rows between bands
};

// Where a block is. It takes the first chunks of shared memory.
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

// With no layers, it only interpolates.
struct RollingChain {
  int strip, band;  // columns and rows
  int layers, colours;
  int context;     // how far beyond a region the first layer is computed
  int staged;      // where the source pixels for the interpolation are
  int pixel_cost;  // an estimate of time, comparable between chains
  InputEncoding input;
  Skip skip;

  ARMCUDA_INLINE int staged_pitch() const { return strip + 2 * kInterpolationRadius; }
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
