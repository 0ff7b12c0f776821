#include "daemon/event_log.h"

#include <fcntl.h>
#include <unistd.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "base/file_descriptor.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"

namespace gfraid {
namespace {

constexpr uint64_t kMaxEventFileBytes = kMiB;

}  // namespace

EventLog::EventLog(const Directories& directories, const std::string& name)
    : files_{directories.config_file(name).replace_extension(".events.old"),
             directories.config_file(name).replace_extension(".events")} {}

// Each line begins with its newline, so that a torn one spoils no other.
void EventLog::append(const Alert& event) const {
  std::error_code missing;
  if (std::filesystem::file_size(files_[1], missing) > kMaxEventFileBytes && !missing) {
    std::filesystem::rename(files_[1], files_[0], missing);
  }
  const nlohmann::json fields = {{"unix_time", event.unix_time},
                                 {"event", event.event},
                                 {"message", printable(event.message)},
                                 {"slot", event.slot},
                                 {"device", printable(event.device)}};
  const std::string line = "\n" + fields.dump();
  const FileDescriptor file(
      ::open(files_[1].c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  Errno error = file ? write_all(file.get(), std::as_bytes(std::span(line))) : errno;
  if (error == 0 && ::fdatasync(file.get()) != 0) error = errno;
  if (error != 0) log::debug("cannot write {}: {}", files_[1].string(), describe_errno(error));
}

std::vector<Alert> EventLog::load() const {
  std::vector<Alert> events;
  for (const std::filesystem::path& path : files_) {
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
      try {
        const nlohmann::json fields = nlohmann::json::parse(line);
        events.push_back({fields.at("event"), fields.at("message"), fields.at("slot"),
                          fields.at("device"), fields.at("unix_time")});
      } catch (const nlohmann::json::exception&) {
        continue;
      }
    }
  }
  return events;
}

}  // namespace gfraid
