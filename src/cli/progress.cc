#include "cli/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "cli/display.h"

namespace gfraid::cli {
namespace {

constexpr std::chrono::seconds kLineInterval{10};
constexpr size_t kBarCells = 16;
constexpr const char* kClearLine = "\r\x1b[K";

int terminal_columns() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Progress::Progress() : on_terminal_(::isatty(STDOUT_FILENO) != 0 && ::isatty(STDERR_FILENO) != 0) {}

Progress::~Progress() {
  if (on_terminal_) std::fputs(kClearLine, stderr);
}

void Progress::remark(const std::string& line) const {
  std::fprintf(stderr, "%s%s\n", on_terminal_ ? kClearLine : "", line.c_str());
}

void Progress::show(const TaskReport& task) {
  if (on_terminal_) {
    std::string bar(std::min(kBarCells, static_cast<size_t>(task.percent() * kBarCells / 100)),
                    '#');
    bar.resize(kBarCells, '-');
    const std::string line = fmt::format("[{}] {}", bar, describe(task));
    std::fprintf(stderr, "%s%.*s", kClearLine, terminal_columns() - 1, line.c_str());
    return;
  }
  const auto now = std::chrono::steady_clock::now();
  if (task.kind == kind_ && now < next_line_) return;
  kind_ = task.kind;
  next_line_ = now + kLineInterval;
  std::fprintf(stderr, "%s\n", describe(task).c_str());
}

}  // namespace gfraid::cli
