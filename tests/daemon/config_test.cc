// Input as people type it: sizes, paths and configs.

#include "daemon/config.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <tuple>

#include "base/files.h"
#include "base/text.h"

namespace gfraid {
namespace {

constexpr const char* kFile = "/etc/gfraid/tank.toml";
constexpr const char* kUuidLine = "uuid = \"3f2b8c1e-5d47-4a09-9b6e-7c1d2e8f4a50\"\n";

Uuid uuid(uint64_t number) { return Uuid::from_random(number, number); }

Config parse(const std::string& settings) { return parse_config(kUuidLine + settings, kFile); }

std::string complaint_about(const std::string& settings) {
  try {
    parse(settings);
  } catch (const Error& error) {
    return error.what();
  }
  return "none";
}

auto settings_of(const Config& c) {
  const ArrayOptions& array = c.engine.array;
  return std::tuple(c.engine.backend, c.engine.gpu, c.engine.cache_bytes, c.engine.shards,
                    array.consistency, array.flush, array.verify, array.timing.io_deadline,
                    array.timing.stall_timeout, array.task_bytes_per_second, c.frontend,
                    c.block_driver, c.nbd_tcp_address, c.wait_for_members, c.alert_program,
                    c.saved_blocks_directory, c.log_level);
}

TEST(Text, SizesAreTakenAsPeopleTypeThem) {
  for (const char* text : {"65536", "64k", "64K", "64KB", "64KiB", "64 KiB", " 64 kib ",
                           "64\u00a0KiB", "64\u202fK", "0.0625M"}) {
    EXPECT_EQ(parse_size(text), 64 * kKiB) << text;
  }
  EXPECT_EQ(parse_size("1.5G"), 1536 * kMiB);
  EXPECT_EQ(parse_size("7.5E"), uint64_t{15} << 59);
  EXPECT_EQ(parse_rate("50 MiB/s"), 50 * kMiB);
  EXPECT_EQ(parse_rate("50MB/S"), 50 * kMiB);
  EXPECT_EQ(parse_rate("unlimited"), 0U);
  for (const char* text : {"", "K", "-1", "64 K B", "64Q", "1.5", "0x10", "1e3", "8E", "1,5G",
                           "99999999999999999999999"}) {
    EXPECT_THROW(parse_size(text), Error) << text;
  }
}

TEST(Text, SizesAndTimesAreShownInHandyUnits) {
  EXPECT_EQ(format_size(1023), "1023 B");
  EXPECT_EQ(format_size(64 * kKiB), "64 KiB");
  EXPECT_EQ(format_size(1536 * kMiB), "1.5 GiB");
  EXPECT_EQ(format_size(UINT64_MAX), "16.0 EiB");
  EXPECT_EQ(format_duration(std::chrono::seconds(3 * 3600 + 330)), "3 h 05 min");
}

TEST(Text, OddBytesStayText) {
  EXPECT_EQ(printable("disque é 日本"), "disque é 日本");
  EXPECT_EQ(printable("a\n\x1b[2J\xff\xc2\x9b\xc0\xaf"), R"(a\x0a\x1b[2J\xff\xc2\x9b\xc0\xaf)");
  EXPECT_EQ(printable("\u2028 \u202e\u202c"), R"(\xe2\x80\xa8 \xe2\x80\xae\xe2\x80\xac)");
  EXPECT_FALSE(is_utf8("\xed\xa0\x80"));
  EXPECT_EQ(shell_word("/dev/sda1"), "/dev/sda1");
  EXPECT_EQ(shell_word("it's $(x)"), R"x('it'\''s $(x)')x");
  EXPECT_EQ(shell_word("a\n'b"), R"($'a\x0a\'b')");
}

TEST(Config, TheExampleHasEveryKeyWithItsDefault) {
  const std::string example = read_file(GFRAID_SOURCE_DIR "/config/example.toml", kMaxConfigBytes);
  const std::string manual = read_file(GFRAID_SOURCE_DIR "/docs/configuration.md", kMiB);
  EXPECT_TRUE(settings_of(parse_config(example, kFile)) == settings_of(Config()));
  const Config full = parse_config(example, kFile);
  EXPECT_EQ(parse_config(fmt::format("uuid = \"{}\"", full.array_uuid.to_string()), kFile).values,
            full.values);
  for (const std::string_view key : config_keys()) {
    const char* next = key == "member" ? "." : " = ";
    EXPECT_NE(example.find(fmt::format("\n{}{}", key, next)), std::string::npos) << key;
    EXPECT_NE(manual.find(fmt::format("| `{}", key)), std::string::npos) << key;
  }
}

TEST(Config, EveryKeyIsRead) {
  using namespace std::chrono_literals;
  const Config config = parse(R"(
    backend = "gpu"
    gpu = 2
    cache_size = "1.5 GiB"
    shards = 3
    consistency = "fast"
    flush = "log"
    verify = true
    io_deadline_seconds = 7
    stall_timeout_seconds = 90
    task_rate_limit = "50M/s"
    frontend = "both"
    block_driver = "nbd"
    nbd_tcp_address = "127.0.0.1:10809"
    wait_for_members_seconds = 0
    alert_program = "alert me"
    saved_blocks_directory = "/srv/saved"
    log_level = "debug")");
  EXPECT_TRUE(settings_of(config) ==
              std::tuple(Backend::gpu, "2", 1536 * kMiB, size_t{3}, Consistency::fast,
                         std::optional(FlushMode::log), true, 7s, 90s, 50 * kMiB,
                         FrontendChoice::both, BlockDriver::nbd, "127.0.0.1:10809", 0s,
                         "/etc/gfraid/alert me", "/srv/saved", log::Level::debug));
}

TEST(Config, MistakesAreNamedWithFileLineAndCause) {
  for (const auto& [settings, complaint] : std::vector<std::pair<std::string, std::string>>{
           {"bakend = \"cpu\"", ":2: bakend: there is no such key; did you mean \"backend\"?"},
           {"\n\ncache = 1", ":4: cache: there is no such key; did you mean \"cache_size\"?"},
           {"Log-Level = 1", ":2: Log-Level: there is no such key; did you mean \"log_level\"?"},
           {"zzz = 1", ":2: zzz: there is no such key; the keys are: member, uuid, checksum_table"},
           {"backend = \"tpu\"", ":2: backend: \"tpu\" is not one of: auto, gpu, cpu"},
           {"verify = \"yes\"", ":2: verify: it must be true or false"},
           {"shards = 0", ":2: shards: it must be a whole number from 1 to 64"},
           {"cache_size = -1", ":2: cache_size: \"-1\" is not a size"},
           {"cache_size = 512", ":2: cache_size: 512 bytes is too little"},
           {"cache_size = 64M", ":2: "},
           {"\n# caf\xe9", ":3: it is not in UTF-8"},
           {"alert_program = \"~/alert\"", ":2: alert_program: only a shell knows ~"},
           {"nbd_tcp_address = \"10809\"", ":2: nbd_tcp_address: '10809' is not a TCP address"},
           {"[member]\nverify = true", ":3: verify: a setting goes above the [member] heading"},
           {std::string(20000, 'k') + " = 1", ":2: the line is longer than the limit of 16 KiB"},
           {"alert_program = \"a\\u0000b\"", ":2: alert_program: it holds a NUL"},
           {"member.seven = \"/x\"", ":2: seven: \"seven\" is not a UUID"},
           {"member = 3", ":2: member: write each as"},
           {"verify = true\nverify = false", ":3: "},
           {"a = " + std::string(10000, '['), ":2: "}}) {
    EXPECT_TRUE(complaint_about(settings).starts_with(kFile + complaint))
        << complaint_about(settings);
  }
  std::string deep_key;
  while (deep_key.size() < 16000) deep_key += "a.";
  EXPECT_NE(complaint_about(deep_key + "a = 1").find("dots"), std::string::npos);
  EXPECT_THROW(parse_config("", kFile), Error);
}

TEST(Config, AValueWithoutProperQuotesGetsAnExample) {
  for (const char* line : {"cache_size = 64M", "frontend = nbd", "frontend = “nbd”", "gpu: 1"}) {
    EXPECT_TRUE(complaint_about(line).ends_with("quotes, as in: cache_size = \"512 MiB\"")) << line;
  }
}

TEST(Config, AnyEditorsFormIsReadAsThePlainOne) {
  const std::string uuid_line(kUuidLine, std::strlen(kUuidLine) - 1);
  const auto expected = settings_of(parse("gpu = \"1\"\nverify = true\n"));
  for (const std::string& text : {"\xef\xbb\xbf" + uuid_line + "\ngpu = 1\nverify = true\n",
                                  uuid_line + "\r\ngpu = '1'\r\nverify = true\r\n",
                                  uuid_line + "\n\n\tgpu=\"1\" # é\nverify = true"}) {
    EXPECT_TRUE(settings_of(parse_config(text, kFile)) == expected) << text;
  }
}

TEST(Config, AnyPathSurvivesTheRoundTrip) {
  std::vector<KnownMember> members;
  for (const char* path : {"/a b/é 日本", "/q\"'\\", "/new\nline\t\x1b\x7f", "/# = [x]",
                           "/\"\"\"'''", "/\r\u0085\u009b\u00a0\u2028\ufeff😀"}) {
    members.push_back({uuid(members.size()), path});
  }
  const std::string text = new_config_text(uuid(99), members);
  EXPECT_TRUE(std::ranges::is_permutation(parse_config(text, kFile).members, members)) << text;
  std::ranges::rotate(members, members.begin() + 1);
  for (size_t i = 0; i < members.size(); ++i) members[i].uuid = uuid(i);
  EXPECT_TRUE(std::ranges::is_permutation(
      parse_config(with_members(text, kFile, members), kFile).members, members));
}

TEST(Config, ARewriteKeepsAllThatTheAdminWrote) {
  const auto text_with = [](const std::string& first, const std::string& rest) {
    return fmt::format("\xef\xbb\xbfmember.{} = {}  # bay 1\r\n# mine\r\n{}{}verify = true # why",
                       uuid(1).to_string(), first, rest, kUuidLine);
  };
  const std::string before =
      text_with("'/é/old'", "member." + uuid(2).to_string() + " = \"/gone\"\r\n");
  const std::string after =
      text_with("\"/new\"", "member." + uuid(3).to_string() + " = \"/added\"\r\n");
  EXPECT_TRUE(parse_config(before, kFile).engine.array.verify);
  EXPECT_EQ(with_members(before, kFile, {{uuid(1), "/new"}, {uuid(3), "/added"}}), after);
}

TEST(Config, ASettingComesChangesAndGoesInAnyEditorsForm) {
  const std::string head = "\xef\xbb\xbfuuid = '" + uuid(9).to_string() + "' # é\r\n";
  const std::string tail = "[member]\r\n# the end";
  const auto set = [](const std::string& text, const std::string& value) {
    return with_setting(text, kFile, "checksum_table", value);
  };
  const std::string added = set(head + tail, "/a");
  EXPECT_EQ(added, head + "checksum_table = \"/a\"\r\n" + tail);
  EXPECT_EQ(parse_config(set(added, "/b\n\"c"), kFile).checksum_table, "/b\n\"c");
  EXPECT_EQ(set(added, ""), head + tail);
  const std::string line = "checksum_table = '/a'\r\n";
  EXPECT_EQ(parse_config(set(head.substr(0, 3) + line + head.substr(3), ""), kFile).checksum_table,
            "");
}

TEST(Config, MembersUnderAHeadingAreRewrittenToo) {
  const std::string text = fmt::format("{}[member]\n{} = \"/a\"", kUuidLine, uuid(1).to_string());
  EXPECT_EQ(with_members(text, kFile, {{uuid(1), "/a"}, {uuid(2), "/b"}}),
            fmt::format("{}\n{} = \"/b\"\n", text, uuid(2).to_string()));
  const std::string in_one_line =
      fmt::format("{}member = {{{} = \"/a\"}}\n", kUuidLine, uuid(1).to_string());
  EXPECT_THROW(with_members(in_one_line, kFile, {{uuid(1), "/a"}, {uuid(2), "/b"}}), Error);
}

}  // namespace
}  // namespace gfraid
