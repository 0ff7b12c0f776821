// Small files, read and written whole. Everything here blocks, and throws Error.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace gfraid {

// Refuses what is not a regular file, or is longer than `limit_bytes`.
std::string read_file(const std::filesystem::path& path, size_t limit_bytes);

// Read a one-value file, as in sysfs, without its newline. If it cannot be read, they return
// nothing and 0 respectively.
std::optional<std::string> read_attribute(const std::filesystem::path& path);
uint64_t read_number(const std::filesystem::path& path);

enum class IfExists { refuse, replace };

// After a power cut the file is either complete or unchanged. Replacing a file keeps its
// permissions, and replacing a symbolic link replaces its target.
void write_file_durably(const std::filesystem::path& path, std::string_view contents, mode_t mode,
                        IfExists if_exists);

// Like `mkdir -p`, but durable.
void make_directories(const std::filesystem::path& path, mode_t mode);

// In order of name. Empty if the folder cannot be read.
std::vector<std::filesystem::path> list_directory(const std::filesystem::path& path);

[[nodiscard]] Errno write_all(int fd, std::span<const std::byte> bytes);

}  // namespace gfraid
