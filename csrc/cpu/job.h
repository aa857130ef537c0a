// How all long work runs: in short steps, on the calling thread and on one shared pool of threads.
// Between steps the caller can return to Python, which reports progress and may cancel the rest.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <memory>

namespace armcuda::cpu {

// One thread's part in some work. It may be dropped after any step.
class Worker {
 public:
  virtual ~Worker() = default;

  // Works for some milliseconds at most, and returns whether to go on. A step may wait for another
  // thread's step to end, but never for one to begin.
  virtual bool step() = 0;
};

// It is done once all of its workers have ended, and one worker alone must be able to do it all.
class Work {
 public:
  virtual ~Work() = default;

  virtual std::unique_ptr<Worker> new_worker() = 0;
  virtual double share_done() = 0;

  int useful_threads = 1;  // any more would not repay the time that it takes to wake them
};

// Calls `run` once for each index, from as many as `useful_threads` at a time.
std::unique_ptr<Work> for_each_index(int count, int useful_threads, std::function<void(int)> run);

// Calls `step` on the calling thread until it returns false. Its progress is unknown, and stays at
// 0.
std::unique_ptr<Work> in_steps(std::function<bool()> step);

// Work under way. One thread drives a job, and any number of jobs may share the pool.
class Job {
 public:
  Job(std::unique_ptr<Work> work, int threads);
  ~Job() { cancel(); }

  // Lets the pool begin while this thread does something else.
  void start();

  // Works for about this long, and returns whether all is done. The pool goes on either way.
  // Rethrows what any thread threw.
  bool advance(std::chrono::milliseconds turn);

  // Returns once no thread touches the work any more.
  void cancel();

  bool is_done() const { return is_done_; }
  double share_done() { return work_->share_done(); }

 private:
  class Pool;

  void invite(int helpers);
  void help();

  std::unique_ptr<Work> work_;
  std::unique_ptr<Worker> worker_;  // the calling thread's
  int threads_;
  bool worker_has_ended_ = false, is_done_ = false;
  std::atomic<bool> is_stopped_ = false;
  Pool* pool_ = nullptr;  // null until helpers are invited
  // The pool's mutex guards these.
  int helpers_wanted_ = 0, helpers_at_work_ = 0;
  std::exception_ptr error_;
  std::condition_variable helper_left_;
};

}  // namespace armcuda::cpu
