// Which files of a mounted file system lie in some ranges of its device.
#pragma once

#include <functional>
#include <string>

#include "base/range_set.h"
#include "disk/sysfs.h"

namespace gfraid::cli {

// Goes through every file and folder under `mount`, and calls `found` for each of their extents
// that meets `ranges`, which count from the start of the whole device. It warns of those that it
// cannot look at. Throws Error if the file system cannot tell.
void find_files(const Mount& mount, const RangeSet& ranges,
                const std::function<void(const std::string& path, Range extent)>& found);

}  // namespace gfraid::cli
