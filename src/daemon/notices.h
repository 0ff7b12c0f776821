// Where word of an array's trouble goes on this machine: its alerts, a note at login, and the
// record of a start that failed.
//
// Only an array in the system's own folders sends mail, writes to terminals or leaves a note at
// login. Any other has just its alert program.
#pragma once

#include <optional>
#include <string>

#include "daemon/alerts.h"
#include "daemon/directories.h"

namespace gfraid {

// `last_program` stands in while the config cannot be loaded.
AlertSettings alert_settings(const Directories& directories, const std::string& name,
                             const std::string& last_program = "");

// Tries the unsent alerts of each array that has no daemon to do so.
void send_unsent_alerts(const Directories& directories);
// For an array that is no more.
void discard_unsent_alerts(const Directories& directories, const std::string& name);

// "`name` is `trouble`", until the next boot at the latest. An empty one takes the note away.
void set_login_note(const Directories& directories, const std::string& name,
                    const std::string& trouble);

// Records it, and tells the admin. Throws nothing, so as not to hide `reason`.
void report_failed_start(const Directories& directories, const std::string& name,
                         const std::string& reason);
// Why the last start failed, if it did, and that has not been forgotten.
std::optional<std::string> failed_start(const Directories& directories, const std::string& name);
// Takes away the note at login too.
void forget_failed_start(const Directories& directories, const std::string& name);

}  // namespace gfraid
