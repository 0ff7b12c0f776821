#include "base/files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "base/file_descriptor.h"
#include "base/text.h"
#include "base/units.h"

namespace gfraid {
namespace {

namespace fs = std::filesystem;

Errno sync_directory(const fs::path& path) {
  const FileDescriptor fd(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  return fd && ::fsync(fd.get()) == 0 ? 0 : errno;
}

Errno fill(int fd, std::string_view contents, mode_t mode) {
  if (const Errno error = write_all(fd, std::as_bytes(std::span(contents)))) return error;
  return ::fchmod(fd, mode) == 0 && ::fsync(fd) == 0 ? 0 : errno;
}

Errno move_into_place(const char* from, const char* to, IfExists if_exists) {
  if (if_exists == IfExists::replace) return ::rename(from, to) == 0 ? 0 : errno;
  if (::renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0) return 0;
  // NFS and some FUSE file systems cannot rename without replacing.
  return errno == EINVAL && ::link(from, to) == 0 && ::unlink(from) == 0 ? 0 : errno;
}

}  // namespace

std::string read_file(const fs::path& path, size_t limit_bytes) {
  const FileDescriptor fd(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  struct stat status{};
  if (!fd || ::fstat(fd.get(), &status) != 0) {
    throw Error("cannot read {}: {}", path.string(), describe_errno(errno));
  }
  if (!S_ISREG(status.st_mode)) throw Error("{} is not a regular file", path.string());

  std::string contents;
  std::array<char, 16384> piece{};
  while (const ssize_t got = ::read(fd.get(), piece.data(), piece.size())) {
    if (got < 0) throw Error("cannot read {}: {}", path.string(), describe_errno(errno));
    contents.append(piece.data(), static_cast<size_t>(got));
    if (contents.size() > limit_bytes) {
      throw Error("{} is longer than the limit of {}", path.string(), format_size(limit_bytes));
    }
  }
  return contents;
}

std::optional<std::string> read_attribute(const std::filesystem::path& path) {
  try {
    std::string text = read_file(path, 64 * kKiB);
    if (text.ends_with('\n')) text.pop_back();
    return text;
  } catch (const Error&) {
    return std::nullopt;
  }
}

uint64_t read_number(const std::filesystem::path& path) {
  return std::strtoull(read_attribute(path).value_or("").c_str(), nullptr, 10);
}

void write_file_durably(const fs::path& path, std::string_view contents, mode_t mode,
                        IfExists if_exists) {
  fs::path target = fs::absolute(path);
  struct stat old{};
  if (if_exists == IfExists::replace && ::stat(path.c_str(), &old) == 0) {
    target = fs::canonical(path);
    mode = old.st_mode & ALLPERMS;
  }
  std::string temporary = target.parent_path() / ("." + target.filename().string() + ".XXXXXX");
  const FileDescriptor fd(::mkostemp(temporary.data(), O_CLOEXEC));
  Errno error = fd ? fill(fd.get(), contents, mode) : errno;
  if (error == 0) error = move_into_place(temporary.c_str(), target.c_str(), if_exists);
  if (error != 0 && fd) ::unlink(temporary.c_str());
  if (error == 0) error = sync_directory(target.parent_path());
  if (error != 0) throw Error("cannot write {}: {}", path.string(), describe_errno(error));
}

void make_directories(const fs::path& path, mode_t mode) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) return;
  const fs::path parent = fs::absolute(path).parent_path();
  make_directories(parent, mode | 0755);
  const Errno error = ::mkdir(path.c_str(), mode) == 0 ? sync_directory(parent) : errno;
  if (error == 0 || (error == EEXIST && fs::is_directory(path, ignored))) return;
  throw Error("cannot make the folder {}: {}", path.string(), describe_errno(error));
}

std::vector<fs::path> list_directory(const fs::path& path) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(path, error), end; entry != end; entry.increment(error)) {
    entries.push_back(entry->path());
  }
  std::ranges::sort(entries);
  return entries;
}

Errno write_all(int fd, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(fd, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return errno;
    if (written > 0) bytes = bytes.subspan(static_cast<size_t>(written));
  }
  return 0;
}

}  // namespace gfraid
