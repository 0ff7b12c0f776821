// `get` and `set`.

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "array/options.h"
#include "assembly/identity.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/session.h"
#include "daemon/config_file.h"
#include "daemon/frontends.h"

namespace gfraid::cli {
namespace {

using Assignments = std::map<std::string, std::string>;

// Takes a value with the quotes that it would have in the config too.
Assignments parse_assignments(const std::vector<std::string>& words) {
  Assignments assignments;
  for (const std::string& word : words) {
    const size_t equals = word.find('=');
    if (equals == std::string::npos)
      throw Error("write {0} as KEY=VALUE, with no space around =", word);
    const std::string key = word.substr(0, equals);
    std::string value = word.substr(equals + 1);
    require_setting(key);
    if (key == "uuid" || key == "checksum_table") {
      throw Error("{} is set by `gfraid {}`", key, key == "uuid" ? "import" : "checksums");
    }
    if (value.size() >= 2 && value.starts_with('"') && value.ends_with('"'))
      value = value.substr(1, value.size() - 2);
    if (is_path_setting(key) && !value.empty() && value[0] != '~') value = absolute_path(value);
    assignments[key] = value;
  }
  return assignments;
}

// What a config cannot tell by itself, and the next start would stumble over.
void require_workable(const Assignments& assignments, const Config& config, bool is_running) {
  for (const auto& [key, value] : assignments) {
    if (value.empty()) continue;
    if (key == "nbd_socket_group") group_named(value);
    const int need = key == "alert_program" ? X_OK : key.starts_with("nbd_tls_") ? R_OK : 0;
    if (need != 0 && ::access(value.c_str(), need) != 0) {
      throw Error("{}: cannot use {}: {}", key, value, describe_errno(errno));
    }
    if (key != "cache_size" || is_running) continue;
    const FoundDevices found = find_members_at_rest(config);
    if (found.label() != nullptr)
      MemoryPlan::make(found.label()->geometry, config.engine.cache_bytes, 1);
  }
}

void warn_of_an_open_port(const Assignments& assignments, const Config& config) {
  const auto value_of = [&](const char* key) { return text_of(config.values.at(key)); };
  const bool concerns_tcp = std::ranges::any_of(
      assignments, [](const auto& assignment) { return assignment.first.starts_with("nbd_t"); });
  if (!concerns_tcp || value_of("nbd_tcp_address").empty() ||
      !value_of("nbd_tls_certificates").empty() || !value_of("nbd_tls_psk_file").empty()) {
    return;
  }
  warn("with no TLS, whoever can reach {} can read and overwrite the volume",
       value_of("nbd_tcp_address"));
}

}  // namespace

ExitCode get(const Arguments& arguments) {
  if (!arguments.key.empty()) require_setting(arguments.key);
  const Directories& directories = arguments.directories;
  SettingValues values =
      running_report(directories, arguments.name)
          ? ask_daemon(directories, arguments.name, {.command = "settings"}).settings
          : ConfigFile(directories, arguments.name).load().values;
  if (!arguments.key.empty()) values = {{arguments.key, values[arguments.key]}};

  nlohmann::json object;
  for (const auto& entry : values) {
    std::visit([&](const auto& value) { object[entry.first] = value; }, entry.second);
    if (arguments.json) continue;
    say("{}{}", arguments.key.empty() ? entry.first + "=" : "", text_of(entry.second));
  }
  if (arguments.json) emit_json(object);
  return kExitDone;
}

ExitCode set(const Arguments& arguments) {
  const ConfigFile file(arguments.directories, arguments.name);
  const bool is_running = running_report(arguments.directories, arguments.name).has_value();
  const std::string before = file.text();
  std::string text = before;
  try {
    const Assignments assignments = parse_assignments(arguments.assignments);
    for (const auto& [key, value] : assignments) text = with_setting(text, file.path(), key, value);
    const Config config = parse_config(text, file.path());
    require_workable(assignments, config, is_running);
    warn_of_an_open_port(assignments, config);
  } catch (const Error& error) {
    throw Error("{}; nothing was changed", error.what());
  }
  file.replace(text);
  if (!is_running) {
    say("That takes effect at the next start of {}.", arguments.name);
    return kExitDone;
  }
  try {
    return reload(arguments);
  } catch (const Error& error) {
    const std::vector<KnownMember> members = file.load().members;
    file.replace(before);
    file.set_members(members);
    throw Error("{}; its config is as it was", error.what());
  }
}

}  // namespace gfraid::cli
