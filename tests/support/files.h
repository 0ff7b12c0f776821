// Files for tests. Here and in the rest of this folder, what goes wrong throws, and so fails the
// test.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace gfraid::test {

// Deleted, with all that it holds, on destruction.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  ~TempDir();

  const std::filesystem::path& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

std::string random_bytes(size_t count, uint64_t seed);

std::string contents_of(const std::filesystem::path& path);
// Replaces the file with a new one.
void put_file(const std::filesystem::path& path, const std::string& contents);
// Changes part of it in place.
void overwrite(const std::filesystem::path& path, uint64_t offset, const std::string& bytes);

}  // namespace gfraid::test
