// One array's config on disk. Every change is atomic and durable. All methods throw Error.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "daemon/config.h"
#include "daemon/directories.h"

namespace gfraid {

class ConfigFile {
 public:
  ConfigFile(const Directories& directories, const std::string& name)
      : name_(name), path_(directories.config_file(name)) {}

  const std::filesystem::path& path() const { return path_; }
  bool exists() const;
  void require_present() const;
  void require_absent() const;

  std::string text() const;
  Config load() const { return parse_config(text(), path_); }
  // Never replaces an existing config.
  void create(const Uuid& array_uuid, const std::vector<KnownMember>& members) const;
  // Keeps the admin's settings and comments, including edits made since load().
  void set_members(const std::vector<KnownMember>& members) const;
  // The same. An empty path takes the key out.
  void set_checksum_table(const std::string& table) const;
  void replace(const std::string& text) const;
  void remove() const;

 private:
  std::string name_;
  std::filesystem::path path_;
};

}  // namespace gfraid
