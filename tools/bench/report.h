// A benchmark's results, printed as a table or as JSON.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace gfraid::bench {

struct Report {
  // Empty if it could not be measured here.
  using Value = std::variant<std::monostate, double, std::string>;

  struct Cell {
    std::string key;      // In JSON.
    std::string heading;  // In the table; one newline splits it over two lines.
    Value value;
    int decimals = 1;
  };
  using Row = std::vector<Cell>;

  std::vector<std::pair<std::string, std::string>> facts;  // What holds for every row.
  std::vector<Row> rows;                                   // All have the same columns.
};

// Figures by key, one from each round.
class Samples {
 public:
  void add(const std::string& key, double value) { values_[key].push_back(value); }
  Report::Cell median(const std::string& key, std::string heading, int decimals = 1);

 private:
  std::map<std::string, std::vector<double>> values_;
};

void print_table(const Report& report);
void print_json(const Report& report);

}  // namespace gfraid::bench
