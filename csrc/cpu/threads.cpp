#include "cpu/threads.h"

#ifndef _WIN32
#include <pthread.h>
#endif

#include <condition_variable>
#include <exception>
#include <list>
#include <mutex>
#include <thread>

namespace armcuda::cpu {
namespace {

class Pool {
 public:
  void run(int helpers, const std::function<void()>& work) {
    Call call{work, helpers};
    std::unique_lock lock(mutex_);
    for (; thread_count_ < helpers; ++thread_count_) std::thread([this] { serve(); }).detach();
    open_calls_.push_back(&call);
    for (int helper = 0; helper < helpers; ++helper) has_call_.notify_one();
    take_part(call, lock);
    open_calls_.remove(&call);
    call.left.wait(lock, [&] { return call.working == 0; });
    if (call.error) std::rethrow_exception(call.error);
  }

 private:
  struct Call {
    const std::function<void()>& work;
    int helpers_wanted, working = 0;
    std::exception_ptr error = nullptr;
    std::condition_variable left = {};
  };

  void serve() {
    for (std::unique_lock lock(mutex_);;) {
      has_call_.wait(lock, [&] { return !open_calls_.empty(); });
      Call& call = *open_calls_.front();
      if (--call.helpers_wanted == 0) open_calls_.pop_front();
      take_part(call, lock);
      call.left.notify_one();
    }
  }

  static void take_part(Call& call, std::unique_lock<std::mutex>& lock) {
    ++call.working;
    lock.unlock();
    std::exception_ptr error;
    try {
      call.work();
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    --call.working;
    if (error) call.error = error;
  }

  std::mutex mutex_;
  std::condition_variable has_call_;
  std::list<Call*> open_calls_;
  int thread_count_ = 0;
};

// Never deleted, as its threads never end. A forked child has none of them, and may find the lock
// held, so it leaves the old pool alone and makes its own.
Pool* pool = new Pool;
#ifndef _WIN32
[[maybe_unused]] const int kRenewsOnFork =
    pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
#endif

}  // namespace

void run_on_threads(int threads, const std::function<void()>& work) {
  threads > 1 ? pool->run(threads - 1, work) : work();
}

}  // namespace armcuda::cpu
