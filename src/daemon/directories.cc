#include "daemon/directories.h"

#include <pwd.h>
#include <unistd.h>

#include <cstdlib>
#include <optional>

#include "base/files.h"
#include "format/label.h"

namespace gfraid {
namespace {

namespace fs = std::filesystem;

std::optional<fs::path> path_in(const char* variable) {
  const char* value = std::getenv(variable);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return fs::absolute(value);
}

fs::path home() {
  if (const std::optional<fs::path> path = path_in("HOME")) return *path;
  const passwd* user = ::getpwuid(::geteuid());
  return user != nullptr ? user->pw_dir : "/";
}

Directories defaults() {
  if (::geteuid() == 0) return {"/etc/gfraid", "/run/gfraid", "/var/lib/gfraid", true};
  const fs::path state = path_in("XDG_STATE_HOME").value_or(home() / ".local/state") / "gfraid";
  const std::optional<fs::path> run = path_in("XDG_RUNTIME_DIR");
  return {path_in("XDG_CONFIG_HOME").value_or(home() / ".config") / "gfraid",
          run ? *run / "gfraid" : state / "run", state};
}

}  // namespace

Directories Directories::from_environment() {
  const Directories usual = defaults();
  Directories chosen = usual;
  chosen.config = path_in("GFRAID_CONFIG_DIR").value_or(usual.config);
  chosen.run = path_in("GFRAID_RUN_DIR").value_or(usual.run);
  if (chosen.config != usual.config) chosen.state = chosen.config;
  if (chosen.config != usual.config || chosen.run != usual.run) chosen.are_system_defaults = false;
  return chosen;
}

void Directories::make_environment_absolute() {
  for (const char* variable : {"GFRAID_CONFIG_DIR", "GFRAID_RUN_DIR", "HOME", "XDG_CONFIG_HOME",
                               "XDG_RUNTIME_DIR", "XDG_STATE_HOME"}) {
    if (const std::optional<fs::path> path = path_in(variable))
      ::setenv(variable, path->c_str(), 1);
  }
}

const char* Directories::hint_at_root() {
  return ::geteuid() == 0 ? "" : " (the system's arrays take root)";
}

fs::path Directories::config_file(const std::string& name) const {
  require_valid_name(name);
  return config / (name + ".toml");
}

fs::path Directories::run_folder(const std::string& name) const {
  require_valid_name(name);
  return run / name;
}

std::vector<std::string> Directories::array_names() const {
  std::vector<std::string> names;
  for (const fs::path& entry : list_directory(config)) {
    if (entry.extension() == ".toml" && is_valid_array_name(entry.stem().native())) {
      names.push_back(entry.stem());
    }
  }
  return names;
}

}  // namespace gfraid
