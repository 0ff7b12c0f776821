// Reading back one member's log, at a start.
#pragma once

#include <map>
#include <optional>

#include "disk/member.h"
#include "format/log_record.h"

namespace gfraid {

struct FoundRecord {
  LogRecord record;
  uint64_t data_offset = 0;  // Where its blocks lie on the disk.
  std::vector<uint32_t> block_crcs;
};

// The intact records of the label's epochs: in each half of the log, up to the first that is not.
struct ScannedLog {
  Member* member = nullptr;
  std::map<uint64_t, FoundRecord> records;  // By sequence.
  bool unreadable = false;        // A half ended in a read error, so there may have been more.
  std::optional<LogRecord> seal;  // Names the last commit that the member saw completed.
};

// Fills in `log`, whose member is set.
Task<> scan_log(ScannedLog& log, const Label& label);

}  // namespace gfraid
