#include <libnbd.h>

#include <ctime>
#include <future>
#include <memory>

#include "load.h"

namespace gfraid::bench {
namespace {

Instant now() { return std::chrono::steady_clock::now(); }

void require(int64_t result) {
  if (result < 0) throw Error("the NBD client failed: {}", nbd_get_error());
}

// A place for one request in flight.
struct Slot {
  Client* client;
  std::vector<std::byte> buffer;
  bool is_busy = false;
  uint64_t offset = 0;
  Instant began;
};

int retire(void* user_data, int* error) {
  Slot& slot = *static_cast<Slot*>(user_data);
  const bool is_right = slot.client->contents().matches(slot.offset, slot.buffer);
  slot.client->finished(slot.offset, now() - slot.began,
                        *error != 0 || is_right ? *error : EBADMSG);
  slot.is_busy = false;
  return 1;
}

void begin(nbd_handle* nbd, Slot& slot) {
  const Load& load = slot.client->load();
  slot.is_busy = true;
  slot.offset = slot.client->next_offset();
  slot.began = now();
  const nbd_completion_callback done{.callback = retire, .user_data = &slot};
  if (load.writes) {
    static const std::vector<std::byte> kZeros(Contents::kMaxLengthBytes);
    const bool is_zeros = load.writes_zeros && !slot.client->contents().is_sampled(slot.offset);
    const std::span<const std::byte> bytes =
        is_zeros ? std::span(kZeros).first(load.request_bytes)
                 : Contents::bytes(slot.offset, load.request_bytes, Contents::Edition::second);
    require(nbd_aio_pwrite(nbd, bytes.data(), bytes.size(), slot.offset, done,
                           load.fua ? LIBNBD_CMD_FLAG_FUA : 0));
  } else {
    require(nbd_aio_pread(nbd, slot.buffer.data(), slot.buffer.size(), slot.offset, done, 0));
  }
}

Duration run_connection(const std::filesystem::path& socket, Client& client) {
  const Load& load = client.load();
  std::vector<Slot> slots(load.depth,
                          {&client, std::vector<std::byte>(load.writes ? 0 : load.request_bytes)});
  const std::unique_ptr<nbd_handle, void (*)(nbd_handle*)> nbd(nbd_create(), nbd_close);
  require(nbd ? nbd_connect_unix(nbd.get(), socket.c_str()) : -1);
  require(nbd_set_pread_initialize(nbd.get(), false));
  while (client.goes_on(now()) || nbd_aio_in_flight(nbd.get()) > 0) {
    for (Slot& slot : slots) {
      if (!slot.is_busy && client.goes_on(now())) begin(nbd.get(), slot);
    }
    if (nbd_aio_in_flight(nbd.get()) > 0) require(nbd_poll(nbd.get(), -1));
  }
  require(nbd_flush(nbd.get(), 0));
  require(nbd_shutdown(nbd.get(), 0));

  timespec used{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return std::chrono::seconds(used.tv_sec) + Duration(used.tv_nsec);
}

}  // namespace

Duration run_over_nbd(const std::filesystem::path& socket, std::span<Client> clients) {
  std::vector<std::future<Duration>> threads;
  for (Client& client : clients) {
    threads.push_back(std::async(std::launch::async, run_connection, socket, std::ref(client)));
  }
  Duration used{};
  for (std::future<Duration>& thread : threads) used += thread.get();
  return used;
}

}  // namespace gfraid::bench
