#include "contents.h"

#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"

namespace gfraid::modelled {
namespace {

char byte_at(const Contents& contents, int64_t offset) {
  char byte = '?';
  EXPECT_EQ(pread(contents.fd(), &byte, 1, offset), 1);
  return byte;
}

TEST(ModelledContents, ACopyIsSparseAndApartFromItsOriginal) {
  constexpr int64_t kSize = 4096 * kGiB;
  const Contents original(kSize);
  ASSERT_EQ(pwrite(original.fd(), "a", 1, kGiB), 1);
  ASSERT_EQ(pwrite(original.fd(), "z", 1, kSize - 1), 1);
  const Contents copy = original.copy();
  ASSERT_EQ(pwrite(original.fd(), "b", 1, kGiB), 1);

  EXPECT_EQ(byte_at(copy, 0), 0);
  EXPECT_EQ(byte_at(copy, kGiB), 'a');
  EXPECT_EQ(byte_at(copy, kSize - 1), 'z');
  struct stat status{};
  ASSERT_EQ(fstat(copy.fd(), &status), 0);
  EXPECT_LE(status.st_blocks * 512, 4 * kMiB);
}

}  // namespace
}  // namespace gfraid::modelled
