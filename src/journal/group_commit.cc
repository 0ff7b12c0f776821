#include "journal/group_commit.h"

namespace gfraid {

bool GroupCommit::add(std::span<const MemberWrite> update) {
  std::vector<const MemberWrite*> added;
  added.reserve(update.size());
  bool fits = true;
  for (const MemberWrite& write : update) {
    if (write.member->has_failed()) continue;
    const int number = write.member->number();
    Share& share = shares_[number];
    share.writes.push_back(&write);
    share.bytes += write.extent().logged_bytes();
    added.push_back(&write);
    fits &=
        share.writes.size() <= kMaxExtentsPerRecord && fill_[number] + share.bytes <= log_bytes_;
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
    record.member_number = entry.first;
    record.extents.clear();
    const Blocks header(kBlockBytes);
    DiskIo io(DiskIo::Operation::durable_write, kLogOffset + fill_[entry.first], header);
    for (const MemberWrite* write : share.writes) {
      if (write->range.size() > 0) record.extents.push_back(write->extent());
      if (write->buffer != nullptr) io.append(*write->buffer, write->range);
    }
    encode_log_header(record, header.bytes());
    fill_[entry.first] += share.bytes;
    writes.spawn(share.writes.front()->member->write_metadata(std::move(io)));
  }
  co_await writes.join();
}

Task<> GroupCommit::seal() {
  TaskGroup writes;
  for (const auto& entry : shares_) {
    header_.member_number = entry.first;
    const Blocks seal(kBlockBytes);
    encode_log_header(header_, seal.bytes());
    writes.spawn(entry.second.writes.front()->member->write_metadata(
        DiskIo(DiskIo::Operation::durable_write, kSealOffset, seal)));
  }
  co_await writes.join();
}

}  // namespace gfraid
