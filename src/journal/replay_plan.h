// Decides which commits a start redoes, and which logs are damaged. No I/O.
//
// A log *lacks* a commit that names its member, but of which it has no record. A commit is *proven*
// to have been whole by a later header, a seal, or a telltale in its place. No other can have gone
// in place. So, of each commit:
//
//   it is proven   a readable log lacks it, and no proven one   the commit
//   ------------   ------------------------------------------   -----------------------------------
//   yes            either way                                   is redone
//   no             no                                           is redone, if none before is torn
//   no             yes                                          is torn, and is discarded
//
// Then, of each log:
//
//   lacks a commit   ends in a    k active members have   the log
//   that is redone   read error   neither fault
//   --------------   ----------   ---------------------   -----------------------------------------
//   no               no           either way              is replayed
//   no               yes          yes                     is replayed: k logs show every commit
//   no               yes          no                      is damaged: it may hide a commit
//   yes              either way   either way              is damaged
//
// Members with damaged logs are dropped, if k active ones remain. Else the admin must decide.
#pragma once

#include <bitset>
#include <cstdint>
#include <map>
#include <span>

#include "format/label.h"

namespace gfraid {

using MemberNumbers = std::bitset<kMaxMembers>;

// What was found in one member's log.
struct LogSummary {
  int member_number = 0;
  bool is_active = true;
  bool is_unreadable = false;                 // It ends in a read error.
  std::map<uint64_t, MemberNumbers> commits;  // By sequence: the members that each record names.
  uint64_t sealed_sequence = 0;               // Zero if it has no seal.
  MemberNumbers sealed_members;
  uint64_t whole_through = 0;  // What its headers prove.
};

struct ReplayPlan {
  uint64_t last_to_redo = 0;  // A commit's sequence number.
  size_t redone_commits = 0;
  size_t discarded_commits = 0;
  MemberNumbers damaged;
  bool can_drop_damaged = true;
};

// `logs` has one for every live member. `placed` is the last commit whose telltales were found.
ReplayPlan plan_replay(std::span<const LogSummary> logs, int data_members, uint64_t placed = 0);

}  // namespace gfraid
