// The commands of `gfraid`. Each returns its exit code, or throws std::runtime_error.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "assembly/create.h"
#include "base/exit_code.h"
#include "daemon/directories.h"

namespace gfraid::cli {

// What was typed. A command looks only at the fields that it has options for.
struct Arguments {
  Directories directories;
  std::string command;
  std::string name;
  std::string member;
  std::vector<std::string> devices;
  std::string output;
  std::string table;
  std::string on_or_off;
  std::string new_name;
  std::string key;
  std::vector<std::string> assignments;
  double seconds = 0;
  uint64_t count = 0;
  int parity_members = 0;
  uint32_t chunk_bytes = NewArray().chunk_bytes;
  std::string layout = "md";
  uint64_t bytes_per_second = 0;
  bool force = false;
  bool dry_run = false;
  bool no_checksums = false;
  bool as_md = false;
  bool verify = false;
  bool read_only = false;
  bool check_only = false;
  bool trust_data = false;
  bool trust_parity = false;
  bool wait = false;
  bool files = false;
  bool json = false;
  bool prometheus = false;
};

// provision.cc
ExitCode create(const Arguments& arguments);
ExitCode adopt(const Arguments& arguments);
ExitCode import(const Arguments& arguments);
ExitCode destroy(const Arguments& arguments);

// examine.cc, dump.cc, status.cc
ExitCode examine(const Arguments& arguments);
ExitCode dump(const Arguments& arguments);
ExitCode status(const Arguments& arguments);

// damage.cc, erase.cc, events.cc, iostat.cc, plug.cc, rename.cc
ExitCode damage(const Arguments& arguments);
ExitCode erase(const Arguments& arguments);
ExitCode events(const Arguments& arguments);
ExitCode iostat(const Arguments& arguments);
ExitCode plug(const Arguments& arguments);
ExitCode rename(const Arguments& arguments);

// settings.cc
ExitCode get(const Arguments& arguments);
ExitCode set(const Arguments& arguments);

// lifecycle.cc
ExitCode start(const Arguments& arguments);
ExitCode stop(const Arguments& arguments);
ExitCode reload(const Arguments& arguments);

// maintenance.cc
ExitCode fail_or_remove(const Arguments& arguments);
ExitCode clear(const Arguments& arguments);
ExitCode add_or_replace(const Arguments& arguments);  // add, replace and add-parity
ExitCode grow_or_reshape(const Arguments& arguments);
ExitCode rebuild(const Arguments& arguments);
ExitCode scrub(const Arguments& arguments);
ExitCode checksums(const Arguments& arguments);
ExitCode wait(const Arguments& arguments);
ExitCode steer_task(const Arguments& arguments);  // pause, resume, cancel and limit
ExitCode test_alert(const Arguments& arguments);

}  // namespace gfraid::cli
