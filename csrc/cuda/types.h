// The small types that every kernel and its host side share. Nothing here needs CUDA's headers.
#pragma once

#include <cstdint>

#include "core/portable.h"

namespace armcuda::cuda {

using Stream = void*;  // a cudaStream_t

constexpr int kWarpSize = 32;
constexpr int kCacheLine = 128;
constexpr int kMaxBranches = 16;

// Activations are fp16, in planes of one chunk a pixel. Eight neighbouring pixels are then 128
// contiguous bytes, which `ldmatrix` reads without a bank conflict at any shift.
constexpr int kChunkChannels = 8;

struct alignas(16) Chunk {
  uint32_t pairs[kChunkChannels / 2];
};

inline int64_t whole_cache_lines(int64_t bytes) {
  return (bytes + kCacheLine - 1) / kCacheLine * kCacheLine;
}

struct Rect {
  int top, left, bottom, right;

  ARMCUDA_INLINE int height() const { return bottom - top; }
  ARMCUDA_INLINE int width() const { return right - left; }
  ARMCUDA_INLINE int area() const { return height() * width(); }
  ARMCUDA_INLINE bool has_row(int y) const { return y >= top && y < bottom; }
  ARMCUDA_INLINE bool has_column(int x) const { return x >= left && x < right; }
  ARMCUDA_INLINE bool has(int y, int x) const { return has_row(y) && has_column(x); }
  ARMCUDA_INLINE Rect grown(int by) const { return {top - by, left - by, bottom + by, right + by}; }
  ARMCUDA_INLINE Rect zoomed(int by) const {
    return {top * by, left * by, bottom * by, right * by};
  }
  ARMCUDA_INLINE Rect within(const Rect& other) const {
    return {most(top, other.top), most(left, other.left), least(bottom, other.bottom),
            least(right, other.right)};
  }
};

// The branch of each patch of an image.
struct BranchGrid {
  const uint8_t* branches;  // [rows][columns] on the device, or null if all are `uniform`
  int uniform;
  int patch, height, width;  // in pixels

  ARMCUDA_INLINE int rows() const { return divide_up(height, patch); }
  ARMCUDA_INLINE int columns() const { return divide_up(width, patch); }
  ARMCUDA_INLINE Rect bounds() const { return {0, 0, height, width}; }
  ARMCUDA_INLINE int at(int row, int column) const {
    return branches ? branches[row * columns() + column] : uniform;
  }
};

struct DeviceLimits {
  int processors;
  int block_shared_bytes, processor_shared_bytes;
  int64_t memory_bytes;
};

// Device memory for one call. The layer kernels choose their windows to stay within `limit` bytes.
struct Scratch {
  char* memory;  // aligned to 16 bytes
  int64_t limit;
};

// What the launches of one call have in common.
struct LaunchContext {
  const char* constants;             // the engine's packed weights and tables, on the device
  unsigned long long* work_counter;  // if not null, the multiply-adds done are added here
  uint32_t* peak;  // the bits of a float, raised to each large value that is stored
  Stream stream;
};

}  // namespace armcuda::cuda
