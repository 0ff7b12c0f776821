// Preloaded into QEMU, hands its writes to io_uring's workers. FUSE holds back a write for as long
// as its file is being flushed, and would otherwise stop the whole guest for that time.
//
// It also lifts the ring's limit of four workers for each of the host's cores, under which the
// flushes of some disks would wait for those of others.
#include <dlfcn.h>
#include <liburing.h>

#include <array>
#include <utility>

extern "C" int io_uring_submit(io_uring* ring) {
  static auto* const original =
      reinterpret_cast<int (*)(io_uring*)>(dlsym(RTLD_NEXT, "io_uring_submit"));
  static thread_local bool has_workers = false;
  if (!std::exchange(has_workers, true)) {
    std::array<unsigned, 2> for_files_and_others = {1024, 0};
    io_uring_register_iowq_max_workers(ring, for_files_and_others.data());
  }
  for (unsigned next = ring->sq.sqe_head; next != ring->sq.sqe_tail; ++next) {
    io_uring_sqe& entry = ring->sq.sqes[next & *ring->sq.kring_mask];
    if (entry.opcode == IORING_OP_WRITEV || entry.opcode == IORING_OP_WRITE) {
      entry.flags |= IOSQE_ASYNC;
    }
  }
  return original(ring);
}
