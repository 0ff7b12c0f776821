#include "report.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace gfraid::bench {
namespace {

std::string format_value(const Report::Cell& cell) {
  if (const auto* text = std::get_if<std::string>(&cell.value)) return *text;
  if (const auto* number = std::get_if<double>(&cell.value)) {
    return fmt::format("{:.{}f}", *number, cell.decimals);
  }
  return "-";
}

// From top to bottom: two lines of heading, then the values.
std::vector<std::string> format_column(const Report& report, size_t column) {
  const std::string& heading = report.rows.front()[column].heading;
  const size_t newline = heading.find('\n');
  std::vector<std::string> texts = {"", heading};
  if (newline != std::string::npos) {
    texts = {heading.substr(0, newline), heading.substr(newline + 1)};
  }
  for (const Report::Row& row : report.rows) texts.push_back(format_value(row[column]));
  return texts;
}

}  // namespace

Report::Cell Samples::median(const std::string& key, std::string heading, int decimals) {
  std::vector<double>& values = values_[key];
  std::ranges::sort(values);
  Report::Cell cell{key, std::move(heading), {}, decimals};
  if (!values.empty()) cell.value = values[values.size() / 2];
  return cell;
}

void print_table(const Report& report) {
  for (const auto& [key, value] : report.facts) fmt::print("{}: {}\n", key, value);
  if (report.rows.empty()) return;
  std::vector<std::string> lines(2 + report.rows.size());
  for (size_t column = 0; column < report.rows.front().size(); ++column) {
    const std::vector<std::string> texts = format_column(report, column);
    const size_t width = std::ranges::max(texts, {}, &std::string::size).size();
    for (size_t i = 0; i < lines.size(); ++i) {
      lines[i] += fmt::format("{:>{}}", texts[i], width + (column == 0 ? 0 : 2));
    }
  }
  fmt::print("\n");
  for (const std::string& line : lines) fmt::print("{}\n", line);
}

void print_json(const Report& report) {
  nlohmann::ordered_json json;
  for (const auto& [key, value] : report.facts) json[key] = value;
  for (const Report::Row& row : report.rows) {
    nlohmann::ordered_json& result = json["results"].emplace_back();
    for (const Report::Cell& cell : row) {
      result[cell.key] = nullptr;
      if (const auto* number = std::get_if<double>(&cell.value)) result[cell.key] = *number;
      if (const auto* text = std::get_if<std::string>(&cell.value)) result[cell.key] = *text;
    }
  }
  fmt::print("{}\n", json.dump(2));
}

}  // namespace gfraid::bench
