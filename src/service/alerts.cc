#include "service/alerts.h"

#include <algorithm>
#include <csignal>

#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "base/threads.h"

namespace gfraid {
namespace {

using namespace std::chrono_literals;

constexpr auto kProgramDeadline = 60s;
constexpr auto kDrainDeadline = 5s;
// For each kind, so that a storm of one does not crowd out another. Every member can fail at once.
constexpr ptrdiff_t kMaxQueuedAlerts = kMaxMembers;

}  // namespace

Alerts::Alerts(std::string array_name, std::function<std::string()> program)
    : array_name_(std::move(array_name)),
      program_(std::move(program)),
      thread_(new_thread(&Alerts::serve, this)) {}

Alerts::~Alerts() {
  {
    const std::lock_guard lock(mutex_);
    stop_by_ = Clock::now() + kDrainDeadline;
  }
  changed_.notify_one();
  thread_.join();
}

void Alerts::post(Alert alert) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::count(queue_, alert.event, &Alert::event) >= kMaxQueuedAlerts) return;
  queue_.push_back(std::move(alert));
  changed_.notify_one();
}

void Alerts::send_test() {
  const std::string program = program_();
  if (program.empty()) throw Error("{} has no alert_program; set one in its config", array_name_);
  send(program, {"test", "this is a test of the alerts of " + array_name_});
}

void Alerts::serve() {
  while (const std::optional<Alert> alert = next()) {
    try {
      if (const std::string program = program_(); !program.empty()) send(program, *alert);
    } catch (const std::exception& error) {
      log::error("the {} alert was not sent: {}", alert->event, error.what());
    }
  }
}

std::optional<Alert> Alerts::next() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return stop_by_ || !queue_.empty(); });
  if (queue_.empty() || (stop_by_ && Clock::now() > *stop_by_)) return std::nullopt;
  Alert alert = std::move(queue_.front());
  queue_.pop_front();
  return alert;
}

void Alerts::send(const std::string& program, const Alert& alert) {
  ChildProcess child(
      {.arguments = {program},
       .environment = {{"GFRAID_ARRAY", array_name_},
                       {"GFRAID_EVENT", alert.event},
                       {"GFRAID_MESSAGE", printable(alert.message)},
                       {"GFRAID_SLOT", alert.slot == kNoSlot ? "" : std::to_string(alert.slot)},
                       {"GFRAID_DEVICE", alert.device}},
       .output_fd = STDERR_FILENO,
       .own_session = true});
  const Clock::time_point deadline = Clock::now() + kProgramDeadline;
  while (Clock::now() < deadline && !is_out_of_time()) {
    const std::optional<int> status = child.wait_for(100ms);
    if (status == 0) return;
    if (status) throw Error("the alert program {} ended with status {}", program, *status);
  }
  child.signal(SIGKILL);
  child.wait_for(1s);
  throw Error("the alert program {} took too long, and was killed", program);
}

bool Alerts::is_out_of_time() {
  const std::lock_guard lock(mutex_);
  return stop_by_ && Clock::now() > *stop_by_;
}

}  // namespace gfraid
