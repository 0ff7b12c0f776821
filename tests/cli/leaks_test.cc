// A client's bytes go to their place on the members, and nowhere else.

#include <algorithm>
#include <csignal>

#include "base/files.h"
#include "cli/fixture.h"

namespace gfraid::test {
namespace {

class Leaks : public CliTest {
 protected:
  static constexpr std::string_view kSecret = "a client's word.";

  static std::string secrets(size_t bytes) {
    std::string text;
    while (text.size() < bytes) text += kSecret;
    return text;
  }

  static bool tells(const std::string& bytes) { return bytes.find(kSecret) != std::string::npos; }

  // Passes the secret through the daemon's buffers, and leaves the volume full of zeros.
  void soil_the_buffers() const {
    const NbdClient nbd = client();
    for (const std::string& bytes :
         {secrets(nbd.size_bytes()), std::string(nbd.size_bytes(), '\0')}) {
      nbd.write(0, bytes);
      nbd.flush();
      ASSERT_TRUE(nbd.read_all() == bytes);
    }
  }

  // Has `gfraid dump` die halfway, of SIGXFSZ, which is a signal that dumps core.
  bool leaves_a_core(const std::string& wish) const {
    const Outcome outcome = run(Words{"prlimit", "--core=unlimited", "--fsize=1048576", "env",
                                      "GFRAID_CORE_DUMPS=" + wish, "gfraid", "dump"} +
                                disks_);
    EXPECT_EQ(outcome.status, 128 + SIGXFSZ) << outcome.err;
    return std::ranges::any_of(list_directory(path("")),
                               [](const fs::path& file) { return file.stem() == "core"; });
  }
};

TEST_F(Leaks, ACrashLeavesNoCoreDumpUnlessOneIsAskedFor) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "sanitizers turn core dumps off";
#endif
  if (read_attribute("/proc/sys/kernel/core_pattern") != "core" ||
      run({"prlimit", "--core=unlimited", "true"}).status != 0) {
    GTEST_SKIP() << "this host puts no core dumps in the working folder";
  }
  create_filled(2, 1);
  EXPECT_FALSE(leaves_a_core(""));
  EXPECT_FALSE(leaves_a_core("0"));
  EXPECT_TRUE(leaves_a_core("1"));
}

TEST_F(Leaks, ReadsOfAnyShapeHoldNothingOfWhatTheBuffersHeldBefore) {
  create(3, 2);
  start();
  expect(0, {"wait", "tank"});
  const std::string sector(kSectorBytes, 'x');
  for (const char* lost_slot : {"0", "1"}) {
    soil_the_buffers();
    expect(0, {"fail", "tank", lost_slot});
    const NbdClient nbd = client();
    std::string volume(nbd.size_bytes(), '\0');
    // An odd step meets every place in a block, and in a chunk.
    for (uint64_t at = 0; at + 2 * kBlockBytes < volume.size(); at += 67 * kSectorBytes) {
      nbd.write(at + kSectorBytes, sector);
      volume.replace(at + kSectorBytes, kSectorBytes, sector);
      ASSERT_TRUE(nbd.read(at, kBlockBytes) == volume.substr(at, kBlockBytes)) << at;
    }
    nbd.flush();
    EXPECT_TRUE(nbd.read_all() == volume);
  }
}

TEST_F(Leaks, ANewMemberGetsNothingOfWhatTheBuffersHeldBefore) {
  create(3, 2);
  start();
  expect(0, {"wait", "tank"});
  soil_the_buffers();
  expect(0, {"fail", "tank", "0"});
  const Words fresh = {make_disk("rebuilt"), make_disk("replacement"), make_disk("spare")};
  expect(0, {"rebuild", "tank", fresh[0], "--wait"});
  expect(0, {"replace", "tank", "1", fresh[1], "--wait"});
  expect(0, {"add", "tank", fresh[2]});
  const NbdClient nbd = client();
  for (uint64_t at = 0; at < nbd.size_bytes(); at += 67 * kSectorBytes) {
    nbd.write(at, std::string(kSectorBytes, 'x'));
  }
  nbd.flush();
  for (const std::string& disk : fresh) EXPECT_FALSE(tells(contents_of(disk))) << disk;
}

TEST_F(Leaks, ADumpIsForItsOwnerOnly) {
  create_filled(2, 1);
  ASSERT_EQ(run(Words{"sh", "-c", "umask 0 && gfraid dump -o copy \"$@\"", "sh"} + disks_).status,
            0);
  EXPECT_EQ(fs::status(path("copy")).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

}  // namespace
}  // namespace gfraid::test
