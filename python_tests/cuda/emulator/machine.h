// A GPU made of fibres, for tests. Blocks run one after another. Within a block each warp runs as
// far ahead as barriers allow, and shared memory starts as NaN, so a missing barrier or wait shows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

struct dim3 {
  unsigned x, y, z;
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

namespace armcuda::emulator {

extern dim3 thread_index, block_index, block_size, grid_size;
extern char* shared_bytes;  // its own allocation, so AddressSanitizer guards both ends

struct Site {
  const char* file;
  int line;
};

// What one lane brings to an instruction of the whole warp, and takes away.
struct Operands {
  const void* address;
  uint32_t a[4], b[2];
  float c[4];
};

using WarpInstruction = void (*)(Operands* lanes);

Operands& own_operands();

// Waits for the warp's other lanes, which must all come to the same instruction.
void run_with_warp(WarpInstruction instruction);

// Returns whether any thread brought `flag`.
bool barrier(Site site, bool flag);

// A copy lands only when it is waited for. Until then its destination holds NaN.
void start_copy(void* to, const void* from);
void commit_copies();
void wait_for_copies(int pending, Site site);

void require_shared(const void* address, size_t bytes, const char* instruction);

[[noreturn]] void fail(const char* complaint);

void allow_shared_memory(const void* kernel, int bytes);
void launch(const void* kernel, dim3 blocks, int threads, int shared_size,
            const std::function<void()>& thread);

struct Counters {
  int64_t launches, matrix_loads, load_wavefronts, multiplies;
  // Between two barriers, a block takes as long as its busiest warp. Measured in that warp's
  // multiplies: the time of all warps, idle or not, and the time of each launch's slowest block.
  int64_t warp_time, launch_time;
};

extern Counters counters;

}  // namespace armcuda::emulator

// For tests, through ctypes.
extern "C" {
#pragma GCC visibility push(default)
// Which end of a block its warps are taken from. A race shows in at least one of the two orders.
void emulator_reverse_warps(bool reversed);
// Removes the barrier or wait on this line of the file with this name. Line 0 removes none.
void emulator_remove(const char* file, int line);
// Makes `mma` take the two halves of its weights in the wrong order, as unlike hardware might.
void emulator_misplace_fragments(bool misplaced);
void emulator_take_counters(armcuda::emulator::Counters* taken);
#pragma GCC visibility pop
}
