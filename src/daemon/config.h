// An array's config: which array it is, where its members were last seen, and the admin's
// settings. config/example.toml shows every key.
#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "assembly/finder.h"
#include "base/log.h"
#include "daemon/settings.h"
#include "frontend/frontend.h"

namespace gfraid {

inline constexpr size_t kMaxConfigBytes = kMiB;

enum class FrontendChoice {
  automatic,  // Both where a block device can be had, else the NBD socket alone.
  block_device,
  nbd,
  both,
  none,  // For a command that runs the array itself. No config can ask for it.
};

struct Config {
  Uuid array_uuid;
  std::vector<KnownMember> members;
  std::string checksum_table;  // Empty unless it lies elsewhere than on the members.

  EngineSettings engine;
  FrontendChoice frontend = FrontendChoice::automatic;
  BlockDriver block_driver = BlockDriver::automatic;
  std::string nbd_tcp_address;  // Empty for none, as is `alert_program`.
  std::chrono::seconds wait_for_members{30};
  std::string alert_program;
  std::string saved_blocks_directory;  // Empty for the default.
  log::Level log_level = log::Level::info;
};

// Relative paths in `text` start from the folder of `path`. Throws Error with file, line and cause.
Config parse_config(std::string_view text, const std::filesystem::path& path);

std::vector<std::string_view> config_keys();

// The text of a config that has only the defaults.
std::string new_config_text(const Uuid& array_uuid, const std::vector<KnownMember>& members);

// `text` with exactly these members, and every other byte as it was. Throws Error.
std::string with_members(std::string_view text, const std::filesystem::path& path,
                         const std::vector<KnownMember>& members);

// `text` with `key` set to that text, or without the key if `value` is empty. Throws Error.
std::string with_setting(std::string_view text, const std::filesystem::path& path,
                         std::string_view key, const std::string& value);

// These parse the words used in a config and on the command line, and throw Error.
Backend parse_backend(std::string_view word);
FrontendChoice parse_frontend(std::string_view word);

}  // namespace gfraid
