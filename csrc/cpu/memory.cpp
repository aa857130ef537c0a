#include "cpu/memory.h"

#include <algorithm>
#include <atomic>

#include "cpu/span.h"

namespace armcuda::cpu {
namespace {

constexpr size_t kChunkFloats = 1 << 20;

// No lock: a fork would copy it held.
std::atomic<std::vector<Scratch::Chunk>*> pools[2][256];

}  // namespace

Scratch::Scratch(Use use) : use_(use) {
  for (auto& slot : pools[use_]) {
    if (slot.load(std::memory_order_relaxed)) chunks_.reset(slot.exchange(nullptr));
    if (chunks_) return;
  }
  chunks_ = std::make_unique<std::vector<Chunk>>();
}

Scratch::~Scratch() {
  for (auto& slot : pools[use_]) {
    std::vector<Chunk>* empty = nullptr;
    if (slot.compare_exchange_strong(empty, chunks_.get())) {
      static_cast<void>(chunks_.release());
      return;
    }
  }
}

float* Scratch::take(size_t count) {
  count = (count + kMaxLanes - 1) / kMaxLanes * kMaxLanes;
  for (;; ++chunk_, used_ = 0) {
    if (chunk_ == chunks_->size()) {
      const size_t size = std::max(count, kChunkFloats);
      chunks_->push_back({aligned_floats(size), size});
    }
    Chunk& chunk = (*chunks_)[chunk_];
    if (used_ + count <= chunk.size) return chunk.floats.get() + (used_ += count) - count;
  }
}

}  // namespace armcuda::cpu
