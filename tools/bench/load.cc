#include "load.h"

#include <cstring>

#include "base/signal.h"
#include "free_disk.h"

namespace gfraid::bench {
namespace {

Task<Errno> write(Volume& volume, const Client& client, Payload payload) {
  for (const Payload::Piece& piece : payload.pieces()) {
    const bool is_sampled = client.contents().is_sampled(piece.volume_offset);
    if (!is_sampled && client.load().writes_zeros) {
      std::memset(piece.bytes().data(), 0, piece.length);
      continue;
    }
    if (!is_sampled && !looks_blank(piece.bytes())) continue;
    std::memcpy(
        piece.bytes().data(),
        Contents::bytes(piece.volume_offset, piece.length, Contents::Edition::second).data(),
        piece.length);
  }
  return volume.write(std::move(payload), client.load().fua);
}

Task<Errno> read(Volume& volume, const Client& client, Payload payload) {
  const Errno error = co_await volume.read(payload);
  if (error != 0) co_return error;
  for (const Payload::Piece& piece : payload.pieces()) {
    if (!client.contents().matches(piece.volume_offset, piece.bytes())) co_return EBADMSG;
  }
  co_return 0;
}

Task<> keep_one_in_flight(Volume& volume, Client& client) {
  const auto request = client.load().writes ? write : read;
  for (Instant began = Executor::current().now(); client.goes_on(began);) {
    const uint64_t offset = client.next_offset();
    Payload payload = co_await volume.allocate(offset, client.load().request_bytes);
    const Errno error = co_await request(volume, client, std::move(payload));
    // As a frontend would, while it waits for the next request.
    co_await yield();
    const Instant now = Executor::current().now();
    client.finished(offset, now - std::exchange(began, now), error);
  }
}

Task<> run_client(Volume& volume, Client& client) {
  TaskGroup requests;
  for (int i = 0; i < client.load().depth; ++i) requests.spawn(keep_one_in_flight(volume, client));
  co_await requests.join();
  client.fail(co_await volume.flush());
}

Task<> run_clients(Volume& volume, std::span<Reactor* const> reactors, std::span<Client> clients) {
  TaskGroup running;
  for (size_t i = 0; i < clients.size(); ++i) {
    running.spawn(on(*reactors[i % reactors.size()], run_client(volume, clients[i])));
  }
  co_await running.join();
}

}  // namespace

Client::Client(const Load& load, Contents& contents, Range range, Instant end)
    : load_(load), contents_(contents), range_(range), end_(end), random_(range.begin) {}

bool Client::goes_on(Instant now) const {
  if (error_ != 0) return false;
  if (load_.is_one_pass) return begun_ < range_.size() / load_.request_bytes;
  return now < end_ || begun_ == 0 || begun_ % load_.requests_in_a_round != 0;
}

uint64_t Client::next_offset() {
  const uint64_t index = load_.random ? random_() : begun_;
  ++begun_;
  return range_.begin + index % (range_.size() / load_.request_bytes) * load_.request_bytes;
}

void Client::finished(uint64_t offset, Duration latency, Errno error) {
  latencies_.push_back(latency);
  if (load_.writes) contents_.note_rewritten({offset, offset + load_.request_bytes});
  fail(error);
}

void Client::fail(Errno error) {
  if (error_ == 0) error_ = error;
}

void run_in_process(Volume& volume, std::span<Reactor* const> reactors, std::span<Client> clients) {
  reactors.front()->run(run_clients(volume, reactors, clients));
}

}  // namespace gfraid::bench
