#include "base/reactor.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/check.h"
#include "base/error.h"
#include "base/log.h"
#include "base/threads.h"
#include "base/units.h"

namespace gfraid {
namespace {

constexpr unsigned kSubmissionEntries = 1024;
constexpr unsigned kCompletionEntries = 8192;
// The time that the kernel takes to register a buffer grows with the square of its size.
constexpr size_t kFixedBufferLimitBytes = 32 * kMiB;
constexpr uint64_t kDoorbellTag = 1;
constexpr int kFirstWorkerSeconds = 10;

thread_local Reactor* current_reactor = nullptr;

detail::Detached run_on(Executor& executor, Task<> task, std::promise<void> ended) {
  co_await detail::MoveTo(executor);
  {
    Task<> owned = std::move(task);
    co_await owned;
  }
  ended.set_value();
}

void set_most_workers(io_uring& ring, unsigned most) {
  std::array<unsigned, 2> for_files_and_others = {most, 0};
  io_uring_register_iowq_max_workers(&ring, for_files_and_others.data());
}

Task<> set_most_workers_later(io_uring& ring, unsigned most) {
  set_most_workers(ring, most);
  co_return;
}

}  // namespace

void Reactor::Request::await_suspend(std::coroutine_handle<> self) {
  coroutine_ = self;
  io_uring_sqe_set_data(sqe_, static_cast<Completion*>(this));
  if (deadline_) timer_ = current().start_timer(*deadline_, *this);
}

void Reactor::Request::expired() {
  timer_.reset();
  cancel();
}

void Reactor::Request::cancel() {
  io_uring_prep_cancel(current().next_sqe(), static_cast<Completion*>(this), 0);
}

void Reactor::Request::completed(int result) {
  if (timer_) current().cancel_timer(*timer_);
  result_ = result;
  coroutine_.resume();
}

Reactor::Reactor(std::span<std::byte> memory) : doorbell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!doorbell_) throw Error("cannot make an eventfd: {}; raise ulimit -n", describe_errno(errno));
  std::promise<int> started;
  std::future<int> result = started.get_future();
  std::promise<void> ended;
  ended_ = ended.get_future();
  // It cannot be joined: the kernel keeps an exiting thread until its ring's workers have returned.
  new_thread(&Reactor::serve, this, memory, std::move(started), std::move(ended)).detach();
  if (const int error = -result.get(); error != 0) {
    ended_.wait();
    if (error == ECANCELED) throw ThreadShortage();
    throw Error("{}", describe_refused_ring(error));
  }
}

std::string describe_refused_ring(int error) {
  const char* remedy =
      "gfraid needs Linux 5.15 or later with io_uring allowed (see the sysctl "
      "kernel.io_uring_disabled and, in a container, its seccomp profile)";
  if (error == ENOMEM) remedy = "some kernels count it as locked memory, so raise ulimit -l";
  if (error == EMFILE) remedy = "raise ulimit -n";
  return fmt::format("cannot set up io_uring: {}; {}", describe_errno(error), remedy);
}

Reactor::~Reactor() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  eventfd_write(doorbell_.get(), 1);
  ended_.wait();
}

Reactor& Reactor::current() {
  GFRAID_CHECK(current_reactor != nullptr);
  return *current_reactor;
}

void Reactor::post(std::coroutine_handle<> coroutine) {
  if (current_reactor == this) {
    ready_.push_back(coroutine);
    return;
  }
  const std::lock_guard lock(mutex_);
  inbox_.push_back(coroutine);
  if (std::exchange(asleep_, false)) eventfd_write(doorbell_.get(), 1);
}

void Reactor::run_to_end(Task<> task) {
  GFRAID_CHECK(current_reactor == nullptr);
  std::promise<void> ended;
  const std::future<void> end = ended.get_future();
  run_on(*this, std::move(task), std::move(ended));
  end.wait();
}

void Reactor::limit_workers(unsigned most) { run(set_most_workers_later(ring_, most)); }

io_uring_sqe* Reactor::next_sqe() {
  GFRAID_CHECK_ON(*this);
  io_uring_sqe* sqe = nullptr;
  while ((sqe = io_uring_get_sqe(&ring_)) == nullptr) io_uring_submit(&ring_);
  *sqe = {};
  return sqe;
}

std::optional<int> Reactor::fixed_buffer_index(std::span<const std::byte> bytes) const {
  const size_t first =
      reinterpret_cast<uintptr_t>(bytes.data()) - reinterpret_cast<uintptr_t>(registered_.data());
  if (first >= registered_.size()) return std::nullopt;
  const size_t index = first / kFixedBufferLimitBytes;
  const size_t end = std::min(registered_.size(), (index + 1) * kFixedBufferLimitBytes);
  if (first + bytes.size() > end) return std::nullopt;
  return static_cast<int>(index);
}

void Reactor::serve(std::span<std::byte> memory, std::promise<int> started,
                    std::promise<void> ended) {
  current_reactor = this;
  make_current();
  const int result = open_ring(memory);
  started.set_value(result);
  if (result != 0) return ended.set_value();

  while (resume_ready()) {
    submit_and_wait();
    reap();
    expire_timers();
  }
  io_uring_queue_exit(&ring_);
  ended.set_value();
}

int Reactor::open_ring(std::span<std::byte> memory) {
  int result = -EINVAL;
  // DEFER_TASKRUN, which runs completion work only in our own system calls, needs Linux 6.1.
  for (const unsigned flags : {IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN, 0U}) {
    io_uring_params params{.cq_entries = kCompletionEntries, .flags = flags | IORING_SETUP_CQSIZE};
    if (result == -EINVAL) result = io_uring_queue_init_params(kSubmissionEntries, &ring_, &params);
  }
  if (result != 0) return result;
  // A forked child's mapping of the ring would keep its requests, and so their files, open after
  // this process has died.
  io_uring_ring_dontfork(&ring_);
  // Flushes and many other requests block in io_uring's worker threads, of which there are only a
  // few by default. A hung disk would take them all, and the others would then time out too.
  set_most_workers(ring_, kCompletionEntries);
  if (result = start_first_worker(); result != 0) {
    io_uring_queue_exit(&ring_);
    return result;
  }
  if (memory.empty()) return 0;

  std::vector<iovec> parts;
  for (size_t at = 0; at < memory.size(); at += kFixedBufferLimitBytes) {
    parts.push_back({&memory[at], std::min(kFixedBufferLimitBytes, memory.size() - at)});
  }
  result = io_uring_register_buffers(&ring_, parts.data(), static_cast<unsigned>(parts.size()));
  if (result == 0) {
    registered_ = memory;
  } else {
    log::debug("I/O buffers are not registered: {}", describe_errno(-result));
  }
  return 0;
}

// The kernel cancels a ring's requests if the ring has no worker thread and none can be started.
// But it never retires the last worker, so from here on a shortage of threads only makes requests
// wait their turn.
int Reactor::start_first_worker() {
  io_uring_sqe* sqe = next_sqe();
  io_uring_prep_nop(sqe);
  io_uring_sqe_set_flags(sqe, IOSQE_ASYNC);
  io_uring_submit(&ring_);
  // Older kernels keep trying to start the worker instead of cancelling, hence the timeout.
  __kernel_timespec timeout{.tv_sec = kFirstWorkerSeconds};
  io_uring_cqe* cqe = nullptr;
  int result = -EINTR;
  while (result == -EINTR) result = io_uring_wait_cqe_timeout(&ring_, &cqe, &timeout);
  if (result != 0) return result == -ETIME ? -ECANCELED : result;
  result = cqe->res;
  io_uring_cqe_seen(&ring_, cqe);
  return result;
}

// Returns false when it is time to stop.
bool Reactor::resume_ready() {
  resuming_.swap(ready_);
  {
    const std::lock_guard lock(mutex_);
    if (stopping_) return false;
    asleep_ = false;
    resuming_.insert(resuming_.end(), inbox_.begin(), inbox_.end());
    inbox_.clear();
  }
  for (const std::coroutine_handle<> coroutine : resuming_) coroutine.resume();
  resuming_.clear();
  return true;
}

void Reactor::submit_and_wait() {
  if (!std::exchange(doorbell_armed_, true)) {
    io_uring_sqe* sqe = next_sqe();
    io_uring_prep_poll_add(sqe, doorbell_.get(), POLLIN);
    io_uring_sqe_set_data64(sqe, kDoorbellTag);
  }
  bool idle = false;
  if (ready_.empty()) {
    const std::lock_guard lock(mutex_);
    idle = asleep_ = inbox_.empty();
  }

  if (!idle) {
    io_uring_submit_and_get_events(&ring_);
  } else if (const std::optional<Instant> wake = next_timer()) {
    const int64_t ns = std::max(*wake - now(), Duration(0)).count();
    __kernel_timespec timeout{.tv_sec = ns / std::nano::den, .tv_nsec = ns % std::nano::den};
    io_uring_cqe* first = nullptr;
    io_uring_submit_and_wait_timeout(&ring_, &first, 1, &timeout, nullptr);
  } else {
    io_uring_submit_and_wait(&ring_, 1);
  }
}

void Reactor::reap() {
  for (unsigned count = io_uring_cq_ready(&ring_); count > 0; --count) {
    io_uring_cqe* cqe = nullptr;
    if (io_uring_peek_cqe(&ring_, &cqe) != 0) return;
    const bool doorbell = io_uring_cqe_get_data64(cqe) == kDoorbellTag;
    auto* completion = static_cast<Completion*>(io_uring_cqe_get_data(cqe));
    const int result = cqe->res;
    io_uring_cqe_seen(&ring_, cqe);

    if (doorbell) {
      eventfd_t rings = 0;
      eventfd_read(doorbell_.get(), &rings);
      doorbell_armed_ = false;
    } else if (completion != nullptr) {
      completion->completed(result);
    }
  }
}

}  // namespace gfraid
