#include "daemon/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>

#include <array>
#include <csignal>
#include <cstring>
#include <thread>

#include "base/process.h"
#include "base/stand_in.h"
#include "daemon/config_file.h"
#include "daemon/notices.h"
#include "daemon/pulse.h"
#include "daemon/run_lock.h"
#include "daemon/supervision.h"
#include "daemon/worker_process.h"

namespace gfraid {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// So many workers in a row may fail to start, or crash soon after it.
constexpr int kMostFailures = 5;
constexpr auto kSoon = 1min;
// After a worker that refuses to start, since what it lacked may come.
constexpr auto kRetryDelay = 2s;
constexpr std::string_view kWorker = "worker";  // For this process's next program.

std::string describe_death(int status) {
  if (!WIFSIGNALED(status)) return fmt::format("it exited with status {}", WEXITSTATUS(status));
  return fmt::format("it was ended by SIG{}", sigabbrev_np(WTERMSIG(status)));
}

FileDescriptor open_program(const std::string& path) {
  return FileDescriptor(::open(path.c_str(), O_PATH | O_CLOEXEC));
}

class Supervisor {
 public:
  Supervisor(Invocation invocation, Items keep)
      : invocation_(std::move(invocation)), keep_(std::move(keep)) {
    std::signal(SIGCHLD, SIG_DFL);
    forbid_core_dumps();
    if (std::optional<Item> worker = take(kWorker)) {
      lock_.emplace(FileDescriptor(::fcntl(item(kept::kLock).file.get(), F_DUPFD_CLOEXEC, 0)));
      worker_.emplace(std::stoi(worker->text), Channel(std::move(worker->file)));
      note_serving();
    }
  }

  void run() {
    try {
      if (!worker_) begin();
      while (!has_stopped(await_end())) start_worker();
    } catch (const Error& error) {
      give_up(error.what());
      throw;
    }
  }

 private:
  struct Ending {
    std::string death;        // Empty if it has said how it ends.
    bool was_killed = false;  // From outside, which is no sign of a fault of its own.
  };

  Item& item(std::string_view name) { return keep_[std::string(name)]; }

  std::optional<Item> take(std::string_view name) {
    auto node = keep_.extract(std::string(name));
    return node ? std::optional(std::move(node.mapped())) : std::nullopt;
  }

  bool must_stop() const { return stop_.wait_for(0ms) || keep_.contains(kept::kStopping); }

  void begin() {
    ConfigFile(directories_, invocation_.name).require_present();
    lock_.emplace(directories_, invocation_.name);
    item(kept::kLock).file = FileDescriptor(::fcntl(lock_->file().get(), F_DUPFD_CLOEXEC, 0));
    item(kept::kInstalledPath).text = std::filesystem::read_symlink("/proc/self/exe");
    item(kept::kRestarts).text = "0";
    item(kept::kProgram).file = open_program("/proc/self/exe");
    Directories::make_environment_absolute();
    std::filesystem::current_path("/");  // So as to keep no file system from being unmounted.
    start_worker();
  }

  void start_worker() {
    serving_since_.reset();
    take(kept::kLingering);
    worker_.emplace(item(kept::kProgram).file, invocation_, keep_);
  }

  // Time is counted in waits, so that a machine that was asleep or frozen has no hung worker.
  Ending await_end() {
    int64_t seconds_left = kWorkAllowance / 1s;
    bool is_listening = true;
    bool is_told_to_stop = false;
    while (true) {
      // Unless it is the first, it may hold answered writes, and so must finish its start.
      const bool may_stop = !is_told_to_stop && (serving_since_ || !has_served_);
      std::array<pollfd, 3> events{{{worker_->exit_event().get(), POLLIN},
                                    {is_listening ? worker_->channel().end().get() : -1, POLLIN},
                                    {may_stop ? stop_.event().get() : -1, POLLIN}}};
      if (may_stop && must_stop()) {
        worker_->signal(SIGTERM);
        is_told_to_stop = true;
      } else if (::poll(events.data(), events.size(), 1000) == 0) {
        --seconds_left;
      }

      const std::optional<int> status = worker_->reap();
      is_listening = worker_->channel().receive(keep_);
      if (const std::optional<Item> pulse = take(kept::kPulse); pulse && seconds_left > 0) {
        seconds_left = std::stoll(pulse->text);
      }
      if (take(kept::kServing)) note_serving();
      if (status && seconds_left <= 0) return {"it had hung"};
      if (status)
        return {describe_death(*status), WIFSIGNALED(*status) && WTERMSIG(*status) == SIGKILL};
      if (keep_.contains(kept::kLingering)) return {};
      if (seconds_left == 0) worker_->signal(SIGKILL);
      if (seconds_left == -10) {
        log::warning(
            "the worker of {} cannot exit, most likely because a disk hangs. Requests wait until "
            "that disk answers or is unplugged",
            invocation_.name);
      }
      if (serving_since_ && previous_program_) follow_worker();
    }
  }

  void note_serving() {
    has_served_ = true;
    serving_since_ = Clock::now();
    invocation_.use_up_force();
    take(kept::kDeath);
    take(kept::kReloading);
  }

  // Deals with the worker's end. If the array is to go on, readies the keep for the next.
  bool has_stopped(const Ending& ending) {
    if (take(kept::kStopped)) return true;
    if (const std::optional<Item> failure = take(kept::kFailed)) {
      if (!serving_since_) give_up_on_workers(failure->text);
      is_expected_ = must_stop();
      throw Error("{}", failure->text);
    }
    if (take(kept::kHandedOver)) {
      begin_reload();
      return false;
    }

    const std::optional<Item> refusal = take(kept::kRefused);
    const std::string reason = refusal ? refusal->text : ending.death;
    if (!has_served_) {
      is_expected_ = must_stop();
      throw Error("{}{}", refusal ? "" : "its worker died as it started: ", reason);
    }
    if (!serving_since_ && keep_.contains(kept::kReloading)) {
      undo_reload(reason);
      return false;
    }
    count_failure(ending, reason);
    if (refusal) std::this_thread::sleep_for(kRetryDelay);
    return false;
  }

  void count_failure(const Ending& ending, const std::string& reason) {
    const bool has_worked =
        serving_since_ && (ending.was_killed || Clock::now() - *serving_since_ > kSoon);
    failures_ = has_worked ? 0 : failures_ + 1;
    if (failures_ >= kMostFailures) {
      give_up_on_workers(fmt::format("{} workers in a row have failed, and the last because {}",
                                     failures_, reason));
    }
    log::error("{} has lost its worker, because {}; starting another", invocation_.name, reason);
    sd_notify(0, "STATUS=replacing its worker");
    item(kept::kRestarts).text = std::to_string(std::stoull(item(kept::kRestarts).text) + 1);
    keep_.try_emplace(std::string(kept::kDeath), reason);
  }

  [[noreturn]] void give_up_on_workers(const std::string& reason) const {
    throw Error(
        "{0} has failed, because its worker cannot be replaced: {1}. Writes that were not flushed "
        "may be lost. Unmount it, and run: gfraid start {0}",
        invocation_.name, reason);
  }

  void begin_reload() {
    failures_ = 0;
    item(kept::kReloading);
    take(kept::kReloadProblem);
    previous_program_ =
        std::exchange(item(kept::kProgram).file, open_program(item(kept::kInstalledPath).text));
  }

  // Only the new program can read what its worker has answered.
  void undo_reload(const std::string& reason) {
    log::error("{} goes back to what it ran before the reload, because {}", invocation_.name,
               reason);
    take(kept::kReloading);
    item(kept::kReloadProblem).text = reason;
    if (!keep_.contains(kept::kHandover)) item(kept::kProgram).file = std::move(previous_program_);
  }

  // Becomes the program that the worker runs. If that fails, this one can do the job too.
  void follow_worker() {
    previous_program_ = {};
    item(kWorker) = {std::to_string(worker_->pid()),
                     FileDescriptor(::fcntl(worker_->channel().end().get(), F_DUPFD_CLOEXEC, 0))};
    try {
      const auto [own_end, next_end] = pack(keep_);
      throw Error("{}", describe_errno(become(item(kept::kProgram).file, invocation_,
                                              kSupervisorOption, next_end)));
    } catch (const Error& error) {
      log::warning("the supervisor of {} stays the program that it was: {}", invocation_.name,
                   error.what());
    }
    take(kWorker);
  }

  // The device fails first, and the admin is told once the array is seen not to run.
  void give_up(const std::string& reason) {
    keep_.clear();
    if (lock_) remove_if_socket(directories_.nbd_socket(invocation_.name));
    lock_.reset();
    if (!is_expected_) report_failure(directories_, invocation_.name, reason, has_served_);
  }

  Invocation invocation_;
  Items keep_;
  const StopSignal stop_;
  const Directories directories_ = Directories::from_environment();
  std::optional<RunLock> lock_;
  std::optional<WorkerProcess> worker_;
  std::optional<Clock::time_point> serving_since_;  // Of the present worker.
  FileDescriptor previous_program_;                 // During a reload.
  int failures_ = 0;
  bool has_served_ = false;
  bool is_expected_ = false;  // The error is that of a stop, which someone is waiting for.
};

}  // namespace

void supervise(const Invocation& invocation) { Supervisor(invocation, {}).run(); }

void go_on_supervising(const Invocation& invocation, Channel earlier_self) {
  Items keep;
  std::exchange(earlier_self, {}).receive(keep);
  Supervisor(invocation, std::move(keep)).run();
}

}  // namespace gfraid
