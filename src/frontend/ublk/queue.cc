#include "frontend/ublk/queue.h"

#include <sys/mman.h>

#include <cerrno>

#include "base/log.h"
#include "base/reactor.h"
#include "base/units.h"

namespace gfraid::ublk {
namespace {

size_t descriptor_area_bytes(size_t depth) {
  return round_up(depth * sizeof(ublksrv_io_desc), sysconf(_SC_PAGESIZE));
}

Operation operation_of(const ublksrv_io_desc& descriptor) {
  switch (ublksrv_get_op(&descriptor)) {
    case UBLK_IO_OP_READ:
      return Operation::read;
    case UBLK_IO_OP_WRITE:
      return Operation::write;
    case UBLK_IO_OP_FLUSH:
      return Operation::flush;
    case UBLK_IO_OP_DISCARD:
      return Operation::discard;
    case UBLK_IO_OP_WRITE_ZEROES:
      return Operation::write_zeroes;
    default:
      return Operation::unsupported;
  }
}

BlockRequest request_of(const ublksrv_io_desc& descriptor) {
  return {.operation = operation_of(descriptor),
          .offset = descriptor.start_sector * kSectorBytes,
          .length = uint64_t{descriptor.nr_sectors} * kSectorBytes,
          .fua = (descriptor.op_flags & UBLK_IO_F_FUA) != 0,
          .may_deallocate = (descriptor.op_flags & UBLK_IO_F_NOUNMAP) == 0};
}

// Only ENOSPC and EIO are passed on. Other errors have meanings of their own in the block layer,
// such as "try again".
int32_t result_of(const BlockRequest& request, Errno error) {
  if (error != 0) return error == ENOSPC ? -ENOSPC : -EIO;
  return request.has_payload() ? static_cast<int32_t>(request.length) : 0;
}

}  // namespace

Queue::Queue(Volume& volume, DiscardJoiner& discards, int device, uint16_t index)
    : volume_(volume), discards_(discards), device_(device), index_(index) {
  const size_t position =
      UBLKSRV_CMD_BUF_OFFSET + index * descriptor_area_bytes(UBLK_MAX_QUEUE_DEPTH);
  void* area = mmap(nullptr, descriptor_area_bytes(kQueueDepth), PROT_READ,
                    MAP_SHARED | MAP_POPULATE, device, static_cast<off_t>(position));
  if (area == MAP_FAILED) throw Error("cannot map a ublk queue: {}", describe_errno(errno));
  descriptors_ = {static_cast<const ublksrv_io_desc*>(area), kQueueDepth};
}

Queue::~Queue() { unmap(); }

void Queue::unmap() {
  munmap(const_cast<ublksrv_io_desc*>(descriptors_.data()), descriptor_area_bytes(kQueueDepth));
}

Task<Errno> Queue::start() {
  for (uint16_t tag = 0; tag < kQueueDepth; ++tag) tags_.spawn(serve(tag));
  // The kernel refuses a fetch at once, so any refusal completes before this no-op does.
  Reactor::Request marker;
  io_uring_prep_nop(marker.sqe());
  co_await marker;
  co_return refusal_;
}

// The mapping would hold the device for as long as a hung disk holds this process.
Task<> Queue::abandon() {
  is_abandoned_ = true;
  while (busy_tags_ > 0) co_await is_idle_.wait();
  unmap();
}

Task<> Queue::serve(uint16_t tag) {
  ublksrv_io_cmd command{.q_id = index_, .tag = tag};
  for (uint32_t opcode = kFetch;; opcode = kCommitAndFetch) {
    Reactor::Request fetch;
    prepare_command(fetch.sqe(), device_, opcode, command);
    const int result = co_await fetch;
    if (result == UBLK_IO_RES_ABORT || is_abandoned_) co_return;
    if (result != UBLK_IO_RES_OK) {
      if (refusal_ == 0) log::error("ublk refuses to go on: {}", describe_errno(-result));
      refusal_ = -result;
      co_return;
    }
    const BlockRequest request = request_of(descriptors_[tag]);
    ++busy_tags_;
    const Errno error = co_await execute(request, tag);
    if (--busy_tags_ == 0 && is_abandoned_) is_idle_.notify_all();
    command.result = result_of(request, error);
  }
}

Task<Errno> Queue::execute(BlockRequest request, uint16_t tag) {
  const std::optional<Errno> answer = answer_without_volume(volume_.info(), request);
  if (answer) co_return *answer;
  if (!request.has_payload())
    co_return co_await execute_without_payload(volume_, discards_, request);

  const auto length = static_cast<uint32_t>(request.length);
  if (request.operation == Operation::read) {
    Payload payload = co_await volume_.allocate_to_read(request.offset, length);
    const Errno error = co_await volume_.read(payload);
    co_return error != 0 ? error : copy_payload(payload, Operation::read, tag);
  }
  Payload payload = co_await volume_.allocate(request.offset, length);
  if (const Errno error = copy_payload(payload, Operation::write, tag); error != 0) co_return error;
  co_return co_await volume_.write(std::move(payload), request.fua);
}

// Plain system calls, since they only copy memory, and io_uring would hand them to another thread.
Errno Queue::copy_payload(const Payload& payload, Operation operation, uint16_t tag) {
  segments_.clear();
  segments_.append(payload);
  const std::span<iovec> vector = segments_.next();
  const auto copy = operation == Operation::read ? pwritev : preadv;
  const ssize_t copied = copy(device_, vector.data(), static_cast<int>(vector.size()),
                              static_cast<off_t>(payload_position(index_, tag)));
  return std::cmp_equal(copied, payload.length()) ? 0 : EIO;
}

}  // namespace gfraid::ublk
