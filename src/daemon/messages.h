// What passes over the control socket: one request and one reply for each connection, each a line
// of JSON. Also the JSON that the commands print.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"
#include "daemon/config.h"
#include "daemon/report.h"

namespace gfraid {

inline constexpr size_t kMaxRequestBytes = 512 * kKiB;
inline constexpr size_t kMaxReplyBytes = 8 * kMiB;

// The fields that the command has no use for are ignored.
struct Request {
  std::string command;
  std::string member;                // A slot, a UUID or an absolute path.
  std::vector<std::string> devices;  // Absolute paths.
  bool force = false;
  bool check_only = false;
  bool trust_data = false;
  bool trust_parity = false;
  uint64_t bytes_per_second = 0;
  std::string layout;
  std::string name;  // For "rename".

  bool operator==(const Request&) const = default;
};

// What a growth or reshape would come to.
struct Forecast {
  uint64_t size_bytes = 0;
  int data_members = 0;
  int rotating_parities = 0;
  uint64_t bytes_to_move = 0;
  uint64_t bytes_per_second = 0;  // What `seconds` takes each member to read or write.
  uint64_t seconds = 0;
};

struct Reply {
  std::string error;               // Empty if the command was done.
  std::vector<std::string> uuids;  // Of the members that it concerned.
  std::optional<Report> report;    // The state after the command. None once the array has stopped.
  std::optional<Forecast> forecast;
  std::vector<uint64_t> label;  // For "label": its bytes, with all the damage that is known.
  SettingValues settings;       // For "settings": those in force.
};

std::string encode(const Request& request);
std::string encode(const Reply& reply);
// These throw Error.
Request decode_request(std::string_view line);
Reply decode_reply(std::string_view line);

// Indented, and in ASCII.
std::string json_of(const Report& report);
std::string json_of(std::span<const Report> reports);
std::string json_of(std::span<const DeviceMetadata> devices);

}  // namespace gfraid
