// A narrow chain of layers in one kernel, from the user's pixels to the user's pixels.
//
// A block walks down a strip of a region, a band of rows at a time. It takes each band through all
// the layers between two buffers of shared memory, and keeps each value's last rows for the next
// band, so that no row is computed twice.
#pragma once

#include <optional>

#include "cuda/packing.h"
#include "cuda/routing.h"

namespace armcuda::cuda {

constexpr int kMaxRollingLayers = 24;
constexpr int kNarrowestStrip = 32;
constexpr int kMaxBandRows = 16;
// Per processor. A warp needs a twelfth of the registers for its sums, inputs and weights.
constexpr int kRollingWarps = 12;

// While the output's band starts at row `top`, a value's buffer starts at row `top + reach - kept`,
// and `reach` columns left of the strip. Places and sizes count chunks of shared memory.
struct RollingValue {
  int reach;  // how far beyond a region it is needed
  int kept;   // rows that its reader needs from the band before
  int planes, pitch, plane_size;
  int buffer, store;  // the latter holds the kept rows between bands
};

struct RollingPlan {
  int strip, band;  // columns and rows
  int blocks, threads, shared_bytes;
  int colours;  // where the source pixels for the interpolation are staged
  int layers;
  Entry entry;
  Exit exit;
  Filter filters[kMaxRollingLayers];
  RollingValue values[kMaxRollingLayers + 1];

  ARMCUDA_INLINE int colour_pitch() const { return strip + 2 * kInterpolationRadius; }
};

// Empty unless the program is a plain chain that fits the device.
std::optional<RollingPlan> plan_rolling(const Program& program, const DeviceLimits& limits,
                                        Constants& constants);

// Once for each device, before `run_rolling`.
void prepare_rolling(int block_shared_bytes);

void run_rolling(const RollingPlan& plan, const Images& images, const RegionList& list,
                 const Context& context);

}  // namespace armcuda::cuda
