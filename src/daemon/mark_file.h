// The newest mark (Rule 19) of an array that has run on this host. The file lies beside the config,
// since that is the one place that can be read when an array starts at boot.
#pragma once

#include <filesystem>
#include <optional>

#include "base/uuid.h"
#include "format/lineage.h"

namespace gfraid {

// Returns nothing if the file is missing or is another array's. Throws Error if it is malformed.
std::optional<Mark> read_mark_file(const std::filesystem::path& path, const Uuid& array_uuid);
// Writes durably. Throws Error.
void write_mark_file(const std::filesystem::path& path, const Uuid& array_uuid, const Mark& mark);

}  // namespace gfraid
