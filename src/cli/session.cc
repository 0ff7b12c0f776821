#include "cli/session.h"

#include <set>
#include <thread>

#include "assembly/assemble.h"
#include "cli/output.h"
#include "daemon/daemon.h"
#include "daemon/system_host.h"

namespace gfraid::cli {
namespace {

using namespace std::chrono_literals;

constexpr auto kStatusDeadline = 30s;
// A command may have to wait out a hung disk's deadline several times.
constexpr auto kCommandDeadline = 15min;

}  // namespace

std::optional<Report> running_report(const Directories& directories, const std::string& name,
                                     std::chrono::seconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (RunLock::is_held(directories, name)) {
    std::optional<Reply> reply =
        ask(directories.control_socket(name), {.command = "status"}, kStatusDeadline);
    if (reply && reply->report) return std::move(reply->report);
    if (std::chrono::steady_clock::now() > deadline) {
      if (reply && !reply->error.empty()) throw Error("{}", reply->error);
      throw Error("{} is starting or stopping; try again, or see the daemon's log", name);
    }
    std::this_thread::sleep_for(20ms);
  }
  return std::nullopt;
}

Report require_running(const Directories& directories, const std::string& name) {
  if (std::optional<Report> report = running_report(directories, name)) return std::move(*report);
  ConfigFile(directories, name).load();
  throw Error("{0} is not running; to start it, run: gfraid start {0}", name);
}

std::vector<std::string> all_array_names(const Directories& directories) {
  std::set<std::string> names;
  for (const std::string& name : directories.array_names()) names.insert(name);
  for (const std::string& name : running_array_names(directories)) names.insert(name);
  return {names.begin(), names.end()};
}

std::optional<std::string> name_here(const Directories& directories, const Uuid& array_uuid) {
  for (const std::string& name : all_array_names(directories)) {
    try {
      const ConfigFile file(directories, name);
      const std::string uuid = file.exists() ? file.load().array_uuid.to_string()
                                             : require_running(directories, name).uuid;
      if (uuid == array_uuid.to_string()) return name;
    } catch (const Error& error) {
      warn("{}", error.what());
    }
  }
  return std::nullopt;
}

FoundDevices find_members_at_rest(const Config& config) {
  return find_members(config.array_uuid, config.members, {config.engine.array.timing.io_deadline},
                      Await::enough_members);
}

Assembly assemble_at_rest(const Directories& directories, const std::string& name,
                          const FoundDevices& found) {
  SystemHost host;
  host.keep_marks_in(directories.mark_file(name));
  return assemble(found.devices, ConfigFile(directories, name).load().array_uuid, false, host);
}

Reply ask_daemon(const Directories& directories, const std::string& name, const Request& request) {
  std::optional<Reply> reply = ask(directories.control_socket(name), request, kCommandDeadline);
  // If that was a worker's death, the next one answers. Any other command may have been carried
  // out.
  while (!reply && request.command == "status" && RunLock::is_held(directories, name)) {
    std::this_thread::sleep_for(20ms);
    reply = ask(directories.control_socket(name), request, kCommandDeadline);
  }
  if (!reply) throw Error("the daemon of {0} went away; see: gfraid status {0}", name);
  if (!reply->error.empty()) throw Error("{}", reply->error);
  return std::move(*reply);
}

Session::Session(Directories directories, std::string name, bool only_looks)
    : directories_(std::move(directories)), name_(std::move(name)) {
  if (running_report(directories_, name_)) return;
  Config config = ConfigFile(directories_, name_).load();
  config.frontend = FrontendChoice::none;
  config.engine.array.read_only |= only_looks;
  lock_.emplace(directories_, name_);
  daemon_ = std::make_unique<Daemon>(directories_, name_, config, false, stop_.emplace());
}

Session::~Session() = default;

Reply Session::call(const Request& request) {
  Reply reply = is_local() ? daemon_->handle(request) : ask_daemon(directories_, name_, request);
  if (!reply.report) throw Error("{} was stopped; its work goes on at the next start", name_);
  return reply;
}

void Session::pause(std::chrono::milliseconds duration) {
  if (!is_local()) return std::this_thread::sleep_for(duration);
  if (!stop_->wait_for(duration)) return;
  close();
  throw Error("interrupted; the work goes on from here at the next start of {}", name_);
}

void Session::close() {
  if (is_local()) daemon_->stop();
}

}  // namespace gfraid::cli
