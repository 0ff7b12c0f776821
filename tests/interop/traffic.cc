#include "interop/traffic.h"

#include <algorithm>
#include <array>
#include <future>
#include <mutex>
#include <optional>
#include <random>
#include <vector>

#include "base/error.h"
#include "base/range_set.h"
#include "base/units.h"
#include "support/files.h"

namespace gfraid::test {
namespace {

using Kind = Request::Kind;

constexpr size_t kConnections = 4;

class Generator {
 public:
  Generator(const Traffic& traffic, uint64_t size_bytes)
      : stripe_bytes_(traffic.stripe_bytes),
        size_bytes_(size_bytes),
        left_(traffic.requests),
        random_(traffic.seed) {}

  // The connection's last request is no longer in flight.
  std::optional<Request> next(size_t connection) {
    const std::lock_guard lock(mutex_);
    in_flight_[connection] = {};
    if (left_ == 0) return std::nullopt;
    --left_;
    Request request = draw();
    while (is_in_flight(request)) request = draw();
    in_flight_[connection] = {request.offset, request.offset + request.length};
    return request;
  }

  void stop() {
    const std::lock_guard lock(mutex_);
    left_ = 0;
  }

 private:
  uint64_t below(uint64_t limit) { return random_() % limit; }

  bool is_in_flight(const Request& request) const {
    return std::ranges::any_of(in_flight_, [&](Range range) {
      return request.offset < range.end && range.begin < request.offset + request.length;
    });
  }

  Request draw() {
    const auto kind = static_cast<Kind>(kinds_(random_));
    if (kind == Kind::flush) return {};
    const Range range = draw_range();
    Request request{kind, 0, range.begin, std::min(range.end, size_bytes_) - range.begin,
                    random_()};
    if (kind != Kind::read && below(8) == 0) request.flags |= LIBNBD_CMD_FLAG_FUA;
    if (kind == Kind::zero && below(2) == 0) request.flags |= LIBNBD_CMD_FLAG_NO_HOLE;
    return request;
  }

  Range draw_range() {
    switch (below(8)) {
      case 0:
        return draw_units(stripe_bytes_, 2 * stripe_bytes_, size_bytes_);
      case 1:
        return draw_units(kSectorBytes, 2 * stripe_bytes_, size_bytes_);
      case 2:
        return draw_units(kBlockBytes, 4 * kBlockBytes, size_bytes_);
      case 3:  // Connections meet in one stripe.
        return draw_units(kSectorBytes, 2 * kBlockBytes, stripe_bytes_);
      case 4:
      case 5:
        return continue_stream();
      default:
        return draw_units(kSectorBytes, 4 * kBlockBytes, size_bytes_);
    }
  }

  Range draw_units(uint64_t unit_bytes, uint64_t most_bytes, uint64_t offset_limit) {
    const uint64_t offset = below(offset_limit / unit_bytes) * unit_bytes;
    return {offset, offset + (1 + below(most_bytes / unit_bytes)) * unit_bytes};
  }

  Range continue_stream() {
    const uint64_t begin = stream_end_ < size_bytes_ ? stream_end_ : 0;
    stream_end_ = begin + (1 + below(stripe_bytes_ / 2 / kSectorBytes)) * kSectorBytes;
    return {begin, stream_end_};
  }

  const uint64_t stripe_bytes_;
  const uint64_t size_bytes_;
  std::mutex mutex_;
  uint64_t left_;
  std::mt19937_64 random_;
  std::discrete_distribution<int> kinds_{20, 65, 6, 4, 5};  // In the order of Kind.
  uint64_t stream_end_ = 0;
  std::array<Range, kConnections> in_flight_{};
};

}  // namespace

std::string Request::bytes() const {
  return kind == Kind::write ? random_bytes(length, seed) : std::string(length, '\0');
}

std::string Request::send(const NbdClient& client) const {
  if (kind == Kind::read) return client.read(offset, length);
  int result = 0;
  if (kind == Kind::write) client.write(offset, bytes(), flags);
  if (kind == Kind::zero) result = nbd_zero(client.handle(), length, offset, flags);
  if (kind == Kind::trim) result = nbd_trim(client.handle(), length, offset, flags);
  if (kind == Kind::flush) client.flush();
  if (result < 0) throw Error("{}", nbd_get_error());
  return {};
}

void Traffic::run(const std::function<void(const NbdClient&, const Request&)>& handler) const {
  Generator generator(*this, NbdClient(socket_path).size_bytes());
  const auto drive = [&](size_t connection) {
    try {
      const NbdClient client(socket_path);
      while (const std::optional<Request> request = generator.next(connection)) {
        handler(client, *request);
      }
    } catch (...) {
      generator.stop();
      throw;
    }
  };
  std::array<std::future<void>, kConnections> threads;
  for (size_t i = 0; i < kConnections; ++i) threads[i] = std::async(std::launch::async, drive, i);
  for (std::future<void>& thread : threads) thread.get();
}

}  // namespace gfraid::test
