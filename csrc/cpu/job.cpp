#include "cpu/job.h"

#ifndef _WIN32
#include <pthread.h>
#endif

#include <algorithm>
#include <list>
#include <mutex>
#include <stdexcept>
#include <thread>

namespace armcuda::cpu {
namespace {

// Work whose workers all call one function, and have no state of their own.
class SharedSteps : public Work {
 public:
  SharedSteps(std::function<bool()> step, std::function<double()> share)
      : step_(std::move(step)), share_(std::move(share)) {}

  std::unique_ptr<Worker> new_worker() override { return std::make_unique<Stepper>(step_); }
  double share_done() override { return share_(); }

 private:
  struct Stepper : Worker {
    explicit Stepper(const std::function<bool()>& function) : function(function) {}
    bool step() override { return function(); }
    const std::function<bool()>& function;
  };

  std::function<bool()> step_;
  std::function<double()> share_;
};

}  // namespace

std::unique_ptr<Work> for_each_index(int count, int useful_threads, std::function<void(int)> run) {
  const auto next = std::make_shared<std::atomic<int>>(0);
  auto work = std::make_unique<SharedSteps>(
      [=, run = std::move(run)] {
        const int index = (*next)++;
        if (index < count) run(index);
        return index + 1 < count;
      },
      [=] { return std::min(double(*next) / (count + 1), 1.0); });
  work->useful_threads = std::min(useful_threads, count);
  return work;
}

std::unique_ptr<Work> in_steps(std::function<bool()> step) {
  auto work = std::make_unique<SharedSteps>(std::move(step), [] { return 0.0; });
  work->useful_threads = 0;
  return work;
}

class Job::Pool {
 public:
  // Never deleted, as its threads never end.
  static Pool* shared;

  std::mutex mutex;
  std::list<Job*> wanting_help;

  void add(Job& job, int helpers) {
    const std::lock_guard lock(mutex);
    for (; thread_count_ < helpers; ++thread_count_) std::thread([this] { serve(); }).detach();
    job.helpers_wanted_ = helpers;
    wanting_help.push_back(&job);
    for (int helper = 0; helper < helpers; ++helper) has_job_.notify_one();
  }

 private:
  void serve() {
    for (std::unique_lock lock(mutex);;) {
      has_job_.wait(lock, [&] { return !wanting_help.empty(); });
      Job& job = *wanting_help.front();
      if (--job.helpers_wanted_ == 0) wanting_help.pop_front();
      ++job.helpers_at_work_;
      lock.unlock();
      std::exception_ptr error;
      try {
        job.help();
      } catch (...) {
        error = std::current_exception();
      }
      lock.lock();
      if (error) job.error_ = error, job.is_stopped_ = true;
      --job.helpers_at_work_;
      job.helper_left_.notify_one();
    }
  }

  std::condition_variable has_job_;
  int thread_count_ = 0;
};

Job::Pool* Job::Pool::shared = [] {
#ifndef _WIN32
  // A forked child has none of the threads, and may find the mutex held, so it makes its own pool.
  pthread_atfork(nullptr, nullptr, [] { shared = new Pool; });
#endif
  return new Pool;
}();

Job::Job(std::unique_ptr<Work> work, int threads) : work_(std::move(work)), threads_(threads) {}

void Job::start() { invite(std::min(threads_ - 1, work_->useful_threads)); }

bool Job::advance(std::chrono::milliseconds turn) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + turn;
  invite(std::min(threads_, work_->useful_threads) - 1);
  if (!worker_has_ended_) {
    if (!worker_) worker_ = work_->new_worker();
    while (!is_stopped_ && worker_->step()) {
      if (Clock::now() >= deadline) return false;
    }
    worker_.reset();
    worker_has_ended_ = true;
  }
  if (pool_) {
    std::unique_lock lock(pool_->mutex);
    pool_->wanting_help.remove(this);
    if (!helper_left_.wait_until(lock, deadline, [&] { return !helpers_at_work_; })) return false;
    if (error_) std::rethrow_exception(error_);
  }
  if (is_stopped_) throw std::logic_error("this job was cancelled");
  return is_done_ = true;
}

void Job::cancel() {
  if (is_done_) return;
  is_stopped_ = true;
  if (pool_ == Pool::shared) {
    std::unique_lock lock(pool_->mutex);
    pool_->wanting_help.remove(this);
    helper_left_.wait(lock, [&] { return !helpers_at_work_; });
  }
  worker_.reset();
}

void Job::invite(int helpers) {
  if (pool_ || helpers <= 0) return;
  pool_ = Pool::shared;
  pool_->add(*this, helpers);
}

void Job::help() {
  const std::unique_ptr<Worker> worker = work_->new_worker();
  while (!is_stopped_ && worker->step()) continue;
}

}  // namespace armcuda::cpu
