#pragma once

#include <libnbd.h>

#include <cstdint>
#include <memory>
#include <string>

namespace gfraid::test {

// One libnbd connection. Reads and writes may be of any length. Failures throw Error.
class NbdClient {
 public:
  explicit NbdClient(const std::string& socket_path);

  uint64_t size_bytes() const;
  std::string read(uint64_t offset, size_t length) const;
  std::string read_all() const { return read(0, size_bytes()); }
  void write(uint64_t offset, const std::string& bytes, uint32_t flags = 0) const;
  void flush() const;
  // Writes and flushes seeded random bytes over the whole volume, and returns them.
  std::string fill(uint64_t seed) const;

  nbd_handle* handle() const { return handle_.get(); }

 private:
  std::unique_ptr<nbd_handle, void (*)(nbd_handle*)> handle_;
};

}  // namespace gfraid::test
