// An array's config: which array it is, where its members were last seen, and the admin's
// settings. config/example.toml shows every key.
#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <variant>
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

// Every key but the members, as the file has it, or else with its default.
using SettingValues = std::map<std::string, std::variant<std::string, int64_t, bool>>;

// As `gfraid set` takes it.
std::string text_of(const SettingValues::mapped_type& value);

struct Config {
  Uuid array_uuid;
  std::vector<KnownMember> members;
  std::string checksum_table;  // Empty unless it lies elsewhere than on the members.

  EngineSettings engine;
  FrontendChoice frontend = FrontendChoice::automatic;
  BlockDriver block_driver = BlockDriver::automatic;
  std::string nbd_tcp_address;  // Empty for none, as is `alert_program`.
  std::string nbd_tls_certificates;
  std::string nbd_tls_psk_file;
  std::string nbd_socket_group;
  std::string spare_group;
  std::chrono::seconds wait_for_members{30};
  std::string alert_program;
  std::string saved_blocks_directory;  // Empty for the default.
  log::Level log_level = log::Level::info;
  SettingValues values;
};

// Relative paths in `text` start from the folder of `path`. Throws Error with file, line and cause.
Config parse_config(std::string_view text, const std::filesystem::path& path);

std::vector<std::string_view> config_keys();
// Throws Error, with the likely key, if there is no such setting.
void require_setting(std::string_view key);
bool is_path_setting(std::string_view key);

// The text of a config that has only the defaults.
std::string new_config_text(const Uuid& array_uuid, const std::vector<KnownMember>& members);

// `text` with exactly these members, and every other byte as it was. Throws Error.
std::string with_members(std::string_view text, const std::filesystem::path& path,
                         const std::vector<KnownMember>& members);

// `text` with `key` set to that text, or number or truth if the key takes one; or without the key
// if `value` is empty. Throws Error.
std::string with_setting(std::string_view text, const std::filesystem::path& path,
                         std::string_view key, const std::string& value);

// These parse the words used in a config and on the command line, and throw Error.
Backend parse_backend(std::string_view word);
FrontendChoice parse_frontend(std::string_view word);

}  // namespace gfraid
