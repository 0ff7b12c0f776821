#include "daemon/config.h"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <array>
#include <sstream>
#include <utility>

#include "base/text.h"
#include "frontend/listener.h"

namespace gfraid {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr int64_t kMaxSeconds = 86400;

template <class T>
T choose(std::string_view word, std::initializer_list<std::pair<std::string_view, T>> choices) {
  std::vector<std::string_view> words;
  for (const auto& [name, choice] : choices) {
    if (name == word) return choice;
    words.push_back(name);
  }
  throw Error("\"{}\" is not one of: {}", word, fmt::join(words, ", "));
}

// One value of a config. Its methods throw Error, to which at_key() adds the file and line.
struct Value {
  const toml::node& node;
  const fs::path& file;

  std::string text() const {
    if (!node.is_string()) throw Error("it must be text, in quotes");
    if (node.ref<std::string>().find('\0') != std::string::npos) throw Error("it holds a NUL");
    return node.ref<std::string>();
  }
  std::string text_or_number() const {
    return node.is_integer() ? std::to_string(node.ref<int64_t>()) : text();
  }
  int64_t number(int64_t least, int64_t most) const {
    const std::optional<int64_t> value = node.value_exact<int64_t>();
    if (value && least <= *value && *value <= most) return *value;
    throw Error("it must be a whole number from {} to {}, without quotes", least, most);
  }
  std::chrono::seconds seconds(int64_t least) const {
    return std::chrono::seconds(number(least, kMaxSeconds));
  }
  bool flag() const {
    if (!node.is_boolean()) throw Error("it must be true or false, without quotes");
    return node.ref<bool>();
  }
  std::string path() const {
    if (text().starts_with('~')) throw Error("only a shell knows ~; write the whole path");
    return text().empty() ? "" : (file.parent_path() / text()).string();
  }
  bool is_auto() const { return node.value<std::string_view>() == "auto"; }
};

Uuid parse_uuid(std::string_view text) {
  const std::optional<Uuid> uuid = Uuid::parse(text);
  if (!uuid) throw Error("\"{}\" is not a UUID; `gfraid examine` shows the right one", text);
  return *uuid;
}

struct Setting {
  std::string_view key;
  void (*read)(Value value, Config& config);
};

constexpr std::array kSettings = std::to_array<Setting>({
    {"uuid", [](Value v, Config& c) { c.array_uuid = parse_uuid(v.text()); }},
    {"checksum_table", [](Value v, Config& c) { c.checksum_table = v.path(); }},
    {"backend", [](Value v, Config& c) { c.engine.backend = parse_backend(v.text()); }},
    {"gpu", [](Value v, Config& c) { c.engine.gpu = v.text_or_number(); }},
    {"cache_size",
     [](Value v, Config& c) {
       c.engine.cache_bytes = v.is_auto() ? 0 : parse_size(v.text_or_number());
       if (!v.is_auto() && c.engine.cache_bytes < kMiB) {
         throw Error("{} bytes is too little; give a unit, as in \"512 MiB\"", c.engine.cache_bytes);
       }
     }},
    {"shards",
     [](Value v, Config& c) { c.engine.shards = v.is_auto() ? 0 : v.number(1, kMaxShards); }},
    {"consistency",
     [](Value v, Config& c) {
       c.engine.array.consistency = choose<Consistency>(
           v.text(), {{"fast", Consistency::fast}, {"strict", Consistency::strict}});
     }},
    {"flush",
     [](Value v, Config& c) {
       c.engine.array.flush = choose<std::optional<FlushMode>>(
           v.text(), {{"auto", {}}, {"in-place", FlushMode::in_place}, {"log", FlushMode::log}});
     }},
    {"verify", [](Value v, Config& c) { c.engine.array.verify = v.flag(); }},
    {"io_deadline_seconds", [](Value v, Config& c) { c.engine.array.timing.io_deadline = v.seconds(1); }},
    {"stall_timeout_seconds", [](Value v, Config& c) { c.engine.array.timing.stall_timeout = v.seconds(1); }},
    {"task_rate_limit",
     [](Value v, Config& c) {
       c.engine.array.task_bytes_per_second = parse_rate(v.text_or_number());
     }},
    {"frontend", [](Value v, Config& c) { c.frontend = parse_frontend(v.text()); }},
    {"block_driver",
     [](Value v, Config& c) {
       c.block_driver = choose<BlockDriver>(v.text(), {{"auto", BlockDriver::automatic},
                                                       {"ublk", BlockDriver::ublk},
                                                       {"nbd", BlockDriver::nbd}});
     }},
    {"nbd_tcp_address", 
     [](Value v, Config& c) {
       c.nbd_tcp_address = v.text();
       if (!c.nbd_tcp_address.empty()) parse_tcp_address(c.nbd_tcp_address);
     }},
    {"nbd_tls_certificates", [](Value v, Config& c) { c.nbd_tls_certificates = v.path(); }},
    {"nbd_tls_psk_file", [](Value v, Config& c) { c.nbd_tls_psk_file = v.path(); }},
    {"nbd_socket_group", [](Value v, Config& c) { c.nbd_socket_group = v.text_or_number(); }},
    {"spare_group", [](Value v, Config& c) { c.spare_group = v.text_or_number(); }},
    {"wait_for_members_seconds", [](Value v, Config& c) { c.wait_for_members = v.seconds(0); }},
    {"alert_program", [](Value v, Config& c) { c.alert_program = v.path(); }},
    {"saved_blocks_directory", [](Value v, Config& c) { c.saved_blocks_directory = v.path(); }},
    {"log_level",
     [](Value v, Config& c) {
       c.log_level = choose<log::Level>(v.text(), {{"debug", log::Level::debug},
                                                   {"info", log::Level::info},
                                                   {"warning", log::Level::warning},
                                                   {"error", log::Level::error}});
     }},
});

constexpr std::string_view kDefaults = R"(
checksum_table = ""
backend = "auto"
gpu = "0"
cache_size = "auto"
shards = "auto"
consistency = "strict"
flush = "auto"
verify = false
io_deadline_seconds = 60
stall_timeout_seconds = 600
task_rate_limit = "unlimited"
frontend = "auto"
block_driver = "auto"
nbd_tcp_address = ""
nbd_tls_certificates = ""
nbd_tls_psk_file = ""
nbd_socket_group = ""
spare_group = ""
wait_for_members_seconds = 30
alert_program = ""
saved_blocks_directory = ""
log_level = "info"
)";

// Runs `read`, and adds the file, line and key to any Error that it throws.
template <class Read>
void at_key(const toml::key& key, const fs::path& file, Read read) {
  try {
    read();
  } catch (const Error& error) {
    throw Error("{}:{}: {}: {}", file.string(), key.source().begin.line, key.str(), error.what());
  }
}

void read_setting(std::string_view key, Value value, Config& config) {
  require_setting(key);
  std::ranges::find(kSettings, key, &Setting::key)->read(value, config);
  auto& shown = config.values[std::string(key)];
  if (value.node.is_string()) shown = is_path_setting(key) ? value.path() : value.text();
  if (value.node.is_integer()) shown = value.node.ref<int64_t>();
  if (value.node.is_boolean()) shown = value.flag();
}

void read_member(std::string_view key, Value value, Config& config) {
  if (std::ranges::count(kSettings, key, &Setting::key) > 0) {
    throw Error("a setting goes above the [member] heading");
  }
  const KnownMember member{parse_uuid(key), value.path()};
  if (member.path.empty()) throw Error("its path is empty");
  if (config.members.size() == kMaxMembers) throw Error("there are over {} members", kMaxMembers);
  config.members.push_back(member);
}

// The dots are bounded because toml++ recurses once for each dot of a key.
void require_plain_line(std::string_view line) {
  constexpr size_t kMaxLineBytes = 16 * kKiB;
  constexpr int kMaxDotsInLine = 256;
  if (line.starts_with("\xff\xfe") || line.starts_with("\xfe\xff")) {
    throw Error("it is in UTF-16; save it as UTF-8");
  }
  if (!is_utf8(line)) throw Error("it is not in UTF-8; save it as UTF-8");
  if (line.size() > kMaxLineBytes) {
    throw Error("the line is longer than the limit of {}", format_size(kMaxLineBytes));
  }
  if (std::ranges::count(line, '.') > kMaxDotsInLine) {
    throw Error("the line has over {} dots", kMaxDotsInLine);
  }
}

toml::table parse_table(std::string_view text, const fs::path& file) {
  size_t line = 1;
  try {
    for (size_t begin = 0; begin < text.size(); ++line) {
      const size_t end = std::min(text.find('\n', begin), text.size());
      require_plain_line(text.substr(begin, end - begin));
      begin = end + 1;
    }
    return toml::parse(text);
  } catch (const Error& error) {
    throw Error("{}:{}: {}", file.string(), line, error.what());
  } catch (const toml::parse_error& error) {
    throw Error(
        "{}:{}: {}; write each key once, with text and sizes in straight quotes, as in: "
        "cache_size = \"512 MiB\"",
        file.string(), error.source().begin.line, error.description());
  }
}

std::string toml_string(const std::string& text) {
  std::ostringstream out;
  out << toml::toml_formatter(toml::value(text), toml::format_flags::allow_unicode_strings);
  return out.str();
}

// toml++ counts lines and characters, from 1.
size_t offset_of(std::string_view text, toml::source_position position) {
  size_t at = text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0;
  for (uint32_t line = 1; line < position.line; ++line) at = text.find('\n', at) + 1;
  for (uint32_t column = 1; column < position.column && at < text.size(); ++column) {
    do {
      ++at;
    } while (at < text.size() && (text[at] & 0xc0) == 0x80);
  }
  return at;
}

// Where one `member.UUID = "PATH"` lies in the text.
struct MemberLine {
  Uuid uuid;
  std::string path;
  Range line;
  Range value;
};

std::vector<MemberLine> find_member_lines(std::string_view text, const fs::path& file) {
  std::vector<MemberLine> lines;
  const toml::table root = parse_table(text, file);
  if (const toml::table* members = root["member"].as_table()) {
    for (const auto& [key, node] : *members) {
      const toml::source_region& source = node.source();
      const Range value{offset_of(text, source.begin), offset_of(text, source.end)};
      const Range line{offset_of(text, {source.begin.line, 1}),
                       std::min(text.find('\n', value.end), text.size() - 1) + 1};
      lines.push_back({parse_uuid(key), Value{node, file}.path(), line, value});
    }
  }
  std::ranges::sort(lines, {}, [](const MemberLine& line) { return line.value.begin; });
  return lines;
}

std::string edit_members(std::string_view text, const std::vector<MemberLine>& lines,
                         const std::vector<KnownMember>& members) {
  std::string edited;
  size_t copied = 0;
  for (const MemberLine& line : lines) {
    const auto member = std::ranges::find(members, line.uuid, &KnownMember::uuid);
    const bool is_gone = member == members.end();
    if (!is_gone && member->path == line.path) continue;
    const Range cut = is_gone ? line.line : line.value;
    edited += text.substr(copied, std::max<size_t>(cut.begin, copied) - copied);
    if (!is_gone) edited += toml_string(member->path);
    copied = cut.end;
  }
  const size_t end_of_members = lines.empty() ? text.size() : lines.back().line.end;
  edited += text.substr(copied, end_of_members - copied);

  // The admin may have moved the members under a [member] heading.
  const bool is_dotted =
      lines.empty() || text.find("member", lines.back().line.begin) < lines.back().value.begin;
  const char* newline = text.find("\r\n") != std::string_view::npos ? "\r\n" : "\n";
  for (const KnownMember& member : members) {
    if (std::ranges::count(lines, member.uuid, &MemberLine::uuid) != 0) continue;
    if (!edited.ends_with('\n')) edited += newline;
    edited += fmt::format("{}{} = {}{}", is_dotted ? "member." : "", member.uuid.to_string(),
                          toml_string(member.path), newline);
  }
  return edited.append(text.substr(end_of_members));
}

bool has_members(std::string_view text, const fs::path& path,
                 const std::vector<KnownMember>& members) {
  try {
    return std::ranges::is_permutation(parse_config(text, path).members, members);
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Config parse_config(std::string_view text, const fs::path& path) {
  const toml::table root = parse_table(text, path);
  Config config;
  for (const auto& [key, node] : toml::parse(kDefaults)) read_setting(key, {node, path}, config);
  for (const auto& entry : root) {
    const Value value{entry.second, path};
    if (entry.first != "member") {
      at_key(entry.first, path, [&] { read_setting(entry.first, value, config); });
    } else if (const toml::table* members = entry.second.as_table()) {
      for (const auto& member : *members) {
        at_key(member.first, path,
               [&] { read_member(member.first, {member.second, path}, config); });
      }
    } else {
      at_key(entry.first, path, [] { throw Error("write each as member.UUID = \"PATH\""); });
    }
  }
  if (!root.contains("uuid")) {
    throw Error("{}: it has no uuid; delete it, and `gfraid import` writes a new one",
                path.string());
  }
  return config;
}

std::vector<std::string_view> config_keys() {
  std::vector<std::string_view> keys = {"member"};
  for (const Setting& setting : kSettings) keys.push_back(setting.key);
  return keys;
}

std::string text_of(const SettingValues::mapped_type& value) {
  return std::visit([](const auto& plain) { return fmt::format("{}", plain); }, value);
}

void require_setting(std::string_view key) {
  if (std::ranges::count(kSettings, key, &Setting::key) > 0) return;
  const std::vector<std::string_view> keys = config_keys();
  if (const auto meant = closest_word(key, keys); meant && meant != key) {
    throw Error("there is no such key; did you mean \"{}\"?", *meant);
  }
  throw Error("there is no such key; the keys are: {}", fmt::join(keys, ", "));
}

bool is_path_setting(std::string_view key) {
  return key == "checksum_table" || key == "alert_program" || key == "saved_blocks_directory" ||
         key.starts_with("nbd_tls_");
}

std::string new_config_text(const Uuid& array_uuid, const std::vector<KnownMember>& members) {
  const std::string text = fmt::format(
      "# Add settings at the end. gfraid's example.toml shows each one, with its default.\n"
      "uuid = \"{}\"\n\n"
      "# Where each member was last seen. gfraid keeps these lines current.\n",
      array_uuid.to_string());
  return edit_members(text, {}, members) + "\n";
}

std::string with_members(std::string_view text, const fs::path& path,
                         const std::vector<KnownMember>& members) {
  if (std::ranges::is_permutation(parse_config(text, path).members, members)) {
    return std::string(text);
  }
  std::string edited = edit_members(text, find_member_lines(text, path), members);
  if (!has_members(edited, path, members)) {
    throw Error("cannot update the members in {}; give each a line: member.UUID = \"PATH\"",
                path.string());
  }
  return edited;
}

// A new key goes below the uuid, which is in every config, and above any heading.
std::string with_setting(std::string_view text, const fs::path& path, std::string_view key,
                         const std::string& value) {
  const toml::table root = parse_table(text, path);
  if (!root.contains("uuid")) parse_config(text, path);  // For its error.
  const bool is_there = root.contains(key);
  const toml::source_region& source = root.get(is_there ? key : "uuid")->source();
  const size_t end = std::min(text.find('\n', offset_of(text, source.end)), text.size() - 1) + 1;
  std::string edited(text.substr(0, is_there ? offset_of(text, {source.begin.line, 1}) : end));
  if (!value.empty()) {
    const char* newline = text.find("\r\n") != std::string_view::npos ? "\r\n" : "\n";
    const bool is_number = value.size() < 19 &&
                           value.find_first_not_of("0123456789") == std::string::npos &&
                           (value == "0" || value[0] != '0');
    const bool is_bare = is_number || (key == "verify" && (value == "true" || value == "false"));
    if (!is_there && !edited.ends_with('\n')) edited += newline;
    edited += fmt::format("{} = {}{}", key, is_bare ? value : toml_string(value), newline);
  }
  edited += text.substr(end);
  parse_config(edited, path);
  return edited;
}

Backend parse_backend(std::string_view word) {
  return choose<Backend>(
      word, {{"auto", Backend::automatic}, {"gpu", Backend::gpu}, {"cpu", Backend::cpu}});
}

FrontendChoice parse_frontend(std::string_view word) {
  return choose<FrontendChoice>(word, {{"auto", FrontendChoice::automatic},
                                       {"ublk", FrontendChoice::block_device},
                                       {"nbd", FrontendChoice::nbd},
                                       {"both", FrontendChoice::both}});
}

}  // namespace gfraid
