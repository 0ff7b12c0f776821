#include "daemon/daemon.h"

#include <algorithm>

#include "base/log.h"
#include "daemon/gather.h"
#include "daemon/live_members.h"
#include "daemon/notices.h"

namespace gfraid {
namespace {

std::filesystem::path saved_blocks_directory(const Directories& directories,
                                             const std::string& name, const Config& config) {
  if (!config.saved_blocks_directory.empty()) return config.saved_blocks_directory;
  return directories.state / name / "saved-blocks";
}

}  // namespace

Daemon::Daemon(const Directories& directories, const std::string& name, const Config& config,
               bool force, const StopSignal& stop)
    : name_(name),
      config_file_(directories, name),
      lock_(directories, name),
      alerts_(alert_settings(directories, name, config.alert_program)),
      host_(alerts_, saved_blocks_directory(directories, name, config)),
      known_(config.members),
      known_table_(config.checksum_table) {
  open_array(directories, config, force, stop);
  open_frontends(directories, config);
  control_.emplace(directories.control_socket(name),
                   [this](const Request& request) { return handle(request); });
}

void Daemon::open_array(const Directories& directories, const Config& config, bool force,
                        const StopSignal& stop) {
  host_.keep_marks_in(directories.mark_file(name_));
  const LiveMemberLookup other_arrays = ask_running_arrays(directories, name_);
  Assembly assembly = gather_members(name_, config, force, other_arrays, stop, host_);
  const bool was_degraded = status_of(assembly.label, true).state == ArrayState::degraded;
  std::set<Uuid> just_returned;
  if (config.frontend == FrontendChoice::none) {
    for (const OpenedMember& opened : assembly.returning) just_returned.insert(opened.uuid);
  }
  array_.emplace(std::move(assembly), config.engine, host_, [this](const std::string& reason) {
    const std::string message = "the GPU was lost, and the CPU has taken over: " + reason;
    log::error("{}", message);
    alerts_.post({"gpu_lost", message});
  });
  admin_.emplace(*array_, config_file_, std::move(just_returned), other_arrays,
                 OpenPatience{config.engine.array.timing.io_deadline, &stop});

  // The engine alerts only on changes, so an array that was already degraded is reported here.
  const ArrayStatus status = array_->status();
  if (was_degraded && status.state == ArrayState::degraded &&
      config.frontend != FrontendChoice::none) {
    const std::string message =
        fmt::format("{0} has started, and is still degraded; see: gfraid status {0}", name_);
    log::error("{}", message);
    alerts_.post({"degraded", message});
  }
  remember(status);
}

void Daemon::open_frontends(const Directories& directories, const Config& config) {
  if (config.frontend == FrontendChoice::none) return;
  if (config.frontend != FrontendChoice::nbd) open_block_device(config);
  if (config.frontend == FrontendChoice::block_device) return;

  NbdOptions options{.export_name = name_, .socket_path = directories.nbd_socket(name_)};
  if (!config.nbd_tcp_address.empty()) options.tcp_address = config.nbd_tcp_address;
  nbd_ = serve_nbd(array_->volume(), array_->reactors(), options);
  nbd_socket_path_ = options.socket_path;
}

void Daemon::open_block_device(const Config& config) {
  const BlockDeviceOptions options{.array_name = name_, .driver = config.block_driver};
  try {
    block_device_ = serve_block_device(array_->volume(), array_->reactors(), options);
    block_device_path_ = options.link_directory / name_;
  } catch (const Error& error) {
    if (config.frontend != FrontendChoice::automatic) throw;
    notes_.push_back(fmt::format("there is no block device: {}", error.what()));
    log::info("{}", notes_.back());
  }
}

Reply Daemon::handle(const Request& request) {
  if (request.command == "status") return {.report = refresh()};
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
    StopSignal::raise();
    stop();
    return {};
  }

  if (request.command == "fail") return carry_out(request);
  const std::lock_guard turn(command_mutex_);
  return carry_out(request);
}

Reply Daemon::carry_out(const Request& request) {
  const std::shared_lock keep_array(lifetime_mutex_);
  const std::optional<Report> before = refresh();
  if (!before) throw Error("{} is stopping; try again once it has stopped", name_);
  Reply reply;
  for (const Uuid& uuid : admin_->carry_out(request, *before)) {
    reply.uuids.push_back(uuid.to_string());
  }
  reply.report = refresh();
  return reply;
}

std::optional<Report> Daemon::refresh() {
  const std::lock_guard lock(state_mutex_);
  if (!array_) return std::nullopt;
  const ArrayStatus status = array_->status();
  remember(status);
  Report report = make_report(name_, status, array_->codec_status(), known_, known_table_);
  if (!config_problem_.empty()) report.notes.push_back(config_problem_);
  report.pid = ::getpid();
  report.block_device = block_device_path_;
  report.nbd_socket = nbd_socket_path_;
  report.notes.insert(report.notes.end(), notes_.begin(), notes_.end());
  if (is_stopping_) report.notes.emplace_back(kStoppingNote);
  return report;
}

void Daemon::stop() {
  const std::lock_guard turn(command_mutex_);
  if (array_) {
    close_frontends();
    stop_error_ = array_->stop();
    refresh();
    const std::lock_guard no_commands(lifetime_mutex_);
    const std::lock_guard lock(state_mutex_);
    admin_.reset();
    array_.reset();
  }
  if (stop_error_ != 0) {
    throw Error(
        "{0} has stopped, but not cleanly: {1}; writes that were not flushed may be lost; see: "
        "gfraid status {0}",
        name_, describe_errno(stop_error_));
  }
}

// Destroying a frontend waits for its requests in flight.
void Daemon::close_frontends() {
  std::unique_lock lock(state_mutex_);
  is_stopping_ = true;
  std::unique_ptr<Frontend> nbd = std::move(nbd_);
  std::unique_ptr<Frontend> block_device = std::move(block_device_);
  lock.unlock();
  nbd.reset();
  block_device.reset();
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
  if (!block_device_ || !block_device_->in_use()) return;
  throw Error("{0} is mounted or otherwise in use; release it first, as with: umount {0}",
              block_device_path_);
}

}  // namespace gfraid
