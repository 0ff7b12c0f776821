#include "daemon/config_file.h"

#include "base/files.h"

namespace gfraid {

namespace fs = std::filesystem;

bool ConfigFile::exists() const {
  std::error_code ignored;
  return fs::symlink_status(path_, ignored).type() != fs::file_type::not_found;
}

void ConfigFile::require_absent() const {
  if (!exists()) return;
  throw Error(
      "an array named {0} exists already ({1}); choose another name, or see: gfraid status {0}",
      name_, path_.string());
}

void ConfigFile::require_present() const {
  if (exists()) return;
  throw Error(
      "there is no array named {}: {} does not exist{}; `gfraid status` lists the arrays, and "
      "`gfraid import` finds others",
      name_, path_.string(), Directories::hint_at_root());
}

std::string ConfigFile::text() const {
  require_present();
  return read_file(path_, kMaxConfigBytes);
}

void ConfigFile::create(const Uuid& array_uuid, const std::vector<KnownMember>& members) const {
  const std::string text = new_config_text(array_uuid, members);
  parse_config(text, path_);  // Throws if a path exceeds the parser's limits.
  make_directories(path_.parent_path(), 0755);
  write_file_durably(path_, text, 0644, IfExists::refuse);
}

void ConfigFile::set_members(const std::vector<KnownMember>& members) const {
  const std::string text = read_file(path_, kMaxConfigBytes);
  const std::string edited = with_members(text, path_, members);
  if (edited != text) replace(edited);
}

void ConfigFile::set_checksum_table(const std::string& table) const {
  const std::string text = read_file(path_, kMaxConfigBytes);
  const std::string edited = with_setting(text, path_, "checksum_table", table);
  if (edited != text) replace(edited);
}

void ConfigFile::replace(const std::string& text) const {
  write_file_durably(path_, text, 0644, IfExists::replace);
}

void ConfigFile::remove() const {
  std::error_code error;
  fs::remove(path_, error);
  if (error) throw Error("cannot delete {}: {}", path_.string(), error.message());
}

}  // namespace gfraid
