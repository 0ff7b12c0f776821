#include "journal/member_write.h"

#include "format/wire.h"

namespace gfraid {
namespace {

bool continues(const MemberWrite& earlier, const MemberWrite& next) {
  const uint64_t joint = next.place().begin;
  return earlier.buffer != nullptr && next.buffer != nullptr && earlier.place().end == joint &&
         joint % kMaxExtentBytes != 0;
}

}  // namespace

void MemberWrite::add_telltales(const Buffer& old, RecycledVector<Telltale>& telltales) const {
  const std::span<const std::byte> before(old.data() + range.begin, range.size());
  for (size_t at = 0; at < range.size();) {
    const auto value = load<uint64_t>(bytes(), at);
    const bool differs = value != load<uint64_t>(before, at);
    if (differs) telltales.push_back({member->number(), place().begin + at, value});
    at = round_up(at + 1, differs ? kSectorBytes : sizeof value);
  }
}

void WriteRuns::push(const MemberWrite& write) {
  if (writes_.empty() || !continues(*writes_.back(), write)) run_starts_.push_back(writes_.size());
  writes_.push_back(&write);
  if (write.buffer != nullptr) data_bytes_ += write.range.size();
}

void WriteRuns::pop() {
  if (writes_.back()->buffer != nullptr) data_bytes_ -= writes_.back()->range.size();
  writes_.pop_back();
  if (run_starts_.back() == writes_.size()) run_starts_.pop_back();
}

std::span<const MemberWrite* const> WriteRuns::run(size_t index) const {
  const size_t end = index + 1 < run_count() ? run_starts_[index + 1] : writes_.size();
  return std::span(writes_).first(end).subspan(run_starts_[index]);
}

void WriteRuns::log_into(LogRecord& record, DiskIo& io) const {
  for (size_t index = 0; index < run_count(); ++index) {
    const MemberWrite& first = *run(index).front();
    LogExtent extent{first.place().begin, run(index).back()->place().end - first.place().begin};
    if (first.buffer == nullptr) extent.kind = first.mark;
    for (const MemberWrite* write : run(index)) {
      if (write->buffer == nullptr) continue;
      GFRAID_CHECK(write->crc.has_value());
      io.append(*write->buffer, write->range);
      extent.crc =
          write == &first ? *write->crc : join_crcs(extent.crc, *write->crc, write->range.size());
    }
    if (extent.length > 0) record.extents.push_back(extent);
  }
}

void WriteRuns::start_in_place(TaskGroup& group, Priority priority) const {
  for (size_t index = 0; index < run_count(); ++index) {
    const MemberWrite& first = *run(index).front();
    if (first.buffer == nullptr) {
      if (first.mark == LogExtent::Kind::zeros) group.spawn(member().zero(first.place()));
      continue;
    }
    DiskIo io = member().begin_write(first.place().begin);
    io.priority = priority;
    for (const MemberWrite* write : run(index)) io.append(*write->buffer, write->range);
    group.spawn(member().write(std::move(io)));
  }
}

Task<> write_in_place(std::span<const MemberWrite> writes, Priority priority) {
  RecycledMap<int, WriteRuns> by_member;
  for (const MemberWrite& write : writes) by_member[write.member->number()].push(write);
  TaskGroup group;
  for (const auto& entry : by_member) entry.second.start_in_place(group, priority);
  co_await group.join();
}

}  // namespace gfraid
