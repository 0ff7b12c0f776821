// `rename`: the name on the members first, and then the host's files.

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/session.h"
#include "cli/unit.h"
#include "daemon/config_file.h"
#include "daemon/event_log.h"
#include "daemon/notices.h"

namespace gfraid::cli {

// The config's move is the one step that counts. Until then the command can be run again.
ExitCode rename(const Arguments& arguments) {
  namespace fs = std::filesystem;
  const Directories& directories = arguments.directories;
  const std::string& from = arguments.name;
  const std::string& to = arguments.new_name;
  ConfigFile(directories, from).require_present();
  ConfigFile(directories, to).require_absent();
  {
    Session session(directories, from);
    if (!session.is_local())
      throw Error("{0} is running; unmount it, and first run: gfraid stop {0}", from);
    session.call({.command = "rename", .name = to});
    session.close();
  }

  const RunLock old_lock(directories, from);
  const RunLock new_lock(directories, to);
  ConfigFile(directories, to).require_absent();
  std::error_code absent;
  fs::copy_file(directories.mark_file(from), directories.mark_file(to),
                fs::copy_options::overwrite_existing, absent);
  fs::rename(directories.config_file(from), directories.config_file(to));
  fs::remove(directories.mark_file(from));
  const EventLog old_history(directories, from);
  const EventLog new_history(directories, to);
  for (size_t i = 0; i < old_history.files().size(); ++i)
    fs::rename(old_history.files()[i], new_history.files()[i], absent);
  fs::rename(alert_settings(directories, from).spool_folders[0],
             alert_settings(directories, to).spool_folders[0], absent);
  fs::rename(directories.state / from, directories.state / to, absent);
  forget_failed_start(directories, from);

  say("{} is now {}. Change its name wherever you have it, as in /etc/fstab.", from, to);
  if (const Unit unit(directories, from); unit.is_enabled()) {
    say("To have it start at boot, run: systemctl disable {} && systemctl enable {}", unit.name(),
        Unit(directories, to).name());
  }
  return kExitDone;
}

}  // namespace gfraid::cli
