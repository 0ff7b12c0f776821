#include "daemon/alert_sender.h"

#include <array>
#include <chrono>
#include <climits>
#include <csignal>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"

namespace gfraid {
namespace {

using namespace std::chrono_literals;

constexpr auto kProgramDeadline = 60s;
constexpr int64_t kLateAfterSeconds = 60;

// A late alert says when it was raised, so that it is not mistaken for the present state.
std::string message_of(const Alert& alert) {
  const bool is_late = std::time(nullptr) - alert.unix_time > kLateAfterSeconds;
  return printable(alert.message) +
         (is_late ? fmt::format(" (as of {})", format_time(alert.unix_time)) : "");
}

// Mail servers refuse a line of 1000 bytes, which a list of lost ranges can be.
std::string fold_long_lines(std::string text) {
  constexpr size_t kLongLineBytes = 400;
  for (size_t at = 0; (at = text.find(' ', at + kLongLineBytes)) != std::string::npos;) {
    text[at] = '\n';
  }
  return text;
}

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  ::gethostname(name.data(), name.size());
  return printable(name.data());
}

bool is_installed(const std::filesystem::path& program) {
  return ::access(program.c_str(), X_OK) == 0;
}

}  // namespace

AlertSender::AlertSender(std::string array_name, Recipients recipients,
                         std::function<bool()> keep_waiting)
    : array_name_(std::move(array_name)),
      recipients_(std::move(recipients)),
      keep_waiting_(std::move(keep_waiting)) {}

void AlertSender::send(const Alert& alert) const {
  if (!recipients_.program.empty()) return run_program(alert);
  if (!recipients_.defaults) {
    throw Error("{} has no alert_program; set one in its config", array_name_);
  }
  if (alert.failed_tries == 0 && is_installed(recipients_.defaults->wall)) {
    write_to_terminals(alert);
  }
  if (is_installed(recipients_.defaults->sendmail)) mail_root(alert);
}

void AlertSender::send_test() const {
  send({"test", "this is a test of the alerts of " + array_name_});
}

std::string AlertSender::describe_success() const {
  if (!recipients_.program.empty()) return "The alert program ran, and reported success.";
  const DefaultRecipients& defaults = recipients_.defaults.value();
  return fmt::format(
      "{}{}", is_installed(defaults.wall) ? "The alert was written to the terminals. " : "",
      is_installed(defaults.sendmail)
          ? "The mail system took it for root; check that it reaches someone."
          : "No mail was sent, for want of sendmail; install a mail system, or set alert_program.");
}

void AlertSender::run_program(const Alert& alert) const {
  run({.arguments = {recipients_.program},
       .environment = {{"GFRAID_ARRAY", array_name_},
                       {"GFRAID_EVENT", alert.event},
                       {"GFRAID_MESSAGE", message_of(alert)},
                       {"GFRAID_UNIX_TIME", std::to_string(alert.unix_time)},
                       {"GFRAID_SLOT", alert.slot == kNoSlot ? "" : std::to_string(alert.slot)},
                       {"GFRAID_DEVICE", alert.device}}});
}

// Nobody may be at a terminal anyway, so a failure here is never a reason to try again.
void AlertSender::write_to_terminals(const Alert& alert) const {
  try {
    run({.arguments = {recipients_.defaults->wall},
         .input = "gfraid: " + message_of(alert) + "\n"});
  } catch (const Error& error) {
    log::warning("the {} alert did not reach the terminals: {}", alert.event, error.what());
  }
}

void AlertSender::mail_root(const Alert& alert) const {
  run({.arguments = {recipients_.defaults->sendmail, "-i", "root"},
       .input = fmt::format("To: root\n"
                            "Subject: gfraid {0} on {1}: {2}\n"
                            "Auto-Submitted: auto-generated\n"
                            "MIME-Version: 1.0\n"
                            "Content-Type: text/plain; charset=UTF-8\n"
                            "Content-Transfer-Encoding: 8bit\n"
                            "\n"
                            "{3}\n"
                            "\n"
                            "For the array's state and what to do, run on {1}: gfraid status {0}\n",
                            array_name_, host_name(), printable(alert.event),
                            fold_long_lines(message_of(alert)))});
}

void AlertSender::run(Command command) const {
  command.output_fd = STDERR_FILENO;
  command.own_session = true;
  ChildProcess child(command);
  const std::string& program = command.arguments.front();
  const auto deadline = std::chrono::steady_clock::now() + kProgramDeadline;
  while (std::chrono::steady_clock::now() < deadline && keep_waiting_()) {
    const std::optional<int> status = child.wait_for(100ms);
    if (status == 0) return;
    if (status) throw Error("{} ended with status {}", program, *status);
  }
  child.signal(SIGKILL);
  child.wait_for(1s);
  throw Error("{} took too long, and was killed", program);
}

}  // namespace gfraid
