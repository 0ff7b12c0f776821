#pragma once

#include "metadata/checksums.h"
#include "metadata/dirty_map.h"
#include "metadata/doubts.h"
#include "metadata/flusher.h"
#include "metadata/ledger.h"
#include "metadata/lost_bytes.h"
#include "metadata/map_store.h"
#include "metadata/member_set.h"

namespace gfraid {

// All the metadata of an open array, wired together. Users keep only the parts they need.
struct Metadata {
  // Throws Error as Ledger does. WhenOverdue::report needs a watchdog.
  Metadata(const OpenedArray& array, Host& its_host, bool read_only, const Timing& timing = {},
           WhenOverdue when_overdue = WhenOverdue::give_up, size_t sum_pages = 64)
      : host(its_host),
        members(array, host, timing, when_overdue),
        md(array),
        regions(array.label, array.label.is_in_use || md.was_dirty()),
        lost(array.label.lost_bytes),
        doubts(array.label),
        space(array.label),
        coverage(array.label),
        ledger(array, host, members, md, regions, lost, doubts, space, coverage, read_only),
        flusher(members, ledger),
        checksums(array, sum_pages, members, regions, space, coverage, ledger, flusher, host),
        map_store(space, members, ledger, checksums) {}

  Host& host;
  MemberSet members;
  MdMirror md;
  DirtyMap regions;
  LostBytes lost;
  Doubts doubts;
  SpaceMap space;
  Coverage coverage;
  Ledger ledger;
  Flusher flusher;
  Checksums checksums;
  MapStore map_store;
};

}  // namespace gfraid
