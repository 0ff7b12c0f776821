#include "base/log.h"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <memory>

#include "base/text.h"

namespace gfraid::log {
namespace {

spdlog::level::level_enum to_spdlog(Level level) {
  using namespace spdlog::level;
  return std::array{spdlog::level::debug, spdlog::level::info, warn, err,
                    off}[static_cast<size_t>(level)];
}

// systemd's journal takes a line's priority from this prefix.
const char* journal_prefix(Level level) {
  return std::array{
      "<7>debug: ", "<6>info: ", "<4>warning: ", "<3>error: ", ""}[static_cast<size_t>(level)];
}

// JOURNAL_STREAM alone proves nothing: children whose output goes elsewhere inherit it too.
bool goes_to_journal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat status{};
  return stream != nullptr && fstat(STDERR_FILENO, &status) == 0 &&
         stream == fmt::format("{}:{}", status.st_dev, status.st_ino);
}

// Standard error, since standard output may carry JSON or a volume's bytes.
spdlog::logger make_logger() {
  spdlog::logger result("gfraid", std::make_shared<spdlog::sinks::stderr_color_sink_mt>());
  result.set_pattern(goes_to_journal() ? "%v" : "%Y-%m-%d %T.%e %^%l%$: %v");
  return result;
}

spdlog::logger& logger() {
  static spdlog::logger instance = make_logger();
  return instance;
}

}  // namespace

void set_level(Level level) { logger().set_level(to_spdlog(level)); }

void write(Level level, fmt::string_view format, fmt::format_args args) {
  if (!logger().should_log(to_spdlog(level))) return;
  static const bool is_journal = goes_to_journal();
  const std::string line =
      (is_journal ? journal_prefix(level) : "") + printable(fmt::vformat(format, args));
  logger().log(to_spdlog(level), spdlog::string_view_t(line));
}

}  // namespace gfraid::log
