#include "emulator/machine.h"

#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace armcuda::emulator {

dim3 thread_index, block_index, block_size, grid_size;
char* shared_bytes;
Counters counters;

namespace {

constexpr int kLanes = 32, kMaxThreads = 1024, kMaxGridSide = 65535, kCopyBytes = 16;
constexpr int kDefaultSharedBytes = 48 * 1024;
constexpr size_t kStackBytes = 128 * 1024;

using Registers = void* [5];  // of __builtin_setjmp: many times faster than swapcontext

enum class State { kReady, kAtInstruction, kAtBarrier, kExited };

struct Copy {
  void* to;
  const void* from;  // null for zeros
  int group;
};

struct Fibre {
  Registers registers;
  State state;
  WarpInstruction instruction;
  Site site;
  bool flag;
  int groups;  // committed so far
  std::vector<Copy> copies;
  std::unique_ptr<char[]> stack;
};

Fibre fibres[kMaxThreads];
Operands operands[kMaxThreads];
Registers scheduler;
const std::function<void()>* thread_body;
size_t shared_limit;
bool any_flag, reversed_warps;
std::string removed_file;
int removed_line;
std::map<const void*, int> allowed_shared;

Fibre& current() { return fibres[thread_index.x]; }

[[gnu::noipa]] void jump(Registers to) { __builtin_longjmp(to, 1); }

[[gnu::noipa]] void switch_to(Registers from, Registers to) {
  if (__builtin_setjmp(from) == 0) jump(to);
}

void suspend(State state) {
  current().state = state;
  switch_to(current().registers, scheduler);
}

void fibre_main() {
  while (true) {
    suspend(State::kExited);
    (*thread_body)();
    if (!current().copies.empty()) fail("a thread ended with a copy in flight");
  }
}

[[gnu::noipa]] void create_fibre(int index) {
  Fibre& fibre = fibres[index];
  fibre.stack.reset(new char[kStackBytes]);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = fibre.stack.get();
  context.uc_stack.ss_size = kStackBytes;
  makecontext(&context, fibre_main, 0);
  thread_index.x = index;
  if (__builtin_setjmp(scheduler) == 0) setcontext(&context);
}

// Until every lane has come to a barrier or ended.
void run_warp(int warp) {
  Fibre* const lanes = fibres + warp * kLanes;
  while (true) {
    int waiting = 0;
    for (int lane = 0; lane < kLanes; ++lane) {
      thread_index.x = warp * kLanes + lane;
      if (lanes[lane].state == State::kReady) switch_to(scheduler, lanes[lane].registers);
      waiting += lanes[lane].state == State::kAtInstruction &&
                 lanes[lane].instruction == lanes[0].instruction;
    }
    if (waiting < kLanes) break;
    lanes[0].instruction(operands + warp * kLanes);
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane].state = State::kReady;
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    if (lanes[lane].state == State::kAtInstruction) fail("a warp diverged at a warp instruction");
  }
}

// Returns its time, as `Counters` measures it.
int64_t run_block(int threads) {
  const int warps = threads / kLanes;
  int64_t time = 0;
  for (int index = 0; index < threads; ++index) fibres[index].groups = 0;
  do {
    for (int index = 0; index < threads; ++index) fibres[index].state = State::kReady;
    int64_t busiest = 0;
    for (int warp = 0; warp < warps; ++warp) {
      const int64_t before = counters.multiplies;
      run_warp(reversed_warps ? warps - 1 - warp : warp);
      busiest = std::max(busiest, counters.multiplies - before);
    }
    time += busiest;
    any_flag = false;
    for (int index = 0; index < threads; ++index) {
      const Fibre &fibre = fibres[index], &first = fibres[0];
      if (fibre.state != first.state ||
          (fibre.state == State::kAtBarrier && fibre.site.line != first.site.line)) {
        fail("a block diverged at a barrier");
      }
      any_flag |= fibre.flag;
    }
  } while (fibres[0].state == State::kAtBarrier);
  counters.warp_time += time * warps;
  return time;
}

bool is_removed(Site site) {
  return site.line == removed_line && std::filesystem::path(site.file).filename() == removed_file;
}

}  // namespace

void fail(const char* complaint) {
  std::fprintf(stderr, "emulator: %s (block %u, %u, %u)\n", complaint, block_index.x, block_index.y,
               block_index.z);
  std::_Exit(1);
}

Operands& own_operands() { return operands[thread_index.x]; }

void run_with_warp(WarpInstruction instruction) {
  current().instruction = instruction;
  suspend(State::kAtInstruction);
}

bool barrier(Site site, bool flag) {
  if (is_removed(site)) return flag;
  current().site = site, current().flag = flag;
  suspend(State::kAtBarrier);
  return any_flag;
}

void require_shared(const void* address, size_t bytes, const char* instruction) {
  const size_t offset = uintptr_t(address) - uintptr_t(shared_bytes);
  if (offset > shared_limit || offset + bytes > shared_limit || offset % bytes != 0) {
    fail((std::string(instruction) + " is misaligned or outside shared memory").c_str());
  }
}

void start_copy(void* to, const void* from) {
  require_shared(to, kCopyBytes, "cp.async");
  if (uintptr_t(from) % kCopyBytes != 0) fail("the source of cp.async is misaligned");
  std::memset(to, 0xff, kCopyBytes);
  current().copies.push_back({to, from, current().groups});
}

void commit_copies() { ++current().groups; }

void wait_for_copies(int pending, Site site) {
  if (is_removed(site)) return;
  std::vector<Copy>& copies = current().copies;
  auto copy = copies.begin();
  for (; copy != copies.end() && copy->group < current().groups - pending; ++copy) {
    // AddressSanitizer intercepts these calls.
    copy->from ? std::memcpy(copy->to, copy->from, kCopyBytes)
               : std::memset(copy->to, 0, kCopyBytes);
  }
  copies.erase(copies.begin(), copy);
}

void allow_shared_memory(const void* kernel, int bytes) { allowed_shared[kernel] = bytes; }

void launch(const void* kernel, dim3 blocks, int threads, int shared_size,
            const std::function<void()>& thread) {
  if (threads < kLanes || threads > kMaxThreads || threads % kLanes != 0) fail("bad block size");
  if (int(blocks.x) < 1 || std::min(blocks.y, blocks.z) < 1 ||
      std::max(blocks.y, blocks.z) > kMaxGridSide) {
    fail("bad grid size");
  }
  if (shared_size > std::max(allowed_shared[kernel], kDefaultSharedBytes)) {
    fail("more shared memory than the kernel has opted in to");
  }
  for (int index = 0; index < threads; ++index) {
    if (!fibres[index].stack) create_fibre(index);
  }
  ++counters.launches;
  const std::unique_ptr<char[]> shared(new char[shared_size]);
  shared_bytes = shared.get(), shared_limit = shared_size;
  thread_body = &thread, grid_size = blocks, block_size = threads;
  int64_t slowest = 0;
  for (unsigned index = 0; index < blocks.x * blocks.y * blocks.z; ++index) {
    block_index = {index % blocks.x, index / blocks.x % blocks.y, index / blocks.x / blocks.y};
    std::memset(shared_bytes, 0xff, shared_size);
    slowest = std::max(slowest, run_block(threads));
  }
  counters.launch_time += slowest;
}

}  // namespace armcuda::emulator

using namespace armcuda::emulator;

void emulator_reverse_warps(bool reversed) { reversed_warps = reversed; }

void emulator_remove(const char* file, int line) { removed_file = file, removed_line = line; }

void emulator_take_counters(Counters* taken) { *taken = std::exchange(counters, {}); }
