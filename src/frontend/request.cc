#include "frontend/request.h"

#include <cerrno>

#include "base/check.h"

namespace gfraid {

// The choice of errors is the NBD protocol's.
std::optional<Errno> answer_without_volume(const VolumeInfo& volume, const BlockRequest& request) {
  const Operation operation = request.operation;
  if (operation == Operation::unsupported) return EINVAL;
  if (operation == Operation::flush) return std::nullopt;
  if (!request.only_looks() && volume.read_only) return EPERM;
  if (request.offset > volume.size_bytes || request.length > volume.size_bytes - request.offset) {
    return operation == Operation::write || operation == Operation::write_zeroes ? ENOSPC : EINVAL;
  }
  if (request.offset % volume.sector_bytes != 0 || request.length % volume.sector_bytes != 0) {
    return EINVAL;
  }
  if (request.has_payload() && request.length > volume.max_payload_bytes) return EINVAL;
  if (request.length == 0) return operation == Operation::extents ? EINVAL : 0;
  return std::nullopt;
}

Task<Errno> execute_without_payload(Volume& volume, DiscardJoiner& discards,
                                    const BlockRequest& request) {
  if (request.operation == Operation::flush) return volume.flush();
  if (request.operation == Operation::discard) {
    return discards.discard(request.offset, request.length, request.fua);
  }
  GFRAID_CHECK(request.operation == Operation::write_zeroes);
  return volume.write_zeroes(request.offset, request.length, request.fua, request.may_deallocate);
}

}  // namespace gfraid
