// Aligned buffers, and the scratch memory that threads keep between calls.
#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <vector>

namespace armcuda::cpu {

constexpr std::align_val_t kCacheLine{64};

struct AlignedDelete {
  void operator()(float* floats) const { ::operator delete(floats, kCacheLine); }
};

using AlignedFloats = std::unique_ptr<float[], AlignedDelete>;

inline AlignedFloats aligned_floats(size_t count) {
  return AlignedFloats(static_cast<float*>(::operator new(count * sizeof(float), kCacheLine)));
}

// Uninitialised memory, all given back at once. It is borrowed from a pool, as fresh pages would
// cost a small image more than its arithmetic.
class Scratch {
 public:
  // A pool for each use, so that the many workspaces do not all grow to the size of the rows.
  enum Use { kWorkspace, kRows };

  explicit Scratch(Use use);
  ~Scratch();

  float* take(size_t count);

  struct Chunk {
    AlignedFloats floats;
    size_t size;
  };

 private:
  Use use_;
  std::unique_ptr<std::vector<Chunk>> chunks_;
  size_t chunk_ = 0, used_ = 0;
};

}  // namespace armcuda::cpu
