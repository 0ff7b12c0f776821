#include "support/files.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <random>
#include <vector>

#include "base/files.h"

namespace gfraid::test {

namespace fs = std::filesystem;

TempDir::TempDir() {
  std::string pattern = fs::temp_directory_path() / "gfraid-test-XXXXXX";
  if (::mkdtemp(pattern.data()) == nullptr) throw Error("{}: {}", pattern, describe_errno(errno));
  path_ = pattern;
}

TempDir::~TempDir() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string random_bytes(size_t count, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<uint64_t> words(count / sizeof(uint64_t) + 1);
  std::ranges::generate(words, std::ref(random));
  return {reinterpret_cast<const char*>(words.data()), count};
}

std::string contents_of(const fs::path& path) { return read_file(path, SIZE_MAX); }

void put_file(const fs::path& path, const std::string& contents) {
  fs::remove(path);
  if (!(std::ofstream(path) << contents << std::flush)) {
    throw Error("cannot write {}", path.string());
  }
}

void overwrite(const fs::path& path, uint64_t offset, const std::string& bytes) {
  std::fstream file(path, std::ios::in | std::ios::out);
  file.seekp(static_cast<std::streamoff>(offset));
  if (!(file << bytes << std::flush)) throw Error("cannot write {}", path.string());
}

}  // namespace gfraid::test
