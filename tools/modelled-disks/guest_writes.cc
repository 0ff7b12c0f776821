// Preloaded into QEMU, hands its writes to io_uring's workers. FUSE holds back a write for as long
// as its file is being flushed, and would otherwise stop the whole guest for that time.
#include <dlfcn.h>
#include <liburing.h>

extern "C" int io_uring_submit(io_uring* ring) {
  static auto* const original =
      reinterpret_cast<int (*)(io_uring*)>(dlsym(RTLD_NEXT, "io_uring_submit"));
  for (unsigned next = ring->sq.sqe_head; next != ring->sq.sqe_tail; ++next) {
    io_uring_sqe& entry = ring->sq.sqes[next & *ring->sq.kring_mask];
    if (entry.opcode == IORING_OP_WRITEV || entry.opcode == IORING_OP_WRITE) {
      entry.flags |= IOSQE_ASYNC;
    }
  }
  return original(ring);
}
