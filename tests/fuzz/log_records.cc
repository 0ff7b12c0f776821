// Logs whose headers have any fields under a valid CRC. Replaying one in memory, as `dump` does,
// must give the bytes that replaying it in place does; and an unharmed one must give its writes.

#include <algorithm>
#include <cstring>

#include "assembly/assemble.h"
#include "format/log_record.h"
#include "format/wire.h"
#include "fuzz/shelf.h"
#include "fuzz/targets.h"

namespace gfraid::fuzz {
namespace {

constexpr uint64_t kMaxCommits = 8;
constexpr size_t kDataBlocks = kDataBytes / kBlockBytes;
constexpr size_t kRecordCrcAt = 8;

// By member number. Every block is one byte repeated, which stands for it here.
using Contents = std::map<int, std::array<uint8_t, kDataBlocks>>;
constexpr uint8_t kOldByte = 0xff;

class LogWriter {
 public:
  LogWriter(Shelf& shelf, uint64_t epoch)
      : shelf_(shelf), epoch_(epoch), ends_(shelf.disks.size(), kLogOffset) {
    for (int number = 0; number < std::ssize(shelf.disks); ++number) {
      shelf.disks[number]->write(kDataOffset, repeated(kOldByte, kDataBytes).bytes());
      expected[number].fill(kOldByte);
    }
  }

  void commit(Input& input, uint64_t sequence) {
    const std::bitset<kMaxMembers> members = input.below(size_t{1} << shelf_.disks.size());
    for (int number = 0; number < std::ssize(shelf_.disks); ++number) {
      if (members[number]) append({epoch_, sequence, number, members}, input);
    }
  }

  Contents expected;
  bool is_harmed = false;

 private:
  static Blocks repeated(uint8_t value, size_t length) {
    Blocks blocks(length);
    std::memset(blocks.bytes().data(), value, length);
    return blocks;
  }

  void append(LogRecord record, Input& input) {
    MemoryDisk& disk = *shelf_.disks[record.member_number];
    uint64_t& end = ends_[record.member_number];
    Block header{};
    const uint64_t header_at = std::exchange(end, end + kBlockBytes);
    for (size_t count = input.below(3); count > 0; --count) {
      const size_t first = input.below(kDataBlocks);
      const size_t blocks = std::min(input.pick<size_t>({1, 2, 3, 16}), kDataBlocks - first);
      const uint8_t value = input.one_in(4) ? 0 : ++last_value_;
      std::fill_n(&expected[record.member_number][first], blocks, value);
      LogExtent extent{first * kBlockBytes, blocks * kBlockBytes, LogExtent::Kind::zeros};
      if (value != 0) {
        const Blocks data = repeated(value, extent.length);
        extent = {extent.offset, extent.length, LogExtent::Kind::data, crc32c(data.bytes())};
        if (end <= kLogOffset + kLogBytes) disk.write(end, data.bytes());
        end += extent.length;
      }
      record.extents.push_back(extent);
    }
    encode_log_header(record, header);
    GFRAID_CHECK(decode_log_header(header, kDataBytes) == record);
    is_harmed |= end > kLogOffset + kLogBytes;
    while (input.one_in(8)) harm(header, input);
    if (header_at <= kLogOffset + kLogBytes) disk.write(header_at, header);
  }

  void harm(Block& header, Input& input) {
    is_harmed = true;
    FieldEdit(input, 128).apply(header);
    store(header, kRecordCrcAt, crc32c(std::span(header).subspan(kRecordCrcAt + 4)));

    const uint64_t data_bytes = input.number();
    const std::optional<LogRecord> record = decode_log_header(header, data_bytes);
    if (!record) return;
    for (const LogExtent& extent : record->extents) {
      const uint64_t end = extent.offset + extent.length;
      GFRAID_CHECK(extent.offset < end && end <= data_bytes && end % kBlockBytes == 0);
      GFRAID_CHECK(extent.logged_bytes() <= kMaxExtentBytes);
    }
    Block again{};
    encode_log_header(*record, again);
    GFRAID_CHECK(decode_log_header(again, data_bytes) == record);
  }

  Shelf& shelf_;
  const uint64_t epoch_;
  std::vector<uint64_t> ends_;
  uint8_t last_value_ = 0;
};

// Nothing if the start is refused.
std::optional<Contents> replay(Shelf shelf, bool force, bool in_memory) {
  static BufferPool pool(kDataBytes, 1);
  Contents contents;
  const auto read_members = [&](const Metadata& metadata) {
    const std::shared_ptr<const Roster> roster = metadata.members.roster();
    for (const auto& member : roster->members()) {
      Buffer buffer = pool.take();
      GFRAID_CHECK(shelf.world.run(member->read(buffer, 0, {0, kDataBytes})) == 0);
      for (size_t block = 0; block < kDataBlocks; ++block) {
        contents[member->number()][block] =
            static_cast<uint8_t>(buffer.data()[block * kBlockBytes]);
      }
    }
  };
  const Assembly assembly = assemble(shelf.examine(), std::nullopt, force, shelf);
  if (!shelf.start(assembly, in_memory, read_members)) return std::nullopt;
  return contents;
}

}  // namespace

bool log_records(Input input) {
  Shelf shelf(input);
  const bool force = input.one_in(2);
  LogWriter log(shelf, shelf.examine().front().copy->label.log_epoch);
  for (uint64_t sequence = 1; sequence <= kMaxCommits && !input.empty(); ++sequence) {
    log.commit(input, sequence);
  }
  const std::optional<Contents> in_memory = replay(shelf, force, true);
  GFRAID_CHECK(in_memory == replay(shelf, force, false));
  GFRAID_CHECK(log.is_harmed || in_memory == log.expected);
  return in_memory == log.expected;
}

}  // namespace gfraid::fuzz
