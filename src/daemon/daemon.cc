#include "daemon/daemon.h"

#include <algorithm>
#include <cstring>
#include <thread>

#include "base/keep.h"
#include "base/log.h"
#include "base/text.h"
#include "daemon/gather.h"
#include "daemon/live_members.h"
#include "daemon/notices.h"
#include "daemon/spare_group.h"
#include "daemon/supervision.h"
#include "disk/sysfs.h"

namespace gfraid {
namespace {

// A member that has come back so often in a day is left out the next time.
constexpr int kMostReturns = 3;
constexpr int64_t kSecondsInADay = 86400;

std::string describe_command(const Request& request) {
  std::string text = request.command;
  for (const std::string& word : {request.member, request.layout, request.name}) {
    if (!word.empty()) text += " " + shell_word(word);
  }
  for (const std::string& device : request.devices) text += " " + shell_word(device);
  if (request.bytes_per_second != 0)
    text += fmt::format(" {}/s", format_size(request.bytes_per_second));
  if (request.check_only) text += " --check-only";
  if (request.trust_data) text += " --trust-data";
  if (request.trust_parity) text += " --trust-parity";
  return request.force ? text + " --force" : text;
}

std::filesystem::path saved_blocks_directory(const Directories& directories,
                                             const std::string& name, const Config& config) {
  if (!config.saved_blocks_directory.empty()) return config.saved_blocks_directory;
  return directories.state / name / "saved-blocks";
}

}  // namespace

Daemon::Daemon(const Directories& directories, const std::string& name, const Config& config,
               bool force, const StopSignal& stop, std::function<void()> check_reload,
               std::shared_ptr<const nbd::Encryption> encryption)
    : directories_(directories),
      name_(name),
      config_file_(directories, name),
      check_reload_(std::move(check_reload)),
      settings_(config.values),
      spare_group_(config.spare_group),
      has_clients_(config.frontend != FrontendChoice::none),
      alerts_(alert_settings(directories, name, config.alert_program)),
      host_(alerts_, saved_blocks_directory(directories, name, config)),
      known_(config.members),
      known_table_(config.checksum_table) {
  open_array(config, force, stop);
  try {
    pulse_.emplace(array_->reactors());
    frontends_.emplace(*array_, directories, name, config, alerts_, std::move(encryption));
    control_.emplace(directories.control_socket(name),
                     [this](const Request& request) { return handle(request); });
  } catch (const Error&) {
    if (frontends_) frontends_->hand_over();
    stop_array();
    throw;
  }
  if (has_clients_ && !succession_.follows_a_worker()) {
    alerts_.record({"started", fmt::format("{} has started{}", name_, force ? ", by force" : "")});
  }
  if (succession_.death()) {
    warn("worker_restarted",
         fmt::format("{} has a new worker, and has lost no write. The last one died because {}",
                     name_, *succession_.death()));
  }
}

void Daemon::open_array(const Config& config, bool force, const StopSignal& stop) {
  host_.keep_marks_in(directories_.mark_file(name_));
  const LiveMemberLookup other_arrays = ask_running_arrays(directories_, name_);
  const OpenPatience patience{config.engine.array.timing.io_deadline, &stop};
  const OpenPatience of_an_heir{.limit = patience.limit, .awaits_dead_worker = true};
  const bool is_start = !succession_.follows_a_worker();
  set_wants_members(directories_, name_, is_start && !config.engine.array.read_only);
  Assembly assembly =
      gather_members(name_, config, force, other_arrays, is_start ? patience : of_an_heir, host_);
  set_wants_members(directories_, name_, false);
  const bool was_degraded = status_of(assembly.label, true).state == ArrayState::degraded;
  std::set<Uuid> just_returned;
  if (!has_clients_) {
    for (const OpenedMember& opened : assembly.returning) just_returned.insert(opened.uuid);
  }
  const auto on_gpu_lost = [this](const std::string& reason) {
    warn("gpu_lost", "the GPU was lost, and the CPU has taken over: " + reason);
  };
  array_.emplace(std::move(assembly), config.engine, host_, on_gpu_lost, succession_.inherited());
  succession_.take_office(*array_, name_, config.engine.array.read_only);
  admin_.emplace(*array_, config_file_, std::move(just_returned), other_arrays, patience);

  // The engine alerts only on changes, so an array that was already degraded is reported here.
  const ArrayStatus status = array_->status();
  if (was_degraded && status.state == ArrayState::degraded && has_clients_ &&
      !succession_.follows_a_worker()) {
    warn("degraded",
         fmt::format("{0} has started, and is still degraded; see: gfraid status {0}", name_));
  }
  remember(status);
}

void Daemon::warn(const char* event, const std::string& message) {
  log::error("{}", message);
  alerts_.post({event, message});
}

Reply Daemon::handle(const Request& request) {
  if (request.command == "status") return {.report = refresh()};
  if (request.command == "settings") return {.report = refresh(), .settings = settings_};
  if (request.command == "label") return {.report = refresh(), .label = encode_present_label()};
  if (request.command == "test-alert") {
    alerts_.send_test();
    return {};
  }
  if (request.command == "may-stop") {
    require_unused();
    return {};
  }
  if (request.command == "stop") {
    require_unused();
    if (is_reloading_) throw Error("{} is reloading; try again in a moment", name_);
    StopSignal::raise();
    stop();
    return {};
  }

  if (request.command == "fail") return carry_out(request);
  const std::lock_guard turn(command_mutex_);
  if (is_reloading_) throw Error("{} is reloading; try again in a moment", name_);
  if (request.command != "reload") return carry_out(request);
  begin_reload();
  return {.report = refresh()};
}

void Daemon::begin_reload() {
  if (!check_reload_) throw Error("{} is run by a command, and has no daemon to reload", name_);
  const std::optional<Report> report = refresh();
  if (!report) throw Error("{} has stopped", name_);
  try {
    if (report->state == "failed") throw Error("it has failed; see: gfraid status {}", name_);
    if (!report->stall.empty()) throw Error("{}; try again once that is over", report->stall);
    check_reload_();
  } catch (const Error& error) {
    throw Error("{} is not reloaded, and runs as before: {}", name_, error.what());
  }
  log::info("reloading {}", name_);
  alerts_.record({"command", "reload"});
  is_reloading_ = true;
  StopSignal::raise();
}

Reply Daemon::carry_out(const Request& request) {
  const std::shared_lock keep_array(lifetime_mutex_);
  const std::optional<Report> before = refresh();
  if (!before) throw Error("{} is stopping; try again once it has stopped", name_);
  Reply reply;
  if (request.command == "forecast")
    return {.report = before, .forecast = admin_->forecast(request, *before)};
  if (request.command == "plug") {
    take_back(request, *before);
    return {.report = refresh()};
  }
  for (const Uuid& uuid : admin_->carry_out(request, *before)) {
    reply.uuids.push_back(uuid.to_string());
  }
  alerts_.record({"command", describe_command(request)});
  if (request.command == "limit") Succession::note_rate_limit(request.bytes_per_second);
  reply.report = refresh();
  return reply;
}

void Daemon::take_back(const Request& request, const Report& report) {
  const std::optional<MemberReport> member = admin_->take_back(
      request, report,
      [&](const MemberReport& former) { return keeps_leaving(former, request.devices.front()); });
  if (!member) return;
  const std::string& path = request.devices.front();
  const Alert alert{"member_returned",
                    fmt::format("{}: the member {} is back, as {}", name_, member->uuid, path),
                    member->slot.value_or(kNoSlot), path};
  log::info("{}", alert.message);
  alerts_.post(alert);
}

// Also tells the admin.
bool Daemon::keeps_leaving(const MemberReport& member, const std::string& path) {
  const int64_t since = host_.unix_time() - kSecondsInADay;
  const auto is_return = [&](const Alert& event) {
    return event.event == "member_returned" && event.unix_time > since &&
           event.message.find(member.uuid) != std::string::npos;
  };
  if (std::ranges::count_if(EventLog(directories_, name_).load(), is_return) < kMostReturns)
    return false;
  const Alert alert{
      "member_flapping",
      fmt::format(
          "{0}: {1} keeps dropping out, and is left out. Check its cable and its power, and "
          "then run: gfraid add {0} {2}",
          name_, path, shell_word(path)),
      member.slot.value_or(kNoSlot), path};
  log::error("{}", alert.message);
  alerts_.post(alert);
  return true;
}

void Daemon::look_for_spare() {
  const std::optional<Report> report = spare_group_.empty() ? std::nullopt : refresh();
  if (!report || !needs_spare(*report)) return;
  for (const SharedSpare& offer : list_shared_spares(directories_, *report)) {
    const std::string& path = offer.spare.path;
    if (unfit_spares_.contains(path)) continue;
    try {
      if (std::shared_lock keep_array(lifetime_mutex_); array_) {
        array_->call(&Array::require_fit,
                     DiskInfo{.path = path, .size_bytes = offer.spare.size_bytes});
      }
      if (!borrow(directories_, offer,
                  [&] { handle({.command = "add", .devices = {path}, .force = true}); }))
        continue;
      const std::string message =
          fmt::format("{} has taken the spare {} from {}", name_, path, offer.lender);
      log::info("{}", message);
      return alerts_.post({"spare_moved", message, kNoSlot, path});
    } catch (const Error& error) {
      log::warning("{} cannot take a spare from {}: {}", name_, offer.lender, error.what());
      unfit_spares_.insert(path);
    }
  }
}

std::vector<uint64_t> Daemon::encode_present_label() {
  const std::lock_guard lock(state_mutex_);
  if (has_stopped_) return {};
  Label label = array_->call(&Array::label);
  label.doubts.shrink_to(room_for_doubts(label));
  const std::vector<std::byte> bytes = encode_label(label, label.members.front().uuid);
  std::vector<uint64_t> words(bytes.size() / sizeof(uint64_t));
  std::memcpy(words.data(), bytes.data(), bytes.size());
  return words;
}

std::optional<Report> Daemon::refresh() {
  const std::lock_guard lock(state_mutex_);
  if (has_stopped_) return std::nullopt;
  const ArrayStatus status = array_->status();
  remember(status);
  Report report = make_report(name_, status, array_->codec_status(), known_, known_table_);
  if (!config_problem_.empty()) report.notes.push_back(config_problem_);
  succession_.update(report);
  report.block_device = frontends_->block_device_path();
  report.nbd_socket = frontends_->nbd_socket_path();
  report.spare_group = spare_group_;
  for (const std::string& peer : frontends_->nbd_clients()) report.clients.push_back({"nbd", peer});
  std::ranges::copy(frontends_->notes(), std::back_inserter(report.notes));
  if (!is_stopping_ && !frontends_->follow_size()) {
    report.notes.push_back(fmt::format(
        "the volume has grown, but this kernel cannot resize {1}, which ublk can from Linux 6.16. "
        "It gets the new size at the next start: unmount it, and run: gfraid stop {0} && gfraid "
        "start {0}",
        name_, report.block_device));
  }
  if (is_stopping_) report.notes.emplace_back(kStoppingNote);
  return report;
}

void Daemon::stop() {
  const std::lock_guard turn(command_mutex_);
  keep::put(kept::kStopping);
  if (has_handed_over_) return;  // The next worker will see to it.
  if (array_) {
    await_swapoff();
    warn_if_in_use();
    std::unique_lock lock(state_mutex_);
    is_stopping_ = true;
    lock.unlock();
    frontends_->stop();
    stop_array();
    if (has_clients_ && stop_error_ == 0)
      alerts_.record({"stopped", name_ + " has stopped cleanly"});
    refresh();
  }
  const std::lock_guard no_commands(lifetime_mutex_);
  const std::lock_guard lock(state_mutex_);
  has_stopped_ = true;
  frontends_.reset();
  admin_.reset();
  pulse_.reset();
  array_.reset();
  require_clean_stop();
}

// Most of the cache is written back while clients are still served. Alerts wait in their spool.
void Daemon::hand_over() {
  std::unique_lock turn(command_mutex_);
  if (!array_) return require_clean_stop();
  has_handed_over_ = true;
  array_->flush();
  frontends_->hand_over();
  keep::begin_handing_over();
  stop_array();
  turn.unlock();
  control_->leave_to_heir();
  control_.reset();
  alerts_.finish({});
  const std::lock_guard lock(state_mutex_);
  has_stopped_ = true;
  array_->release_members();
  require_clean_stop();
}

// At a shutdown nothing orders swapoff before the array's stop, which would kill what is swapped
// out.
void Daemon::await_swapoff() const {
  using namespace std::chrono_literals;
  const std::optional<BlockDevice> device = BlockDevice::at(frontends_->block_device_path());
  if (!device || device->swap_areas().empty()) return;
  log::warning("{} is swap space, and waits up to 5 minutes for swapoff before it stops", name_);
  for (auto waited = 0ms; waited < 5min && !device->swap_areas().empty(); waited += 100ms) {
    std::this_thread::sleep_for(100ms);
  }
}

// At a shutdown it is usual for LVM or the like to hold the device to the end.
void Daemon::warn_if_in_use() {
  if (!frontends_->is_device_in_use() || is_shutting_down()) return;
  const std::string& path = frontends_->block_device_path();
  note_dead_device(directories_, name_, path);
  warn("device_lost",
       fmt::format("{0} is stopping while {1} is mounted or otherwise in use, which will get I/O "
                   "errors. Unmount it, and mount it again after the start. To change a setting or "
                   "a version under a mount, use: gfraid reload {0}",
                   name_, path));
}

void Daemon::stop_array() {
  stop_error_ = array_->stop();
  if (stop_error_ == 0) Succession::note_clean_stop();
}

void Daemon::require_clean_stop() const {
  if (stop_error_ == 0) return;
  throw Error(
      "{0} has stopped, but not cleanly: {1}; writes that were not flushed may be lost; see: "
      "gfraid status {0}",
      name_, describe_errno(stop_error_));
}

// Writes the members' paths to the config. A failure is no reason to stop serving, since members
// are found by UUID. The write is tried again at the next call.
void Daemon::remember(const ArrayStatus& status) {
  if (status.checksums && !status.checksums->path.empty()) known_table_ = status.checksums->path;
  std::vector<KnownMember> members;
  for (const MemberStatus& member : status.members) {
    const auto old = std::ranges::find(known_, member.record.uuid, &KnownMember::uuid);
    if (!member.path.empty()) {
      members.push_back({member.record.uuid, member.path});
    } else if (old != known_.end()) {
      members.push_back(*old);
    }
  }
  if (std::ranges::is_permutation(members, known_) && config_problem_.empty()) return;
  known_ = std::move(members);
  try {
    config_file_.set_members(known_);
    config_problem_.clear();
  } catch (const std::runtime_error& error) {
    std::string problem =
        fmt::format("the config's list of members is out of date: {}", error.what());
    if (problem != config_problem_) log::warning("{}", problem);
    config_problem_ = std::move(problem);
  }
}

void Daemon::require_unused() {
  const std::lock_guard lock(state_mutex_);
  if (is_stopping_ || !frontends_ || !frontends_->is_device_in_use()) return;
  throw Error("{0} is mounted or otherwise in use; release it first, as with: umount {0}",
              frontends_->block_device_path());
}

}  // namespace gfraid
