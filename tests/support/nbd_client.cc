#include "support/nbd_client.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"
#include "support/files.h"

namespace gfraid::test {
namespace {

constexpr size_t kRequestBytes = 4 * kMiB;

int64_t checked(int64_t result) {
  if (result < 0) throw Error("{}", nbd_get_error());
  return result;
}

}  // namespace

NbdClient::NbdClient(const std::string& socket_path) : handle_(nbd_create(), nbd_close) {
  checked(nbd_connect_unix(handle(), socket_path.c_str()));
}

uint64_t NbdClient::size_bytes() const { return checked(nbd_get_size(handle())); }

std::string NbdClient::read(uint64_t offset, size_t length) const {
  std::string bytes(length, '?');
  for (size_t at = 0; at < length; at += kRequestBytes) {
    checked(nbd_pread(handle(), &bytes[at], std::min(kRequestBytes, length - at), offset + at, 0));
  }
  return bytes;
}

void NbdClient::write(uint64_t offset, const std::string& bytes, uint32_t flags) const {
  for (size_t at = 0; at < bytes.size(); at += kRequestBytes) {
    const size_t length = std::min(kRequestBytes, bytes.size() - at);
    checked(nbd_pwrite(handle(), &bytes[at], length, offset + at, flags));
  }
}

void NbdClient::flush() const { checked(nbd_flush(handle(), 0)); }

std::string NbdClient::fill(uint64_t seed) const {
  std::string bytes = random_bytes(size_bytes(), seed);
  write(0, bytes);
  flush();
  return bytes;
}

}  // namespace gfraid::test
