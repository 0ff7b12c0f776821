// Terminal output. Control characters in a path or a label are made printable first.
#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/text.h"

namespace gfraid::cli {

// To standard output, as it is. Throws Error if that fails.
void emit(std::string_view text);

// In ASCII, and indented unless it is to take one line.
void emit_json(const nlohmann::json& value, bool is_one_line = false);

// One line on standard output.
template <class... Args>
void say(fmt::format_string<Args...> format, Args&&... args) {
  emit(printable(fmt::format(format, std::forward<Args>(args)...)) + "\n");
}

// One line on standard error.
template <class... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  const std::string line = printable(fmt::format(format, std::forward<Args>(args)...));
  std::fprintf(stderr, "gfraid: %s\n", line.c_str());
}

// Indented, with the columns lined up.
void say_table(const std::vector<std::vector<std::string>>& rows);

}  // namespace gfraid::cli
