#include "daemon/alerts.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "base/log.h"
#include "base/text.h"
#include "base/threads.h"

namespace gfraid {
namespace {

using namespace std::chrono_literals;

constexpr auto kDrainDeadline = 5s;
constexpr auto kReadinessInterval = 5s;
constexpr std::chrono::milliseconds kMaxRetryDelay = 1h;
// The limit is for each kind of event, so that a storm of one kind does not crowd out another. It
// allows for every member failing at once.
constexpr ptrdiff_t kMaxQueuedAlerts = kMaxMembers;

// Mail and terminals are read by people, so they get no routine events, and each recurring event at
// most once in kRecurrenceInterval.
constexpr std::array<std::string_view, 5> kRoutineEvents = {
    "rebuild_done", "scrub_done", "grow_done", "member_returned", "spare_moved"};
constexpr std::array<std::string_view, 4> kRecurringEvents = {"corruption_found", "data_lost",
                                                              "member_slow", "array_stalled"};
constexpr auto kRecurrenceInterval = 1h;
// So that they do not push all else out of the history.
constexpr auto kRecurrenceIntervalInHistory = 1min;

std::chrono::milliseconds delay_after(int failed_tries, std::chrono::milliseconds delay) {
  while (--failed_tries > 0 && delay < kMaxRetryDelay) delay *= 2;
  return std::min(delay, kMaxRetryDelay);
}

bool say_the_same(const Alert& one, const Alert& other) {
  return one.event == other.event && printable(one.message) == printable(other.message);
}

}  // namespace

Alerts::Alerts(AlertSettings settings)
    : settings_(std::move(settings)),
      spool_(settings_.spool_folders),
      thread_(new_thread(&Alerts::serve, this)) {}

Alerts::~Alerts() {
  if (thread_.joinable()) finish(kDrainDeadline);
}

void Alerts::post(Alert alert) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::count(posted_, alert.event, &Alert::event) >= kMaxQueuedAlerts) return;
  posted_.push_back(std::move(alert));
  changed_.notify_one();
}

void Alerts::record(Alert event) {
  event.is_only_history = true;
  post(std::move(event));
}

void Alerts::send_test() const {
  AlertSender(settings_.array_name, settings_.recipients()).send_test();
}

void Alerts::finish(std::chrono::seconds patience) {
  {
    const std::lock_guard lock(mutex_);
    stop_by_ = Clock::now() + patience;
  }
  changed_.notify_one();
  thread_.join();
}

void Alerts::serve() {
  for (const auto& [id, alert] : spool_.load()) pending_.push_back({id, alert, Clock::now()});
  do {
    send_what_is_due();
  } while (await_work());
  send_what_is_due();
}

void Alerts::send_what_is_due() {
  take_in_posts();
  while (!is_out_of_time()) {
    std::optional<Pending> pending = take_due();
    if (!pending) return;
    try_to_send(std::move(*pending));
    take_in_posts();
  }
}

// False once it is time to finish.
bool Alerts::await_work() {
  Clock::time_point wake_at = Clock::now() + kMaxRetryDelay;
  for (const Pending& pending : pending_) wake_at = std::min(wake_at, pending.due);
  if (is_held_) wake_at = Clock::now() + kReadinessInterval;
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, wake_at, [this] { return stop_by_ || !posted_.empty(); });
  return !stop_by_;
}

bool Alerts::is_out_of_time() {
  const std::lock_guard lock(mutex_);
  return stop_by_ && Clock::now() > *stop_by_;
}

void Alerts::take_in_posts() {
  std::unique_lock lock(mutex_);
  const std::vector<Alert> posted = std::exchange(posted_, {});
  lock.unlock();
  for (const Alert& alert : posted) {
    add_to_history(alert);
    if (alert.is_only_history || !is_wanted(alert)) continue;
    const std::string id = AlertSpool::new_id();
    spool_.store(id, alert);
    make_room_for(alert);
    pending_.push_back({id, alert, Clock::now()});
  }
}

void Alerts::add_to_history(const Alert& alert) {
  if (std::ranges::count(kRecurringEvents, alert.event) > 0) {
    Clock::time_point& unrecorded_until = unrecorded_until_[alert.event];
    if (Clock::now() < unrecorded_until) return;
    unrecorded_until = Clock::now() + kRecurrenceIntervalInHistory;
  }
  if (settings_.history) settings_.history->append(alert);
}

bool Alerts::is_wanted(const Alert& alert) {
  const Recipients recipients = settings_.recipients();
  if (!recipients.program.empty()) return true;
  if (!recipients.defaults || std::ranges::count(kRoutineEvents, alert.event) > 0) return false;
  if (std::ranges::count(kRecurringEvents, alert.event) == 0) return true;
  Clock::time_point& quiet_until = quiet_until_[alert.event];
  if (Clock::now() < quiet_until) return false;
  quiet_until = Clock::now() + kRecurrenceInterval;
  return true;
}

// Drops an older alert with the same message, or else the oldest of this kind if it has too many.
void Alerts::make_room_for(const Alert& alert) {
  const auto is_kin = [&](const Pending& old) { return old.alert.event == alert.event; };
  auto surplus = std::ranges::find_if(
      pending_, [&](const Pending& old) { return say_the_same(old.alert, alert); });
  if (surplus == pending_.end() && std::ranges::count_if(pending_, is_kin) >= kMaxQueuedAlerts) {
    surplus = std::ranges::find_if(pending_, is_kin);
  }
  if (surplus == pending_.end()) return;
  spool_.erase(surplus->id);
  pending_.erase(surplus);
}

// Picks the due alert with the fewest failures, so that a new alert does not wait behind old ones
// on which the program hangs.
std::optional<Alerts::Pending> Alerts::take_due() {
  const Clock::time_point now = Clock::now();
  const auto next = std::ranges::min_element(pending_, {}, [now](const Pending& pending) {
    return std::pair(pending.due > now, pending.alert.failed_tries);
  });
  const bool is_due = next != pending_.end() && next->due <= now;
  is_held_ = is_due && !settings_.is_machine_ready();
  if (!is_due || is_held_) return std::nullopt;
  Pending pending = std::move(*next);
  pending_.erase(next);
  return pending;
}

void Alerts::try_to_send(Pending pending) {
  Alert& alert = pending.alert;
  const auto keep_waiting = [this] {
    take_in_posts();
    return !is_out_of_time();
  };
  try {
    AlertSender(settings_.array_name, settings_.recipients(), keep_waiting).send(alert);
    return spool_.erase(pending.id);
  } catch (const Error& error) {
    const bool is_last = ++alert.failed_tries >= kMaxTries;
    log::error("the {} alert of {} was not sent, and {}: {}", alert.event, settings_.array_name,
               is_last ? "is given up" : "will be tried again", error.what());
    if (is_last) return spool_.erase(pending.id);
  }
  // The same news may have been posted again during this try.
  const auto is_repeat = [&](const Pending& newer) { return say_the_same(newer.alert, alert); };
  if (std::ranges::any_of(pending_, is_repeat)) return spool_.erase(pending.id);
  spool_.store(pending.id, alert);
  pending.due = Clock::now() + delay_after(alert.failed_tries, settings_.retry_delay);
  const auto place = std::ranges::lower_bound(pending_, pending.id, {}, &Pending::id);
  pending_.insert(place, std::move(pending));
}

}  // namespace gfraid
