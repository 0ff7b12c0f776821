#include "cli/unit.h"

#include <fmt/ranges.h>
#include <systemd/sd-daemon.h>

#include "base/files.h"
#include "base/process.h"
#include "daemon/run_lock.h"

namespace gfraid::cli {
namespace {

Answer systemctl(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), "systemctl");
  return ask_program(arguments);
}

}  // namespace

Unit::Unit(Directories directories, const std::string& array_name)
    : directories_(std::move(directories)),
      array_name_(array_name),
      name_("gfraid@" + array_name + ".service") {}

bool Unit::exists() const {
  return directories_.are_system_defaults && sd_booted() > 0 && agrees("cat");
}

// The options go through a file. The unit deletes it too, in case this program is interrupted.
void Unit::start(const std::vector<std::string>& options) const {
  const std::filesystem::path file = make_run_folder(directories_, array_name_) / "options";
  write_file_durably(file, fmt::format("GFRAID_OPTIONS={}\n", fmt::join(options, " ")), 0600,
                     IfExists::replace);
  const Answer answer = systemctl({"start", name_});
  std::filesystem::remove(file);
  if (!answer.succeeded) fail("did not start", answer.text);
}

void Unit::stop() const {
  const Answer answer = systemctl({"stop", name_});
  if (!answer.succeeded) fail("did not stop", answer.text);
  if (agrees("is-failed")) fail("has stopped, but not cleanly", "its daemon failed");
}

bool Unit::agrees(const char* question) const { return systemctl({question, name_}).succeeded; }

// A daemon that fails leaves its error as the unit's status.
void Unit::fail(const char* what, const std::string& plain_reason) const {
  const Answer status = systemctl({"show", "--value", "--property=StatusText", name_});
  const bool has_error = agrees("is-failed") && status.text.starts_with("error: ");
  throw Error("{} {}: {}; for its log, run: journalctl -e -u {}", array_name_, what,
              has_error ? status.text : plain_reason, name_);
}

}  // namespace gfraid::cli
