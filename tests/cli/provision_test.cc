// create, examine, dump, import and destroy; and the JSON that scripts rely on.

#include <fcntl.h>
#include <sys/file.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "cli/fixture.h"

namespace gfraid::test {
namespace {

using nlohmann::json;

class Provision : public CliTest {
 protected:
  Outcome create_on(int status, const Words& rest) {
    return expect(status, Words{"create", "tank", "--parity", "1"} + rest);
  }
  void make_disks() { disks_ = {make_disk("a"), make_disk("b"), make_disk("c")}; }
};

TEST_F(Provision, WrongUsageExitsWith64) {
  make_disks();
  expect(64, {});
  EXPECT_SAYS(expect(64, {"stauts"}), "did you mean \"status\"?");
  expect(64, {"create", "tank", "a", "b", "c"});
  EXPECT_SAYS(expect(64, {"create", "tank", "--partiy", "1", "a", "b"}), "not expect --partiy");
  EXPECT_SAYS(expect(0, {"help"}), "add-parity");
  expect(64, {"create", "../tank", "--parity", "1", "a", "b", "c"});
  expect(64, {"create", "tank", "--parity", "9", "a", "b", "c"});
  EXPECT_SAYS(create_on(64, {"--chunk", "48K", "a", "b", "c"}), "power of two");
  EXPECT_SAYS(create_on(64, {"--chunk", "4G", "a", "b", "c"}), "power of two");
  expect(64, {"replace", "tank", "0", "a", "b"});
  expect(64, {"status", "--json", "--prometheus"});
  EXPECT_EQ(run({"gfraidd", "tank", "--backend", "tpu"}).status, 64);
  EXPECT_SAYS(expect(0, {"--help"}), "add-parity");
  EXPECT_SAYS(expect(2, {"status", "tank"}), "there is no array named tank");
}

TEST_F(Provision, CreateChecksEverythingBeforeItWrites) {
  make_disks();
  for (const std::string& disk : disks_) overwrite(disk, 5 * kMiB, "precious");
  const Words before = snapshot(disks_);
  fs::create_symlink("a", path("link"));
  fs::create_hard_link(path("a"), path("hard"));
  make_disk("tiny", 64 * kKiB);

  EXPECT_SAYS(create_on(2, {"--force", "a", "b", "a"}), "named twice");
  EXPECT_SAYS(create_on(2, {"--force", "a", "b", "link"}), "same device");
  EXPECT_SAYS(create_on(2, {"--force", "a", "b", "hard"}), "same device");
  EXPECT_SAYS(create_on(2, {"a", "b", "absent"}), "absent");
  EXPECT_SAYS(create_on(2, {"a", "b", "tiny"}), "tiny");
  EXPECT_SAYS(create_on(2, {"a", "b"}), "data members");
  create_on(2, {"a", "b", "."});
  {
    const FileDescriptor holder(open(disks_[2].c_str(), O_RDONLY | O_CLOEXEC));
    ASSERT_EQ(flock(holder.get(), LOCK_EX), 0);
    EXPECT_SAYS(create_on(2, {"--force", "a", "b", "c"}), "in use");
  }
  put_file(path("config"), "a file where the folder should be");
  EXPECT_SAYS(create_on(2, {"a", "b", "c"}), "cannot make the folder");
  EXPECT_TRUE(snapshot(disks_) == before);
}

TEST_F(Provision, CreateNeedsForceForADeviceThatHoldsSomething) {
  make_disks();
  put_file(disks_[0], random_bytes(8 * kMiB, 3));
  ASSERT_EQ(run({"mkfs.ext4", "-q", "-L", "photos", "c"}).status, 0);
  const Words before = snapshot(disks_);
  const Outcome refusal = create_on(2, disks_);
  EXPECT_SAYS(refusal, disks_[2] + " holds ext4 \"photos\"");
  EXPECT_FALSE(refusal.says(disks_[0])) << refusal;
  EXPECT_TRUE(snapshot(disks_) == before);

  create_on(0, Words{"--force"} + disks_);
  EXPECT_SAYS(create_on(2, Words{"--force"} + disks_), "exists already");
  EXPECT_SAYS(expect(2, Words{"create", "other", "--parity", "1"} + disks_), "gfraid array tank");
}

TEST_F(Provision, CreateSaysWhatADedicatedParityCosts) {
  make_disks();
  disks_ = disks_ + Words{make_disk("d"), make_disk("e")};
  EXPECT_SAYS(expect(0, Words{"create", "x", "--parity", "3"} + disks_), "caps random writes");
  const Outcome rotating =
      expect(0, Words{"create", "y", "--parity", "3", "--layout", "rotating", "--force"} + disks_);
  EXPECT_FALSE(rotating.says("caps random writes"));
}

TEST_F(Provision, OddPathsStayTextEverywhere) {
  const Words names = {"with space é", "q\"uo'te\\", "new\nline\x1b[2J", "[a,b]"};
  for (const std::string& name : names) make_disk(name);
  create_on(0, Words{"--chunk", "16 KiB"} + names);
  start({"--frontend", "nbd", "--backend", "cpu"});
  const Report report = status();
  EXPECT_EQ(report.chunk_bytes, 16 * kKiB);
  for (size_t slot = 0; slot < names.size(); ++slot) {
    EXPECT_EQ(report.members[slot].path, path(names[slot]));
  }
  EXPECT_SAYS(expect(0, {"status"}), R"(new\x0aline\x1b[2J)");
  EXPECT_SAYS(expect(0, {"status", "--prometheus"}), R"(q\"uo'te\\")");

  expect(0, {"fail", "tank", names[2]});
  EXPECT_EQ(run({"bash", "-c", status().advice.at(0).commands.at(0) + " --wait"}).status, 0);
  make_disk("bad\xff");
  EXPECT_SAYS(expect(2, {"add", "tank", "bad\xff"}), "not UTF-8");
  EXPECT_EQ(end_daemon(SIGTERM).err.find('\x1b'), std::string::npos);
}

TEST_F(Provision, OddArgumentsStayTextInComplaints) {
  const std::string odd = "new\nline\x1b[2J";
  for (const Words& command :
       {Words{"gfraid", odd}, Words{"gfraid", "status", "--" + odd},
        Words{"gfraid", "examine", odd}, Words{"gfraid", "limit", "tank", odd},
        Words{"gfraidd", odd}, Words{"gfraidd", "tank", "--backend", odd}}) {
    EXPECT_SAYS(run(command), R"(new\x0aline\x1b[2J)");
  }
  EXPECT_SAYS(expect(2, {"adopt", "tank", make_disk("it's")}), R"(it'\''s')");
}

TEST_F(Provision, AnySpellingOfAPathNamesTheSameMember) {
  make_disks();
  fs::create_directories(path("deep/er"));
  fs::create_directory_symlink("deep/er", path("short cut"));
  fs::create_symlink("../c", path("deep/é"));
  create_on(0, {"./a", "short cut/../../b", "deep//é"});
  start({"--frontend", "nbd", "--backend", "cpu"});
  for (const auto& [slot, spelling] : {std::pair{0, "deep/../a"}, {1, "b"}, {2, "c"}}) {
    EXPECT_TRUE(fs::equivalent(status().members[slot].path, disks_[slot]));
    expect(0, {"fail", "tank", spelling});
    EXPECT_EQ(status().members[slot].state, "failed");
    expect(0, {"add", "tank", spelling, "--wait"});
  }
}

TEST_F(Provision, APathThatNoConfigCanHoldIsRefusedBeforeAnythingIsWritten) {
  make_disks();
  const std::string dots = "a" + std::string(200, '.');
  fs::create_directory(path(dots));
  EXPECT_SAYS(create_on(2, {"a", "b", make_disk(dots + "/" + dots)}), "dots");
  EXPECT_FALSE(fs::exists(config_path()));
  expect(2, {"examine", "a"});
}

TEST_F(Provision, TheJsonHasThePromisedFields) {
  disks_ = create(3, 3);
  const json devices = json::parse(expect(0, {"examine", "--json", disks_[5], disks_[1]}).out);
  ASSERT_EQ(devices.size(), 2U);
  EXPECT_EQ(devices[0].at("path"), disks_[5]);
  EXPECT_EQ(devices[0].at("slot"), 5);
  EXPECT_EQ(devices[0].at("array_uuid"), status().uuid);
  EXPECT_EQ(devices[1].at("data_offset_bytes"), 3 * kMiB);
  EXPECT_TRUE(json::parse(expect(2, {"examine", "--json", make_disk("blank")}).out)[0]
                  .at("slot")
                  .is_null());
  EXPECT_EQ(json::parse(expect(3, {"status", "tank", "--json"}).out).at("state"), "stopped");

  start();
  client().fill(1);
  expect(0, {"add", "tank", "blank"});
  const json report = json::parse(expect(0, {"status", "tank", "--json"}).out);
  const json promised = {
      {"name", "tank"},     {"state", "healthy"},        {"size_bytes", 12 * kMiB},
      {"data_members", 3},  {"parity_members", 3},       {"chunk_bytes", 64 * kKiB},
      {"can_lose", 3},      {"task", nullptr},           {"backend", "cpu"},
      {"gpu_bytes", 0},     {"parity_is_in_sync", true}, {"used_bytes", 12 * kMiB},
      {"initialized", true}};
  for (const auto& field : promised.items()) {
    EXPECT_EQ(report.at(field.key()), field.value()) << field.key();
  }
  EXPECT_GE(report.at("cpu_bytes"), 12 * kMiB);
  const json& members = report.at("members");
  ASSERT_EQ(members.size(), 7U);
  for (int slot = 0; slot < 6; ++slot) {
    const json expected = {{"slot", slot},     {"path", disks_[slot]}, {"state", "active"},
                           {"read_errors", 0}, {"write_errors", 0},    {"corrupt_blocks", 0}};
    for (const auto& field : expected.items()) {
      EXPECT_EQ(members[slot].at(field.key()), field.value());
    }
  }
  EXPECT_EQ(members[6].at("state"), "spare");
  EXPECT_EQ(json::parse(expect(0, {"status", "--json"}).out).at(0).at("name"), "tank");
}

TEST_F(Provision, DumpReadsAnyEnoughMembersAndWritesToNone) {
  create_filled(3, 2);
  const Words before = snapshot(disks_);
  EXPECT_TRUE(dumps_data({disks_[4], disks_[0], disks_[2]}));
  expect(0, {"dump", "--output", "copy", "gone", disks_[1], disks_[2], disks_[3]});
  EXPECT_TRUE(contents_of(path("copy")) == data_);

  expect(2, {"dump", "--output", "nothing", disks_[0], disks_[1]});
  EXPECT_FALSE(fs::exists(path("nothing")));
  fs::create_symlink(disks_[0], path("link"));
  expect(2, Words{"dump", "--force", "--output", "link"} + disks_);
  expect(2, {"dump", "--force", "--output", disks_[4], disks_[0], disks_[1], disks_[2]});
  EXPECT_EQ(run({"sh", "-c", "gfraid dump d?.img >>d1.img"}).status, 2);
  EXPECT_TRUE(snapshot(disks_) == before);

  start();
  EXPECT_SAYS(expect(2, Words{"dump"} + disks_), "in use");
}

TEST_F(Provision, DumpReportsWhatItCannotRead) {
  create_filled(2, 1, {"--no-checksums"});
  overwrite(disks_[0], 3 * kMiB + 8192, "damage that one parity cannot trace");
  const Outcome outcome = expect(1, Words{"dump", "--verify"} + disks_);
  EXPECT_NE(outcome.err.find("cannot read 4096 bytes at offset 8192"), std::string::npos)
      << outcome.err;
  for (const size_t offset : {size_t{8192}, 64 * kKiB + 8192}) {
    data_.replace(offset, 4096, 4096, '\0');
  }
  EXPECT_TRUE(outcome.out == data_);
}

TEST_F(Provision, ImportWritesTheConfigOfAnArrayFromElsewhere) {
  create_filled(2, 2);
  fs::remove(config_path());
  expect(2, {"import", make_disk("blank")});
  EXPECT_SAYS(expect(0, {"import", disks_[3], "blank", disks_[1], disks_[0], disks_[2]}),
              "Imported tank");

  configure("frontend = \"nbd\" # mine");
  fs::create_directory(path("far"));
  for (std::string& disk : disks_) {
    const std::string moved = path("far") / fs::path(disk).filename();
    fs::rename(std::exchange(disk, moved), moved);
  }
  EXPECT_SAYS(expect(2, {"start", "tank"}), "gfraid import");
  EXPECT_SAYS(expect(0, Words{"import"} + disks_), "Updated tank");
  EXPECT_TRUE(contents_of(config_path()).ends_with("# mine\n"));
  start({"--backend", "cpu"});
  EXPECT_TRUE(serves_data());
  stop();

  fs::remove(config_path());
  create(2, 1);
  EXPECT_SAYS(expect(2, Words{"import"} + disks_), "--name");
  expect(0, Words{"import", "--name", "old"} + disks_);
  EXPECT_SAYS(expect(3, {"status"}), "old: stopped [UUUU]");
}

TEST_F(Provision, AMemberThatAnotherMdArrayHasTakenIsLeftAlone) {
  make_disks();
  disks_ = create(2, 1);
  expect(0, {"create", "other", "--parity", "1", "a", "b", "c"});
  overwrite(disks_[0], 0, contents_of(path("a")).substr(0, 8192));
  const std::string taken = contents_of(disks_[0]);
  start();
  EXPECT_SAYS(expect(2, {"add", "tank", disks_[0]}), "md array");
  stop();
  expect(0, {"destroy", "tank", "--force"});
  EXPECT_TRUE(contents_of(disks_[0]) == taken);
}

TEST_F(Provision, DestroyNeedsForceAndAStoppedArray) {
  disks_ = create(2, 1);
  start();
  expect(2, {"destroy", "tank", "--force"});
  stop();
  EXPECT_SAYS(expect(2, {"destroy", "tank"}), "--force");
  expect(0, Words{"examine"} + disks_);

  expect(0, {"destroy", "tank", "--force"});
  EXPECT_FALSE(fs::exists(config_path()));
  create_on(0, disks_);
}

}  // namespace
}  // namespace gfraid::test
