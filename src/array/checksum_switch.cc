#include "array/checksum_switch.h"

#include <algorithm>

#include "assembly/create.h"
#include "assembly/member_plan.h"
#include "base/text.h"

namespace gfraid {

Task<> ChecksumSwitch::turn_on(std::shared_ptr<Disk> device) {
  metadata_.ledger.require_writable();
  metadata_.ledger.require_no_reshape();
  const SumTable* table = metadata_.checksums.table();
  if (!device && table != nullptr && table->shares().is_present()) co_return;
  const SumLayout layout = device ? SumLayout::elsewhere() : plan_on_members();
  const uint64_t bytes = layout.share_bytes(metadata_.ledger.label().size_bytes());
  if (device) co_await erase_member(device, metadata_.members.timing().io_deadline);

  const Permit no_intents = co_await intents_.close();
  const Permit no_writes = co_await volume_.hold(ArrayVolume::kEverySlice);
  Errno error = 0;
  if (layout.place == TablePlace::before_data) error = co_await take_room_from_log(bytes);
  if (error == 0) error = co_await metadata_.checksums.replace(layout, std::move(device));
  co_await volume_.release();
  require_success(error);
}

Task<> ChecksumSwitch::turn_off() {
  metadata_.ledger.require_writable();
  metadata_.ledger.require_no_reshape();
  const Errno error = co_await metadata_.checksums.replace({}, nullptr);
  require_success(error);
}

// After the data if every member has room there beside its margin, and else in up to half of the
// log's. A parity that is being added may yet go again, and so gets no share.
SumLayout ChecksumSwitch::plan_on_members() const {
  const Label& label = metadata_.ledger.label();
  Geometry geometry = label.geometry;
  if (std::ranges::count(label.members, RebuildScope::new_parity, &MemberRecord::scope) > 0) {
    --geometry.parity_members;
  }
  uint64_t after_data = ~uint64_t{0};
  for (const auto& member : metadata_.members.roster()->members()) {
    const uint64_t size = member->size_bytes();
    const uint64_t rest = size - member->data_offset() - geometry.member_data_bytes;
    after_data = std::min(after_data, rest - std::min(rest, margin_for(size)));
  }
  const uint64_t room = label.log_bytes + label.table_room_bytes;
  const uint64_t least_log = std::max(room / 2, 2 * kMinLogBytes);
  const uint64_t before_data = std::max(room - std::min(room, least_log), label.table_room_bytes);

  SumLayout layout = SumLayout::on_members(geometry, TablePlace::after_data, after_data);
  if (layout.share_bytes(label.size_bytes()) <= after_data) return layout;
  layout = SumLayout::on_members(geometry, TablePlace::before_data, before_data);
  if (layout.share_bytes(label.size_bytes()) <= before_data) return layout;
  throw Error(
      "the checksums of {0} need {1} on each member, which has room for {2}. Give them {3} "
      "elsewhere, best on an SSD: gfraid checksums {0} on --table FILE-OR-DEVICE",
      label.name, format_size(layout.share_bytes(label.size_bytes())),
      format_size(std::max(after_data, before_data)),
      format_size(SumLayout::elsewhere().share_bytes(label.size_bytes())));
}

// Room that an earlier table had is used again.
Task<Errno> ChecksumSwitch::take_room_from_log(uint64_t bytes) {
  const Label& label = metadata_.ledger.label();
  if (bytes <= label.table_room_bytes) co_return 0;
  const uint64_t log_bytes = label.log_bytes + label.table_room_bytes - bytes;
  const LabelEdit edit =
      edit::MakeRoomForTable{bytes, label.intent_bytes > 0 ? IntentLog::share_of(log_bytes) : 0};
  co_return co_await journal_.rearrange(edit);
}

void ChecksumSwitch::require_success(Errno error) const {
  if (error != 0) throw Error("{0} has failed; see: gfraid status {0}", metadata_.ledger.name());
}

}  // namespace gfraid
