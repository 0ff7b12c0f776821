// One attempt to deliver an alert: to the admin's program if there is one, and otherwise to root's
// mail and every terminal. No program is run through a shell.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "base/process.h"
#include "daemon/alert.h"

namespace gfraid {

// Either program may be missing, and is then skipped.
struct DefaultRecipients {
  std::filesystem::path sendmail = "/usr/sbin/sendmail";
  std::filesystem::path wall = "/usr/bin/wall";
};

struct Recipients {
  std::string program;
  std::optional<DefaultRecipients> defaults;  // For when there is no program.
};

class AlertSender {
 public:
  // `keep_waiting` is polled ten times a second while a program runs. False kills the program.
  AlertSender(
      std::string array_name, Recipients recipients,
      std::function<bool()> keep_waiting = [] { return true; });

  // Throws Error if the alert has to be tried again.
  void send(const Alert& alert) const;
  void send_test() const;
  // Describes, for the admin, what a successful send() has done.
  std::string describe_success() const;

 private:
  void run_program(const Alert& alert) const;
  void write_to_terminals(const Alert& alert) const;
  void mail_root(const Alert& alert) const;
  void run(Command command) const;

  std::string array_name_;
  Recipients recipients_;
  std::function<bool()> keep_waiting_;
};

}  // namespace gfraid
