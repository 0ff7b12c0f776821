// Where an array's config, sockets and saved blocks are.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace gfraid {

// Every path is absolute.
struct Directories {
  std::filesystem::path config;
  std::filesystem::path run;
  std::filesystem::path state;
  bool are_system_defaults = false;  // These are the folders that the systemd unit uses.

  // $GFRAID_CONFIG_DIR and $GFRAID_RUN_DIR; else the system's folders for root, and the XDG
  // folders for anyone else.
  static Directories from_environment();
  // So that it means the same in another working folder. Call it before any thread is made.
  static void make_environment_absolute();

  // These throw Error if the name is not a valid one.
  std::filesystem::path config_file(const std::string& name) const;
  std::filesystem::path run_folder(const std::string& name) const;

  std::filesystem::path mark_file(const std::string& name) const {
    return config_file(name).replace_extension(".mark");
  }
  std::filesystem::path nbd_socket(const std::string& name) const {
    return run_folder(name) / "nbd.sock";
  }
  std::filesystem::path control_socket(const std::string& name) const {
    return run_folder(name) / "control.sock";
  }

  // A hint to add to a message about an array that is not found. Empty for root.
  static const char* hint_at_root();

  // The names of the arrays that have a config, sorted.
  std::vector<std::string> array_names() const;
};

}  // namespace gfraid
