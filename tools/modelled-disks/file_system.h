// Shows a Rig through FUSE: its disks as the files 0, 1, ..., and the file "control", which reads
// as the statistics and takes the commands.
//
// fsync is a flush of the disk's cache, and a write with O_DSYNC has FUA. fallocate takes no time.
#pragma once

#include <string>

#include "rig.h"

namespace gfraid::modelled {

// Serves until a signal comes or the folder is unmounted. Throws Error if it cannot mount.
void serve_file_system(Rig& rig, const std::string& folder);

}  // namespace gfraid::modelled
