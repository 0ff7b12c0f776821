// The real gfraid and gfraidd, confined to a temporary folder.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "base/process.h"
#include "daemon/report.h"
#include "support/files.h"

namespace gfraid::test {

using Words = std::vector<std::string>;

Words operator+(Words first, const Words& second);

struct Outcome {
  int status = 0;
  std::string out;
  std::string err;

  // On either stream.
  bool says(const std::string& text) const { return (out + err).find(text) != std::string::npos; }
};

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);

// Throws if it does not come true within two minutes.
void wait_until(const std::string& what, const std::function<bool()>& condition);

std::string path_of_program(const std::string& name);

class Sandbox {
 public:
  Sandbox();
  // Kills the daemon that start() began, and stops any that `gfraid start` did.
  ~Sandbox();

  std::string path(const std::string& name) const { return folder_ / name; }
  std::string config_path() const { return path("config/tank.toml"); }
  std::string nbd_socket() const { return path("run/tank/nbd.sock"); }
  std::string control_socket() const { return path("run/tank/control.sock"); }

  // In the sandbox's folder, with its environment, and with the two programs first in PATH.
  Outcome run(const Words& command) const;
  Outcome gfraid(const Words& arguments) const { return run(Words{"gfraid"} + arguments); }
  // Throws unless it exits with `status`.
  Outcome expect(int status, const Words& arguments) const;

  // A new sparse file.
  std::string make_disk(const std::string& name, uint64_t size_bytes = 8 * kMiB) const;
  // Makes the array "tank" on new files d0.img, d1.img and so on, served over NBD by the CPU.
  Words create(int data_members, int parity_members, uint64_t member_bytes = 8 * kMiB,
               const Words& options = {}) const;
  // Appends lines to its config.
  void configure(const std::string& lines) const;
  // From `gfraid status --json`.
  Report status() const;

  // Runs `gfraidd tank`, and returns once it serves.
  void start(const Words& options = {});
  // Sends the signal and waits for the daemon to end. Signal 0 only waits.
  Outcome end_daemon(int signal);
  // Throws unless the daemon ends cleanly.
  void stop();

 private:
  Command command_for(const Words& words, int output_fd, int error_fd) const;

  TempDir folder_;
  std::map<std::string, std::string> environment_;
  std::optional<ChildProcess> daemon_;
};

}  // namespace gfraid::test
