#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "metadata/flusher.h"
#include "metadata/ledger.h"

namespace gfraid {

// The I/O of one checksum table, on the members or on a device elsewhere.
//
//   - A page is written to every member of its slots, and read only from active ones. So what a
//     member missed while it was away counts only once its catch-up has rewritten it.
//   - A share that is out of date, or has lost its header, is *renewed*: it gets a new id, which
//     none of its old pages bear.
//
// Any executor may read. One caller at a time may do the rest.
class SumShares {
 public:
  // What the holders have of one page.
  struct Found {
    SumPage newest;         // All unknown if there is no copy.
    int copies = 0;         // Of the newest.
    int heard = 0;          // The holders that gave their block, or failed to.
    bool is_hasty = false;  // A sick one was not waited for.
  };

  // `label` is as it was found, before this start's commits. `device` is that of a table elsewhere,
  // if it could be opened.
  SumShares(const Label& label, std::shared_ptr<Disk> device, const MemberSet& members,
            Ledger& ledger, Flusher& flusher, Host& host);

  // False if the table lies elsewhere, and its device is missing or has failed.
  bool is_present() const { return layout_.place != TablePlace::elsewhere || has_device_; }
  // Of a device that is present.
  std::string path() const;
  // Empty if the table is present.
  std::string problem() const;
  void report_absence() const;
  // The share of the pages that can be read from some active member.
  double reach() const;
  bool is_rotational() const;
  // Whether a member that is being rebuilt is to hold that page.
  bool has_lagging_holder(uint64_t page) const;

  // Reads the headers of the shares that have not been seen yet. Returns whether any was renewed
  // that a rebuild will not fill.
  Task<bool> attach(TableVersion least_stamp, bool has_gaps);
  // Every copy is read, since any may have lost a write. But with `may_hurry` a sick holder is
  // waited for only if no other answers.
  Task<> read(Range pages, std::span<Found> found, Priority priority, bool may_hurry);
  // Consecutive pages.
  Task<> write(uint64_t first, std::span<const SumPage> pages);
  // Gives every share that stamp, and makes it and all pages so far durable.
  Task<Errno> stamp(TableVersion version);
  // For a table elsewhere, whose volume is to have that size. The first throws Error unless the
  // device is large enough or can be extended, and the second if extending it fails.
  void require_room_for(uint64_t volume_bytes) const;
  Task<> extend(uint64_t volume_bytes);

  // Lets go of a device elsewhere.
  void close();

 private:
  struct Holder {
    std::shared_ptr<Member> member;
    uint64_t share_id;
    uint64_t disk_offset;
  };

  uint64_t volume_bytes() const { return members_.roster()->placement().size_bytes(); }
  std::vector<std::shared_ptr<Member>> owners() const;
  uint64_t offset_of_share(const Member& member) const;
  std::vector<Holder> holders_of(uint64_t page) const;
  Task<> attach(std::shared_ptr<Member> member, TableVersion least_stamp, bool may_be_old,
                bool& was_renewed);
  Task<> read_run(Range pages, std::span<Found> found, Priority priority, bool may_hurry);
  Task<> retry(std::vector<Holder> holders, Range pages, std::span<Found> found, Priority priority);
  Task<Errno> read_copy(Holder holder, Range pages, std::span<Found> found, Priority priority,
                        Patience patience);
  Task<bool> read_lacking(Holder holder, Range pages, std::span<Found> found, Priority priority);
  void notice_failed_device();

  const SumLayout layout_;
  const uint64_t offset_before_data_;
  const uint64_t offset_after_data_;
  const uint64_t found_generation_;  // A header with a higher one is from another history.
  const MemberSet& members_;
  Ledger& ledger_;
  Flusher& flusher_;
  Host& host_;
  SharedMemberState device_state_;
  std::atomic<bool> has_device_;

  mutable BriefMutex mutex_;  // Guards the next three.
  std::shared_ptr<Member> device_;
  std::string problem_ = "its file or device is missing, too small, or holds something else";
  std::map<Uuid, uint64_t> share_ids_;
};

}  // namespace gfraid
