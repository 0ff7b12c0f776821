// How this machine's admin learns of an array's trouble: by alerts, a note at login, and the record
// of a failed start.
//
// Only an array in the system's own folders sends mail, writes to terminals or leaves a note at
// login. Any other has just its alert program.
#pragma once

#include <optional>
#include <string>

#include "daemon/alerts.h"
#include "daemon/directories.h"

namespace gfraid {

// `last_program` is the alert program to use while the config cannot be loaded.
AlertSettings alert_settings(const Directories& directories, const std::string& name,
                             const std::string& last_program = "");

bool is_shutting_down();

// Tries the unsent alerts of each array that has no daemon to do so.
void send_unsent_alerts(const Directories& directories);
// For an array that has been destroyed.
void discard_unsent_alerts(const Directories& directories, const std::string& name);

// Shows "`name` is `trouble`" at login, until the next boot at the latest. An empty `trouble`
// removes the note.
void set_login_note(const Directories& directories, const std::string& name,
                    const std::string& trouble);

// For a daemon that ends, and could not start unless it `has_served`. Records the failure, and
// alerts the admin. Throws nothing, so as not to hide `reason`.
void report_failure(const Directories& directories, const std::string& name,
                    const std::string& reason, bool has_served);
// What that has recorded, unless forget_failed_start() has been called since.
std::optional<std::string> failed_start(const Directories& directories, const std::string& name);
// Set while a start for writing looks for its members. Only a start that fails there may be tried
// again unasked.
void set_wants_members(const Directories& directories, const std::string& name, bool wants);
bool failed_for_want_of_members(const Directories& directories, const std::string& name);
// Also removes the note at login.
void forget_failed_start(const Directories& directories, const std::string& name);

// For a stop under a mounted file system. `device` is the block device's link.
void note_dead_device(const Directories& directories, const std::string& name,
                      const std::string& device);
// Where that device is still mounted, if it is.
std::optional<std::string> mount_of_dead_device(const Directories& directories,
                                                const std::string& name);

}  // namespace gfraid
