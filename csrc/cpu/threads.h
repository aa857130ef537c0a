// The process's one pool of threads. Any number of calls may share it, and a fork starts a new one.
#pragma once

#include <algorithm>
#include <atomic>
#include <functional>

namespace armcuda::cpu {

// Calls `work` on this thread, and on up to `threads - 1` others as they come free. One call alone
// must be able to do all of the work. Rethrows what any of them threw.
void run_on_threads(int threads, const std::function<void()>& work);

// Calls `job(index)` for each index, in order of starting.
template <typename Job>
void run_jobs(int count, int threads, Job job) {
  std::atomic<int> next = 0;
  run_on_threads(std::min(threads, count), [&] {
    for (int index; (index = next++) < count;) job(index);
  });
}

}  // namespace armcuda::cpu
