#include "sim/sim_disk.h"

#include <cerrno>
#include <cstring>
#include <utility>

#include "format/wire.h"

namespace gfraid::sim {
namespace {

using namespace std::chrono_literals;
using Operation = DiskRequest::Operation;

const Block& or_zeros(const std::shared_ptr<const Block>& contents) {
  static constexpr Block kZeros{};
  return contents ? *contents : kZeros;
}

// Calls `visit` with the offset and memory of each block among the first `length` bytes.
template <class RegionPin>
void for_each_block(const DiskCommand& request, uint64_t length, RegionPin visit) {
  uint64_t done = 0;
  for (const iovec& part : request.parts) {
    for (size_t at = 0; at < part.iov_len && done < length;
         at += kBlockBytes, done += kBlockBytes) {
      visit(request.offset + done,
            *reinterpret_cast<Block*>(static_cast<std::byte*>(part.iov_base) + at));
    }
  }
}

uint32_t crc_of_write(const DiskCommand& request) {
  uint32_t crc = 0;
  for_each_block(request, request.operation == Operation::read ? 0 : request.length,
                 [&](uint64_t, const Block& memory) { crc = 31 * crc + crc32c(memory); });
  return crc;
}

}  // namespace

class SimDisk::Handle final : public Disk {
 public:
  explicit Handle(SimDisk& disk) : disk_(disk) {}

  const DiskInfo& info() const override { return disk_.info_; }
  void submit(DiskRequest& request) override { disk_.submit(request, abandoned); }
  Presence presence() const override {
    return abandoned || disk_.fault() == Fault::vanished ? Presence::gone : Presence::whole;
  }

  bool abandoned = false;

 private:
  SimDisk& disk_;
};

SimDisk::SimDisk(World& world, DiskInfo info)
    : world_(world), info_(std::move(info)), platter_(info_.size_bytes / kBlockBytes) {}

std::shared_ptr<Disk> SimDisk::open() {
  if (is_open() || has_late_writes()) violation(info_.path + " is still open");
  const auto handle = std::make_shared<Handle>(*this);
  handle_ = handle;
  return handle;
}

void SimDisk::set_fault(Fault fault) {
  fault_ = fault;
  fault_ends_ = Instant::max();
  may_be_dropped |= fault != Fault::none;
}

void SimDisk::set_fault(Fault fault, Duration length) {
  fault_ = fault;
  fault_ends_ = world_.now() + length;
}

void SimDisk::check_range(const DiskCommand& request) const {
  if ((request.offset | request.length) % kBlockBytes != 0 ||
      request.offset + request.length > info_.size_bytes) {
    violation(fmt::format("a request for {}+{} on {}", request.offset, request.length, info_.path));
  }
}

void SimDisk::submit(DiskRequest& request, bool abandoned) {
  check_range(request);
  const auto pending = pending_.insert(pending_.end(), {&request, serial_, abandoned});
  const Duration longest =
      latency * (world_.dice.one_in(32) ? 10 : 1) * (fault() == Fault::slow ? 10 : 1);
  world_.after(Duration(world_.dice.below(longest.count())),
               [this, pending] { complete(pending); });
}

bool SimDisk::holds_up(Pending& pending) {
  const bool sticks = fault() == Fault::sticky && (pending.crc || world_.dice.one_in(4));
  if (pending.abandoned || (fault() != Fault::hung && !sticks)) return false;
  if (!pending.crc) pending.crc = crc_of_write(*pending.request);
  return true;
}

void SimDisk::complete(std::list<Pending>::iterator pending) {
  if (holds_up(*pending)) {
    const Duration jitter(world_.dice.below(latency.count()));
    return world_.after(std::min<Duration>(50ms, fault_ends_ - world_.now()) + jitter,
                        [this, pending] { complete(pending); });
  }
  DiskRequest& request = *pending->request;
  if (pending->crc && *pending->crc != crc_of_write(request)) {
    violation("the memory of a write changed before it landed on " + info_.path);
  }
  const int result = pending->abandoned ? -EIO : execute(request, pending->serial);
  pending_.erase(pending);
  if (request.operation != Operation::read || answer_delay == 0s) return request.completed(result);
  world_.after(answer_delay, [&request, result] { request.completed(result); });
}

int SimDisk::execute(const DiskCommand& request, uint64_t serial) {
  if (fault() == Fault::silent_cable) return -EIO;
  if (fault() == Fault::vanished) return -ENODEV;
  if (fault() == Fault::starved) return -ECANCELED;
  Dice& dice = world_.dice;
  const uint64_t part =
      (1 + dice.below(std::max<uint64_t>(request.length / kBlockBytes, 1))) * kBlockBytes;
  const uint64_t length = transfers_short && dice.one_in(8) ? part : request.length;

  switch (request.operation) {
    case Operation::read:
      return fault() == Fault::unreadable ? -EIO : read(request, length);
    case Operation::write:
    case Operation::durable_write:
      if (fault() == Fault::full) {
        write(request, part - kBlockBytes, false);
        return -ENOSPC;
      }
      write(request, length, request.operation == Operation::durable_write);
      return static_cast<int>(length);
    case Operation::zero:
      if (!info_.zeroes_cheaply) return -EOPNOTSUPP;
      write(request, request.length, false);
      return 0;
    case Operation::discard:
      if (!info_.discards) return -EOPNOTSUPP;
      write(request, request.length, false);
      return 0;
    case Operation::flush:
      if (fault() == Fault::failed_flush) {
        lose_power();
        return -EIO;
      }
      flush(serial);
      return 0;
  }
  return -EINVAL;
}

bool SimDisk::is_readable(uint64_t offset) const {
  return !is_settled(offset) || !(unreadable_.contains(offset) || ruined_.contains(offset));
}

int SimDisk::read(const DiskCommand& request, uint64_t length) {
  bytes_read += length;
  bool readable = true;
  for_each_block(request, length, [&](uint64_t offset, Block& memory) {
    if (!is_readable(offset)) {
      readable = false;
      memory.fill(std::byte{0xee});
    } else {
      memory = peek(offset);
    }
  });
  return readable ? static_cast<int>(length) : -EIO;
}

void SimDisk::write(const DiskCommand& request, uint64_t length, bool durable) {
  ++serial_;
  const auto put = [&](uint64_t offset, Contents contents) {
    if (on_write) on_write(offset, or_zeros(contents));
    const std::optional<uint64_t> place = divert_write ? divert_write(offset) : offset;
    if (!place) return;
    offset = *place;
    if (!durable) return cache_[offset].push_back({std::move(contents), serial_});
    cache_.erase(offset);
    make_durable(offset, std::move(contents));
  };
  if (request.operation == Operation::zero) {
    for (uint64_t at = 0; at < length; at += kBlockBytes) put(request.offset + at, nullptr);
    return;
  }
  if (request.operation == Operation::discard) {
    bytes_discarded += length;
    const bool leaves_zeros = world_.dice.one_in(2);
    for (uint64_t at = 0; at < length; at += kBlockBytes) {
      if (!leaves_zeros && world_.dice.one_in(2)) continue;
      put(request.offset + at, leaves_zeros ? nullptr : std::make_shared<Block>(garbage()));
    }
    return;
  }
  bytes_written += length;
  ++write_requests;
  for_each_block(request, length, [&](uint64_t offset, const Block& memory) {
    put(offset, garbling_.contains(offset) ? nullptr : std::make_shared<Block>(memory));
  });
}

void SimDisk::flush(uint64_t serial) {
  std::erase_if(cache_, [&](auto& entry) {
    auto& writes = const_cast<std::vector<CachedWrite>&>(entry.second);
    std::erase_if(writes, [&](const CachedWrite& write) {
      if (write.serial <= serial) make_durable(entry.first, write.contents);
      return write.serial <= serial;
    });
    return writes.empty();
  });
}

void SimDisk::make_durable(uint64_t offset, Contents contents) {
  platter_[offset / kBlockBytes] = std::move(contents);
  unreadable_.erase(offset);
  corrupt_.erase(offset);
}

void SimDisk::kill_process() {
  kill_process_and_hold_writes();
  land_late_writes();
}

void SimDisk::kill_process_and_hold_writes() {
  if (const auto handle = handle_.lock()) handle->abandoned = true;
  const bool takes_writes = fault() != Fault::vanished && fault() != Fault::silent_cable;
  for (Pending& pending : pending_) {
    const DiskRequest& request = *pending.request;
    const bool changes = request.operation != Operation::read &&
                         (request.operation != Operation::zero || info_.zeroes_cheaply);
    if (std::exchange(pending.abandoned, true) || !changes || !takes_writes ||
        world_.dice.one_in(3)) {
      continue;
    }
    LateWrite& late = late_writes_.emplace_back(LateWrite{request});
    for_each_block(request, request.length,
                   [&](uint64_t, const Block& memory) { late.blocks.push_back(memory); });
  }
}

void SimDisk::land_late_writes() {
  for (LateWrite& late : std::exchange(late_writes_, {})) {
    iovec whole{late.blocks.data(), late.blocks.size() * kBlockBytes};
    late.command.parts = {&whole, 1};
    write(late.command, late.command.length, false);
  }
}

void SimDisk::lose_power() {
  enum Keeps { nothing, everything, some_blocks, some_sectors };
  Dice& dice = world_.dice;
  const int keeps = dice.between(nothing, some_sectors);
  for (auto& [offset, writes] : std::exchange(cache_, {})) {
    if (keeps == nothing) continue;
    if (keeps == everything) {
      make_durable(offset, writes.back().contents);
    } else if (keeps == some_blocks) {
      if (dice.one_in(2)) make_durable(offset, dice.pick(writes).contents);
    } else {
      Block torn = peek(offset);
      for (size_t at = 0; at < kBlockBytes; at += info_.sector_bytes) {
        if (dice.one_in(2)) continue;
        std::memcpy(&torn[at], &or_zeros(dice.pick(writes).contents)[at], info_.sector_bytes);
      }
      platter_[offset / kBlockBytes] = std::make_shared<Block>(torn);
    }
  }
}

const Block& SimDisk::peek(uint64_t offset) const {
  const auto cached = cache_.find(offset);
  return or_zeros(cached == cache_.end() ? platter_[offset / kBlockBytes]
                                         : cached->second.back().contents);
}

void SimDisk::poke(uint64_t offset, const Block& block) {
  make_durable(offset, std::make_shared<Block>(block));
  cache_.erase(offset);
}

Block SimDisk::garbage() const {
  std::array<uint64_t, kBlockBytes / 8> words{world_.dice.next()};
  for (size_t i = 1; i < words.size(); ++i) words[i] = words[i - 1] * 0x5851f42d4c957f2d + 1;
  return std::bit_cast<Block>(words);
}

void SimDisk::fill_with_garbage(uint64_t begin, uint64_t end) {
  for (uint64_t offset = begin; offset < end; offset += kBlockBytes) poke(offset, garbage());
}

// From one flipped bit to a block of garbage.
void SimDisk::corrupt(uint64_t offset, uint64_t least_bytes) {
  Block block = peek(offset);
  const uint64_t count = std::max(least_bytes, world_.dice.skewed(kBlockBytes));
  const uint64_t first = world_.dice.one_in(2) ? 0 : world_.dice.below(kBlockBytes - count + 1);
  for (uint64_t at = first; at < first + count; ++at) {
    block[at] ^= static_cast<std::byte>(world_.dice.between(1, 255));
  }
  poke(offset, block);
  corrupt_.insert(offset);
}

}  // namespace gfraid::sim
