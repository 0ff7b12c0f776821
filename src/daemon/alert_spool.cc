#include "daemon/alert_spool.h"

#include <unistd.h>

#include <chrono>
#include <iterator>
#include <sstream>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"

namespace gfraid {
namespace {

std::string encode_alert(const Alert& alert) {
  return fmt::format("{}\n{}\n{}\n{}\n{}\n{}", alert.event, alert.unix_time, alert.failed_tries,
                     alert.slot, printable(alert.message), alert.device);
}

Alert read_alert(const std::filesystem::path& path) {
  std::istringstream text(read_file(path, kMiB));
  Alert alert;
  text >> alert.event >> alert.unix_time >> alert.failed_tries >> alert.slot;
  if (!std::getline(text.ignore(), alert.message) || alert.failed_tries < 0) {
    throw Error("{} is not an alert; delete it", path.string());
  }
  alert.device.assign(std::istreambuf_iterator<char>(text), {});
  return alert;
}

}  // namespace

std::string AlertSpool::new_id() {
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  return fmt::format("{:020}", now.count());
}

std::map<std::string, Alert> AlertSpool::load() const {
  std::map<std::string, Alert> alerts;
  for (const std::filesystem::path& folder : folders_) {
    for (const std::filesystem::path& path : list_directory(folder)) {
      const std::string id = path.filename();
      try {
        if (!id.starts_with('.')) alerts[id] = read_alert(path);  // A dot file is being written.
      } catch (const Error& error) {
        log::warning("{}", error.what());
      }
    }
  }
  return alerts;
}

void AlertSpool::store(const std::string& id, const Alert& alert) const {
  for (const std::filesystem::path& folder : folders_) {
    try {
      make_directories(folder, 0700);
      return write_file_durably(folder / id, encode_alert(alert), 0600, IfExists::replace);
    } catch (const std::runtime_error& error) {
      log::warning("the {} alert may not outlast a reboot: {}", alert.event, error.what());
    }
  }
}

void AlertSpool::erase(const std::string& id) const {
  for (const std::filesystem::path& folder : folders_) {
    std::error_code ignored;
    std::filesystem::remove(folder / id, ignored);
    ::rmdir(folder.c_str());
  }
}

}  // namespace gfraid
