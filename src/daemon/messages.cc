#include "daemon/messages.h"

#include <algorithm>
#include <nlohmann/json.hpp>

template <class T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(json& out, const std::optional<T>& value) {
    out = value ? json(*value) : json();
  }
  static void from_json(const json& in, std::optional<T>& value) {
    value = in.is_null() ? std::nullopt : std::optional(in.get<T>());
  }
};

template <>
struct nlohmann::adl_serializer<gfraid::SettingValues::mapped_type> {
  using Value = gfraid::SettingValues::mapped_type;
  static void to_json(json& out, const Value& value) {
    std::visit([&out](const auto& plain) { out = plain; }, value);
  }
  static void from_json(const json& in, Value& value) {
    value = in.is_string()    ? Value(in.get<std::string>())
            : in.is_boolean() ? Value(in.get<bool>())
                              : Value(in.get<int64_t>());
  }
};

namespace gfraid {

// A missing field keeps its default, so that versions of the two programs can differ.
#define GFRAID_JSON_FIELDS NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT
GFRAID_JSON_FIELDS(FailureReport, cause, unix_time, is_disk_suspect)
GFRAID_JSON_FIELDS(MemberReport, slot, uuid, path, state, health, model, serial, size_bytes,
                   read_errors, write_errors, corrupt_blocks, reads, writes, read_bytes,
                   written_bytes, read_microseconds, write_microseconds, failure)
GFRAID_JSON_FIELDS(TaskReport, kind, done_bytes, total_bytes, bytes_per_second, paused)
GFRAID_JSON_FIELDS(ScrubReport, state, finished_unix_time, was_cancelled, damaged_blocks,
                   healed_blocks, undecided_rows, accepted_rows, unchecked_rows,
                   undecided_volume_offsets, last_saved_block)
GFRAID_JSON_FIELDS(ChecksumReport, covered_bytes, table, copies, problem)
GFRAID_JSON_FIELDS(DamageStatus, rows, undecided_rows, is_merged)
GFRAID_JSON_FIELDS(ByteRange, offset, length)
GFRAID_JSON_FIELDS(ClientReport, kind, name)
GFRAID_JSON_FIELDS(Advice, text, commands)
GFRAID_JSON_FIELDS(Report, name, uuid, state, size_bytes, final_size_bytes, used_bytes,
                   data_members, parity_members, rotating_parities, chunk_bytes, can_lose, stall,
                   parity_is_in_sync, initialized, checksums, read_only, flush, md_has_written,
                   members, departed, task, is_paused, scrub, damage, lost_ranges, backend,
                   gpu_name, fallback_reason, gpu_bytes, cpu_bytes, client_bytes_written,
                   member_bytes_written, pid, worker_pid, worker_restarts, reload_problem,
                   block_device, nbd_socket, clients, spare_group, stopped_cleanly, can_start,
                   notes, advice)
GFRAID_JSON_FIELDS(Request, command, member, devices, force, check_only, trust_data, trust_parity,
                   bytes_per_second, layout, name)
GFRAID_JSON_FIELDS(Forecast, size_bytes, data_members, rotating_parities, bytes_to_move,
                   bytes_per_second, seconds)
GFRAID_JSON_FIELDS(Reply, error, uuids, report, forecast, label, settings)

namespace {

using nlohmann::json;

constexpr int kMaxDepth = 16;
constexpr int kMaxRequestValues = 1024;
constexpr int kMaxReplyValues = 65536;

std::string text_of(const json& value, int indent) {
  return value.dump(indent, ' ', true, json::error_handler_t::replace) + "\n";
}

// Limits the input, because the JSON library takes time quadratic in a list's length, and converts
// a floating-point number to an integer whether or not it fits.
template <class Message>
Message decode(std::string_view line, int max_values) {
  int values = 0;
  const auto check = [&](int depth, json::parse_event_t event, const json& parsed) {
    using enum json::parse_event_t;
    if (depth > kMaxDepth) throw Error("a control message is nested over {} deep", kMaxDepth);
    if (event != key && event != object_end && event != array_end && ++values > max_values) {
      throw Error("a control message has over {} values", max_values);
    }
    if (parsed.is_number_float()) throw Error("a control message has a number that is not whole");
    return true;
  };
  try {
    return json::parse(line, check).template get<Message>();
  } catch (const json::exception& error) {
    throw Error("a control message is malformed: {:.200}", error.what());
  }
}

bool has_nul(const std::string& text) { return text.find('\0') != std::string::npos; }

// The commands that show a report index its members by slot, without checking the bounds.
bool is_coherent(const Report& report) {
  if (report.data_members < 0 || report.data_members > kMaxDataChunks ||
      report.parity_members < 0 || report.parity_members > kMaxParityChunks ||
      report.slots() > std::ssize(report.members)) {
    return false;
  }
  for (int slot = 0; slot < report.slots(); ++slot) {
    const MemberReport& member = report.members[slot];
    if (member.slot != slot || (member.state == "failed" && !member.failure)) return false;
  }
  return true;
}

void describe_label(const LabelCopy& copy, json& out) {
  const Label& label = copy.label;
  out.update({{"name", label.name},
              {"member_uuid", copy.member_uuid.to_string()},
              {"size_bytes", label.size_bytes()},
              {"data_members", label.geometry.data_members},
              {"parity_members", label.geometry.parity_members},
              {"rotating_parities", label.geometry.rotating_parities},
              {"chunk_bytes", label.geometry.chunk_bytes},
              {"sector_bytes", label.geometry.sector_bytes},
              {"member_data_bytes", label.geometry.member_data_bytes},
              {"log_bytes", label.log_bytes},
              {"region_bytes", label.region_bytes},
              {"generation", label.generation},
              {"created_unix_time", label.created_unix_time}});
  if (const std::optional<Reshape>& reshape = label.reshape) {
    out["reshape"] = {
        {"old_data_members", reshape->old_data_members},
        {"old_rotating_parities", reshape->old_rotating_parities},
        {"frontier_bytes", label.geometry.member_bytes_of({0, reshape->frontier}).end},
        {"final_size_bytes", label.final_geometry().size_bytes()}};
  }
  if (const MemberRecord* member = label.find(copy.member_uuid)) {
    out["state"] = name_of(member->state);
    out["slot"] = member->slot == kNoSlot ? json() : json(member->slot);
    out["data_offset_bytes"] = member->data_offset;
  }
}

void describe_superblock(const MdSuperblock& md, json& out) {
  const int slot = md.slot_of(md.member_number());
  out["slot"] = slot == kNoSlot ? json() : json(slot);
  out["data_offset_bytes"] = md.data_offset();
  out["md"] = {{"name", md.name()},
               {"level", md.level()},
               {"raid_disks", md.raid_disks()},
               {"chunk_bytes", md.chunk_bytes()},
               {"events", md.events()},
               {"dirty", md.is_dirty()},
               {"written_by_gfraid", md.is_signed()}};
}

json describe(const DeviceMetadata& device) {
  json out = {{"path", device.path()},
              {"array_uuid", nullptr},
              {"slot", nullptr},
              {"data_offset_bytes", nullptr},
              {"md", nullptr},
              {"intact_labels", device.intact_copies},
              {"problem", device.problem}};
  if (const std::optional<Uuid> uuid = device.array_uuid()) out["array_uuid"] = uuid->to_string();
  if (device.table_of) out["checksums_of"] = device.table_of->to_string();
  if (device.md) describe_superblock(*device.md, out);
  if (device.copy) describe_label(*device.copy, out);
  return out;
}

}  // namespace

std::string encode(const Request& request) { return text_of(request, -1); }
std::string encode(const Reply& reply) { return text_of(reply, -1); }

Request decode_request(std::string_view line) {
  auto request = decode<Request>(line, kMaxRequestValues);
  if (request.devices.size() > kMaxMembers) {
    throw Error("a command takes at most {} devices", kMaxMembers);
  }
  // The daemon's working directory is not the client's, and system calls cut a path at a NUL.
  const auto is_path = [](const std::string& path) {
    return path.starts_with('/') && !has_nul(path);
  };
  if (!std::ranges::all_of(request.devices, is_path) || has_nul(request.member)) {
    throw Error("a control message has a path that is relative, or holds a NUL");
  }
  return request;
}

Reply decode_reply(std::string_view line) {
  auto reply = decode<Reply>(line, kMaxReplyValues);
  if (reply.report && !is_coherent(*reply.report)) {
    throw Error("the members in the daemon's report do not match its slots; restart the array");
  }
  return reply;
}

std::string json_of(const Report& report) { return text_of(report, 2); }

std::string json_of(std::span<const Report> reports) { return text_of(reports, 2); }

std::string json_of(std::span<const DeviceMetadata> devices) {
  json list = json::array();
  for (const DeviceMetadata& device : devices) list.push_back(describe(device));
  return text_of(list, 2);
}

}  // namespace gfraid
