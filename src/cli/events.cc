// `events`: the history that this host keeps of its arrays.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/session.h"
#include "daemon/config_file.h"
#include "daemon/event_log.h"

namespace gfraid::cli {

ExitCode events(const Arguments& arguments) {
  const Directories& directories = arguments.directories;
  std::vector<std::string> names = all_array_names(directories);
  if (!arguments.name.empty()) {
    if (std::ranges::count(names, arguments.name) == 0)
      ConfigFile(directories, arguments.name).require_present();
    names = {arguments.name};
  }
  std::vector<std::pair<std::string, Alert>> history;
  for (const std::string& name : names) {
    for (Alert& event : EventLog(directories, name).load())
      history.emplace_back(name, std::move(event));
  }
  if (names.size() > 1) {
    std::ranges::stable_sort(history, {}, [](const auto& entry) { return entry.second.unix_time; });
  }

  nlohmann::json list = nlohmann::json::array();
  std::vector<std::vector<std::string>> rows;
  for (const auto& [name, event] : history) {
    list.push_back({{"array", name},
                    {"unix_time", event.unix_time},
                    {"event", event.event},
                    {"message", event.message},
                    {"slot", event.slot == kNoSlot ? nlohmann::json() : nlohmann::json(event.slot)},
                    {"device", event.device}});
    rows.push_back({format_time(event.unix_time), name, event.event, event.message});
  }
  if (arguments.json) {
    emit_json(list);
  } else if (rows.empty()) {
    say("Nothing has happened yet.");
  } else {
    say_table(rows);
  }
  return kExitDone;
}

}  // namespace gfraid::cli
