#include "journal/group_commit.h"

#include <algorithm>

namespace gfraid {
namespace {

uint64_t record_bytes(const WriteRuns& runs) {
  return log_header_bytes(runs.run_count()) + runs.data_bytes();
}

Blocks& header_blocks(HeaderBlocks& blocks, int member_number, size_t extents) {
  Blocks& block = blocks[member_number];
  if (block.bytes().size() != log_header_bytes(extents)) block = Blocks(log_header_bytes(extents));
  return block;
}

// A disk that has failed may go on reading the header's block, so that is not used again.
Task<> send(Member& member, DiskIo io, Blocks& header) {
  co_await member.write_metadata(std::move(io));
  if (member.has_failed()) header = {};
}

}  // namespace

bool GroupCommit::add(const LoggedUpdate& update, const LogSpace& space) {
  // Zeroing can take long, and nothing else should wait for it.
  const bool has_data = !update.writes.empty() && update.writes.front().buffer != nullptr;
  if (!shares_.empty() && !(has_data && has_data_)) return false;

  RecycledVector<int> added;
  added.reserve(update.writes.size());
  bool fits = true;
  for (const MemberWrite& write : update.writes) {
    if (write.member->has_failed()) continue;
    const int number = added.emplace_back(write.member->number());
    WriteRuns& runs = shares_[number].runs;
    runs.push(write);
    fits &= runs.run_count() <= kMaxExtentsPerRecord && runs.write_count() < kMaxParts &&
            record_bytes(runs) <= space.room(number);
  }
  if (!fits) {
    for (const int number : added) {
      shares_[number].runs.pop();
      if (shares_[number].runs.write_count() == 0) shares_.erase(number);
    }
    return false;
  }

  has_data_ = has_data;
  if (update.take_effect != nullptr) effects_.push_back(update.take_effect);
  priority_ = std::min(priority_, update.priority);
  needs_seal_ |= update.telltales.empty() || telltales_.size() > kExtentsInOneBlock;
  if (!needs_seal_) {
    telltales_.insert(telltales_.end(), update.telltales.begin(), update.telltales.end());
  }
  return true;
}

void GroupCommit::enter(LogSpace& space, uint64_t sequence, uint64_t whole_through) {
  header_ = {.epoch = space.epoch(), .sequence = sequence, .overlap = sequence - 1 - whole_through};
  for (auto& [number, share] : shares_) {
    header_.members.set(number);
    share.disk_offset = space.take(number, record_bytes(share.runs));
    needs_seal_ |= share.runs.run_count() + telltales_.size() > kExtentsInOneBlock;
  }
}

Task<> GroupCommit::write_records(HeaderBlocks& blocks) {
  TaskGroup writes;
  LogRecord record = header_;
  if (!needs_seal_) record.telltales.assign(telltales_.begin(), telltales_.end());
  for (const auto& entry : shares_) {
    const Share& share = entry.second;
    Blocks& header = header_blocks(blocks, entry.first, share.runs.run_count());
    DiskIo io(DiskIo::Operation::durable_write, share.disk_offset, header);
    record.member_number = entry.first;
    record.extents.clear();
    share.runs.log_into(record, io);
    encode_log_header(record, header.bytes());
    writes.spawn(send(share.runs.member(), std::move(io), header));
  }
  co_await writes.join();
}

Task<> GroupCommit::seal(HeaderBlocks& blocks) const {
  TaskGroup writes;
  LogRecord record = header_;
  for (const auto& entry : shares_) {
    Blocks& block = header_blocks(blocks, entry.first, 0);
    record.member_number = entry.first;
    encode_log_header(record, block.bytes());
    writes.spawn(send(entry.second.runs.member(),
                      DiskIo(DiskIo::Operation::durable_write, kSealOffset, block), block));
  }
  co_await writes.join();
}

Task<> GroupCommit::write_in_place() const {
  for (const auto* take_effect : effects_) (*take_effect)();
  TaskGroup writes;
  for (const auto& entry : shares_) entry.second.runs.start_in_place(writes, priority_);
  co_await writes.join();
}

}  // namespace gfraid
