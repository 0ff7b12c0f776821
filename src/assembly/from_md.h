#pragma once

#include <vector>

#include "assembly/assembly.h"
#include "assembly/examine.h"
#include "metadata/host.h"

namespace gfraid {

// If md has written to the array since gfraid last did, brings the label in line: md's members take
// their slots, the log is void, and every other member must be rebuilt whole. Throws Error if md
// has reshaped the array, or, unless forced, has left it both dirty and degraded.
void follow_md(Assembly& assembly, const std::vector<DeviceMetadata>& devices, Host& host);

}  // namespace gfraid
