#include "journal/group_commit.h"

namespace gfraid {

bool GroupCommit::add(std::span<const MemberWrite> update) {
  RecycledVector<const MemberWrite*> added;
  added.reserve(update.size());
  bool fits = true;
  for (const MemberWrite& write : update) {
    if (write.member->has_failed()) continue;
    const int number = write.member->number();
    Share& share = shares_[number];
    share.writes.push_back(&write);
    share.bytes += write.extent().logged_bytes();
    added.push_back(&write);
    fits &= share.writes.size() <= kMaxExtentsPerRecord &&
            logs_[number].used_bytes + share.bytes <= log_bytes_;
  }
  if (fits) return true;

  for (const MemberWrite* write : added) {
    Share& share = shares_[write->member->number()];
    share.writes.pop_back();
    share.bytes -= write->extent().logged_bytes();
    if (share.writes.empty()) shares_.erase(write->member->number());
  }
  return false;
}

Task<> GroupCommit::write(uint64_t epoch, uint64_t sequence) {
  header_ = {.epoch = epoch, .sequence = sequence};
  for (const auto& entry : shares_) header_.members.set(entry.first);

  TaskGroup writes;
  LogRecord record = header_;
  for (const auto& entry : shares_) {
    const Share& share = entry.second;
    MemberLog& log = logs_[entry.first];
    if (log.header.bytes().empty()) log.header = Blocks(kBlockBytes);
    record.member_number = entry.first;
    record.extents.clear();
    DiskIo io(DiskIo::Operation::durable_write, kLogOffset + log.used_bytes, log.header);
    for (const MemberWrite* write : share.writes) {
      if (write->range.size() > 0) record.extents.push_back(write->extent());
      if (write->buffer != nullptr) io.append(*write->buffer, write->range);
    }
    encode_log_header(record, log.header.bytes());
    log.used_bytes += share.bytes;
    GFRAID_CHECK(io.command().length == share.bytes && log.used_bytes <= log_bytes_);
    writes.spawn(send(entry.first, std::move(io)));
  }
  co_await writes.join();
}

Task<> GroupCommit::seal() {
  GFRAID_CHECK(header_.sequence > 0);  // Rule 2: the records come first.
  TaskGroup writes;
  for (const auto& entry : shares_) {
    const Blocks& block = logs_[entry.first].header;
    if (block.bytes().empty()) continue;
    header_.member_number = entry.first;
    encode_log_header(header_, block.bytes());
    writes.spawn(send(entry.first, DiskIo(DiskIo::Operation::durable_write, kSealOffset, block)));
  }
  co_await writes.join();
}

Task<> GroupCommit::send(int number, DiskIo io) {
  Member& member = *shares_.at(number).writes.front()->member;
  co_await member.write_metadata(std::move(io));
  if (member.has_failed()) logs_[number].header = {};
}

}  // namespace gfraid
