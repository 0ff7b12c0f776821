// The file or device of a checksum table that lies elsewhere than on the members.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "assembly/access.h"
#include "assembly/claim.h"

namespace gfraid {

// For a start. The array can do without its table, so any trouble is only logged. A path may lead
// to another disk after a reboot, so a block device is used only if it still shows the table's
// header.
void open_table_device(Assembly& assembly, const std::string& path, FileDisk::Access access,
                       const OpenPatience& patience);

// For a new table of `bytes`. Makes the file if there is none. `claim` claims the path, and is
// told whether what that holds may be overwritten. Throws Error.
std::shared_ptr<Disk> claim_table_device(const std::string& path, const Uuid& array_uuid,
                                         uint64_t bytes, bool force,
                                         const std::function<Claim(bool force)>& claim);

}  // namespace gfraid
