// The real executor: a thread and an io_uring.
#pragma once

#include <liburing.h>

#include <cstddef>
#include <future>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/brief_mutex.h"
#include "base/executor.h"
#include "base/file_descriptor.h"
#include "base/task.h"

namespace gfraid {

class Reactor final : public Executor {
 public:
  // What an io_uring request reports to.
  class Completion {
   public:
    // `result` is the system call's, or a negated errno value.
    virtual void completed(int result) = 0;

   protected:
    ~Completion() = default;
  };

  // One io_uring request, to be filled in and awaited with no other suspension between:
  //
  //   Reactor::Request receive;
  //   io_uring_prep_recv(receive.sqe(), fd, data, size, 0);
  //   const int result = co_await receive;
  //
  // At a deadline it is cancelled, which gives -ECANCELED or -EINTR unless it has just ended.
  class Request final : public std::suspend_always, private Completion, private Timer {
   public:
    explicit Request(std::optional<Instant> deadline = std::nullopt)
        : sqe_(Reactor::current().next_sqe()), deadline_(deadline) {}
    Request(const Request&) = delete;
    io_uring_sqe* sqe() const { return sqe_; }

    // Acts like the deadline. Only while it is awaited, and on its reactor.
    void cancel();

    void await_suspend(std::coroutine_handle<> self);
    int await_resume() const { return result_; }

   private:
    void expired() override;
    void completed(int result) override;

    io_uring_sqe* sqe_;
    std::optional<Instant> deadline_;
    std::optional<TimerId> timer_;
    std::coroutine_handle<> coroutine_;
    int result_ = 0;
  };

  // Starts the thread, and registers `memory` for fixed-buffer I/O if the limits allow.
  // Throws Error if the kernel refuses io_uring, and ThreadShortage unless the ring gets a worker.
  explicit Reactor(std::span<std::byte> memory = {});
  // Stops the thread, without waiting for requests that a disk has not answered. Every task on it
  // must have ended.
  ~Reactor() override;

  // The reactor that is running the caller.
  static Reactor& current();

  void post(std::coroutine_handle<> coroutine) override;
  Instant now() const override { return std::chrono::steady_clock::now(); }

  // Runs `task` here and blocks until it ends. For threads that are not reactors.
  template <class T>
  T run(Task<T> task) {
    detail::TaskResult<T> result;
    std::exception_ptr exception;
    run_to_end(detail::capture(std::move(task), result, exception));
    if (exception) std::rethrow_exception(exception);
    return result.take();
  }

  // Bounds the kernel threads in which this ring's flushes and file I/O wait. For threads that are
  // not reactors.
  void limit_workers(unsigned most);

  // An entry that is submitted once the running coroutine suspends. Its user data is a
  // Completion*, or null.
  io_uring_sqe* next_sqe();
  // The index of the registered buffer that holds all of `bytes`, if one does.
  std::optional<int> fixed_buffer_index(std::span<const std::byte> bytes) const;

 private:
  void serve(std::span<std::byte> memory, std::promise<int> started, std::promise<void> ended);
  int open_ring(std::span<std::byte> memory);
  int start_first_worker();
  bool resume_ready();
  void submit_and_wait();
  void reap();
  void run_to_end(Task<> task);

  io_uring ring_{};
  std::span<std::byte> registered_;
  std::vector<std::coroutine_handle<>> ready_;
  std::vector<std::coroutine_handle<>> resuming_;

  // Other threads leave coroutines in the inbox, and write to this eventfd if the reactor sleeps.
  FileDescriptor doorbell_;
  bool doorbell_armed_ = false;
  BriefMutex mutex_;
  std::vector<std::coroutine_handle<>> inbox_;
  bool asleep_ = false;
  bool stopping_ = false;

  std::future<void> ended_;
};

// The cause and the remedy, if the kernel gives a Reactor no ring.
std::string describe_refused_ring(int error);

}  // namespace gfraid
