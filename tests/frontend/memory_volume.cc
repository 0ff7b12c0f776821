#include "frontend/memory_volume.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "base/check.h"
#include "base/signal.h"

namespace gfraid {

MemoryVolume::MemoryVolume(const VolumeInfo& info)
    : info_(info),
      pool_(info.chunk_bytes, info.max_payload_bytes / info.chunk_bytes + 1),
      budget_(pool_.buffers()),
      bytes_(info.size_bytes) {}

Task<Payload> MemoryVolume::allocate(uint64_t offset, uint32_t length) {
  GFRAID_CHECK(length > 0 && length <= info_.max_payload_bytes);
  Permit permit = co_await budget_.acquire(Payload::buffers_needed(pool_, offset, length));
  ++allocations;
  co_return Payload(pool_, std::move(permit), offset, length);
}

Task<Errno> MemoryVolume::read(Payload& payload) {
  const BlockRequest request{Operation::read, payload.offset(), payload.length()};
  const Errno error = co_await admit(request);
  const std::lock_guard lock(mutex_);
  if (error == 0) payload.copy_from(range(payload.offset(), payload.length()));
  co_return error;
}

Task<Errno> MemoryVolume::write(Payload payload, bool fua) {
  const BlockRequest request{Operation::write, payload.offset(), payload.length(), fua};
  const Errno error = co_await admit(request);
  const std::lock_guard lock(mutex_);
  if (error == 0) payload.copy_to(range(payload.offset(), payload.length()));
  co_return error;
}

Task<Errno> MemoryVolume::write_zeroes(uint64_t offset, uint64_t length, bool fua,
                                       bool may_deallocate) {
  const BlockRequest request{Operation::write_zeroes, offset, length, fua, may_deallocate};
  const Errno error = co_await admit(request);
  const std::lock_guard lock(mutex_);
  if (error == 0) std::memset(range(offset, length).data(), 0, length);
  co_return error;
}

Task<Errno> MemoryVolume::discard(uint64_t offset, uint64_t length, bool fua) {
  return admit({Operation::discard, offset, length, fua});
}

Task<Errno> MemoryVolume::flush() { return admit({Operation::flush}); }

Task<std::vector<Extent>> MemoryVolume::extents(uint64_t offset, uint64_t length, size_t most) {
  const BlockRequest request{Operation::extents, offset, length};
  co_await admit(request);
  const std::lock_guard lock(mutex_);
  const std::vector<std::byte> zeros(info_.sector_bytes);
  std::vector<Extent> found;
  for (uint64_t at = offset; at < offset + length; at += zeros.size()) {
    Extent::Kind kind = at < info_.size_bytes / 2 ? Extent::Kind::zeros : Extent::Kind::hole;
    if (std::memcmp(&bytes_[at], zeros.data(), zeros.size()) != 0) kind = Extent::Kind::data;
    if (found.empty() || found.back().kind != kind) {
      if (found.size() == most) break;
      found.push_back({0, kind});
    }
    found.back().length += zeros.size();
  }
  co_return found;
}

std::string MemoryVolume::last_request() const {
  constexpr std::array kNames{"read", "write", "flush", "discard", "zero", "extents", "nothing"};
  const std::lock_guard lock(mutex_);
  return fmt::format("{} {}+{}{}{}", kNames.at(static_cast<size_t>(last_.operation)), last_.offset,
                     last_.length, last_.fua ? " fua" : "", last_.may_deallocate ? " hole" : "");
}

Task<Errno> MemoryVolume::admit(BlockRequest request) {
  const Operation operation = request.operation;
  const uint64_t offset = request.offset;
  const uint64_t length = request.length;
  GFRAID_CHECK(operation == Operation::flush || length > 0);
  GFRAID_CHECK(offset % kSectorBytes == 0 && length % kSectorBytes == 0);
  GFRAID_CHECK(offset <= info_.size_bytes && length <= info_.size_bytes - offset);
  GFRAID_CHECK(!info_.read_only || request.only_looks() || operation == Operation::flush);
  {
    const std::lock_guard lock(mutex_);
    last_ = request;
  }
  if (operation == Operation::flush) ++flushes;
  if (request.fua) ++fua_requests;
  while (held_offset - offset < length) {
    ++held_requests;
    co_await sleep_for(std::chrono::milliseconds(5));
    --held_requests;
  }
  co_return bad_offset - offset < length ? EIO : 0;
}

std::span<std::byte> MemoryVolume::range(uint64_t offset, uint64_t length) {
  return std::span(bytes_).subspan(offset, length);
}

}  // namespace gfraid
