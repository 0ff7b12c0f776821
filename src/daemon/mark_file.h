// The newest mark of an array that has run on this host. It lies beside the config, since that is
// the one place that can be read when an array starts at boot.
#pragma once

#include <filesystem>
#include <optional>

#include "base/uuid.h"
#include "format/lineage.h"

namespace gfraid {

// Nothing if there is no such file, or it is of another array. Throws Error if it makes no sense.
std::optional<Mark> read_mark_file(const std::filesystem::path& path, const Uuid& array_uuid);
// Durably. Throws Error.
void write_mark_file(const std::filesystem::path& path, const Uuid& array_uuid, const Mark& mark);

}  // namespace gfraid
