#include "cli/output.h"

#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/files.h"

namespace gfraid::cli {

void emit(std::string_view text) {
  if (const Errno error = write_all(STDOUT_FILENO, std::as_bytes(std::span(text)))) {
    throw Error("cannot write to standard output: {}", describe_errno(error));
  }
}

void emit_json(const nlohmann::json& value, bool is_one_line) {
  emit(value.dump(is_one_line ? -1 : 2, ' ', true, nlohmann::json::error_handler_t::replace) +
       "\n");
}

void say_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths;
  for (const std::vector<std::string>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      line += fmt::format("  {:{}}", row[i], i + 1 < row.size() ? widths[i] : 0);
    }
    say("{}", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

}  // namespace gfraid::cli
