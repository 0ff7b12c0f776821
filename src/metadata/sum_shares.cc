#include "metadata/sum_shares.h"

#include <algorithm>
#include <mutex>

#include "base/log.h"
#include "base/signal.h"
#include "base/text.h"

namespace gfraid {
namespace {

// A glitch can look like a bad sector once, but hardly so many times.
constexpr int kTriesOfABadPage = 3;

// Keeps the member alive, though it may leave the roster meanwhile.
Task<> write_to(std::shared_ptr<Member> member, Blocks blocks, uint64_t disk_offset) {
  co_await member->write_beside_data(std::move(blocks), disk_offset);
}

}  // namespace

// A device elsewhere is driven as a member is, but its failure is none of the array's.
SumShares::SumShares(const Label& label, std::shared_ptr<Disk> device, const MemberSet& members,
                     Ledger& ledger, Flusher& flusher, Host& host)
    : layout_(label.sums),
      offset_before_data_(label.table_room_offset()),
      offset_after_data_(label.table_offset()),
      found_generation_(label.generation),
      members_(members),
      ledger_(ledger),
      flusher_(flusher),
      host_(host),
      device_state_{members.timing(), WhenOverdue::give_up,
                    layout_.share_bytes(label.size_bytes())},
      has_device_(layout_.place == TablePlace::elsewhere && device != nullptr &&
                  device->info().size_bytes >= device_state_.data_bytes) {
  if (has_device_) {
    device_ = std::make_shared<Member>(MemberRecord{.slot = 0}, std::move(device), device_state_);
  }
}

std::string SumShares::path() const {
  const std::lock_guard lock(mutex_);
  return device_ ? device_->path() : "";
}

std::string SumShares::problem() const {
  const std::lock_guard lock(mutex_);
  return is_present() ? "" : problem_;
}

void SumShares::close() {
  std::shared_ptr<Member> device;
  const std::lock_guard lock(mutex_);
  has_device_ = false;
  device.swap(device_);
}

void SumShares::require_room_for(uint64_t volume_bytes) const {
  if (layout_.place != TablePlace::elsewhere) return;
  const uint64_t bytes = layout_.share_bytes(volume_bytes);
  for (const auto& device : owners()) {
    if (device->disk()->info().grows || device->measure() >= bytes) return;
  }
  throw Error(
      "the checksums of {0} will need {1}, and their device is missing or too small for that. "
      "First "
      "move them to a file or a larger device: gfraid checksums {0} on --table FILE-OR-DEVICE",
      ledger_.name(), format_size(bytes));
}

Task<> SumShares::extend(uint64_t volume_bytes) {
  if (layout_.place != TablePlace::elsewhere) co_return;
  const uint64_t bytes = layout_.share_bytes(volume_bytes);
  const std::vector<std::shared_ptr<Member>> devices = owners();
  for (const auto& device : devices) {
    if (device->measure() >= bytes) continue;
    const Blocks zeros(kBlockBytes);
    co_await device->write_beside_data(zeros, bytes - kBlockBytes);
    co_await device->flush();
  }
  notice_failed_device();
  require_room_for(volume_bytes);
}

void SumShares::report_absence() const {
  host_.announce({Event::Kind::checksums_lost,
                  fmt::format("{0}: its table of checksums cannot be used, so reads are not "
                              "checked. No data is lost; see: gfraid status {0}",
                              ledger_.name())});
}

void SumShares::notice_failed_device() {
  std::shared_ptr<Member> failed;
  {
    const std::lock_guard lock(mutex_);
    if (!device_ || !device_->has_failed()) return;
    problem_ = device_->failure().describe();
    has_device_ = false;
    failed.swap(device_);
  }
  report_absence();
}

uint64_t SumShares::offset_of_share(const Member& member) const {
  if (layout_.place == TablePlace::elsewhere) return 0;
  if (layout_.place == TablePlace::before_data) return offset_before_data_;
  return member.data_offset() + offset_after_data_;
}

// A member that md has brought in may have no room for a share.
std::vector<std::shared_ptr<Member>> SumShares::owners() const {
  if (layout_.place == TablePlace::elsewhere) {
    const std::lock_guard lock(mutex_);
    return device_ ? std::vector{device_} : std::vector<std::shared_ptr<Member>>();
  }
  std::vector<std::shared_ptr<Member>> members = members_.roster()->members();
  const uint64_t share_bytes = layout_.share_bytes(volume_bytes());
  std::erase_if(members, [&](const auto& member) {
    return member->slot() >= layout_.slots || member->has_failed() ||
           member->size_bytes() < offset_of_share(*member) + share_bytes;
  });
  return members;
}

std::vector<SumShares::Holder> SumShares::holders_of(uint64_t page) const {
  const std::vector<std::shared_ptr<Member>> members = owners();
  std::vector<Holder> holders;
  const std::lock_guard lock(mutex_);
  for (int copy = 0; copy < layout_.copies; ++copy) {
    const SumLayout::Spot spot = layout_.spot_of(page, copy);
    for (const auto& member : members) {
      const auto id =
          member->slot() == spot.slot ? share_ids_.find(member->uuid()) : share_ids_.end();
      if (id == share_ids_.end()) continue;
      holders.push_back({member, id->second, offset_of_share(*member) + spot.offset});
    }
  }
  return holders;
}

// The runs' slots repeat after as many runs as there are slots.
double SumShares::reach() const {
  const auto is_active = [](const Holder& holder) { return holder.member->is_active(); };
  const uint64_t runs = std::min<uint64_t>(
      layout_.slots, divide_up(layout_.pages(volume_bytes()), layout_.run_pages));
  double reached = 0;
  for (uint64_t run = 0; run < runs; ++run) {
    if (std::ranges::any_of(holders_of(run * layout_.run_pages), is_active)) ++reached;
  }
  return reached / static_cast<double>(runs);
}

bool SumShares::is_rotational() const {
  if (layout_.place != TablePlace::elsewhere) return members_.roster()->is_rotational();
  const std::lock_guard lock(mutex_);
  return device_ && device_->disk()->info().rotational;
}

bool SumShares::has_lagging_holder(uint64_t page) const {
  if (layout_.place == TablePlace::elsewhere) return false;
  const std::shared_ptr<const Roster> roster = members_.roster();
  for (int copy = 0; copy < layout_.copies; ++copy) {
    const int slot = layout_.spot_of(page, copy).slot;
    const auto lags = [slot](const auto& one) { return one->slot() == slot && !one->is_active(); };
    if (std::ranges::any_of(roster->members(), lags)) return true;
  }
  return false;
}

Task<bool> SumShares::attach(TableVersion least_stamp, bool has_gaps) {
  std::vector<std::shared_ptr<Member>> unseen = owners();
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(unseen, [this](const auto& one) { return share_ids_.contains(one->uuid()); });
  }
  bool was_renewed = false;
  const auto lagging = std::ranges::partition(unseen, &Member::is_active);
  TaskGroup reads;
  for (const auto& member : std::span(unseen.begin(), lagging.begin())) {
    reads.spawn(attach(member, least_stamp, false, was_renewed));
  }
  co_await reads.join();
  // Where the others may lack a page, nothing would outrank an outdated copy of it.
  const bool may_be_old = !has_gaps && !was_renewed;
  for (const auto& member : lagging) {
    reads.spawn(attach(member, least_stamp, may_be_old, was_renewed));
  }
  co_await reads.join();
  notice_failed_device();
  co_return was_renewed;
}

// A member whose rebuild is all still to come has been away, and so has an old stamp with good
// reason.
Task<> SumShares::attach(std::shared_ptr<Member> member, TableVersion least_stamp, bool may_be_old,
                         bool& was_renewed) {
  const bool is_active = member->is_active();
  const Blocks block(kBlockBytes);
  const Errno error = co_await member->read_log(block, offset_of_share(*member));
  if (member->has_failed()) co_return;
  std::optional<ShareHeader> header;
  if (error == 0) header = decode_share_header(block.bytes());

  const std::shared_ptr<const Label> label = ledger_.committed();
  const bool is_ours = header && header->array_uuid == label->array_uuid &&
                       header->member_uuid == member->uuid() && header->nonce == layout_.nonce;
  const bool is_current = is_ours && header->stamp >= least_stamp &&
                          header->stamp.generation <= found_generation_ &&
                          std::ranges::count(label->lineage.marks, header->mark) > 0;
  const MemberRecord* record = label->find(member->uuid());
  const bool has_begun = is_active || (record != nullptr && record->synced_slices > 0);
  const bool is_kept = may_be_old && !has_begun ? is_ours : is_current;
  was_renewed |= !is_kept && (has_begun || member->has_returned());
  if (is_ours && !is_kept) {
    log::warning("{}: the checksums on {} are out of date, and are not used", ledger_.name(),
                 member->path());
  }
  const std::lock_guard lock(mutex_);
  if (is_kept || !ledger_.is_read_only()) {
    share_ids_[member->uuid()] = is_kept ? header->share_id : host_.random();
  }
}

Task<> SumShares::read(Range pages, std::span<Found> found, Priority priority, bool may_hurry) {
  TaskGroup reads;
  for (uint64_t page = pages.begin; page < pages.end;) {
    const Range run{page, std::min(round_up(page + 1, layout_.run_pages), pages.end)};
    reads.spawn(read_run(run, found.subspan(page - pages.begin, run.size()), priority, may_hurry));
    page = run.end;
  }
  co_await reads.join();
  notice_failed_device();
}

Task<> SumShares::read_run(Range pages, std::span<Found> found, Priority priority, bool may_hurry) {
  std::vector<Holder> holders = holders_of(pages.begin);
  std::erase_if(holders, [](const Holder& holder) { return !holder.member->is_active(); });
  std::vector<Errno> errors(holders.size(), kAbandoned);
  for (const Patience patience : {Patience::until_silent, Patience::endless}) {
    const bool hurries = patience != Patience::endless;
    if (hurries && (!may_hurry || holders.size() < 2)) continue;
    TaskGroup reads;
    for (size_t i = 0; i < holders.size(); ++i) {
      const bool is_sick = holders[i].member->health().readiness() != Readiness::ready;
      if (errors[i] != kAbandoned || (hurries && is_sick)) continue;
      reads.spawn(read_copy(holders[i], pages, found, priority, patience), errors[i]);
    }
    co_await reads.join();
    if (!hurries || std::ranges::count(errors, 0) == 0) continue;
    for (Found& page : found) page.is_hasty = std::ranges::count(errors, 0) < std::ssize(errors);
    co_return;
  }

  std::vector<Holder> failed;
  for (size_t i = 0; i < holders.size(); ++i) {
    if (errors[i] != 0) failed.push_back(holders[i]);
  }
  if (!failed.empty()) co_await retry(std::move(failed), pages, found, priority);
}

// A page with no copy yet is worth as long a wait as a block of data.
Task<> SumShares::retry(std::vector<Holder> holders, Range pages, std::span<Found> found,
                        Priority priority) {
  const Timing& timing = members_.timing();
  Duration waited{};
  for (int tries = 0; tries < kTriesOfABadPage;) {
    bool may_pass = false;
    for (const Holder& holder : holders) {
      may_pass |= co_await read_lacking(holder, pages, found, priority);
    }
    if (std::ranges::count(found, 0, &Found::copies) == 0) co_return;
    if (may_pass && waited < timing.io_deadline) {
      co_await sleep_for(timing.poll_period());
      waited += timing.poll_period();
    } else {
      ++tries;
    }
  }
}

Task<Errno> SumShares::read_copy(Holder holder, Range pages, std::span<Found> found,
                                 Priority priority, Patience patience) {
  const Blocks bytes(pages.size() * kBlockBytes);
  const Errno error =
      co_await holder.member->read_blocks(bytes, holder.disk_offset, priority, patience);
  for (uint64_t i = 0; i < pages.size() && error != kAbandoned; ++i) {
    ++found[i].heard;
    if (error != 0) continue;
    const std::optional<SumPage> page =
        decode_sum_page(bytes.bytes().subspan(i * kBlockBytes), holder.share_id, pages.begin + i);
    if (!page || page->version < found[i].newest.version) continue;
    found[i].copies = page->version == found[i].newest.version ? found[i].copies + 1 : 1;
    found[i].newest = *page;
  }
  co_return error;
}

// Asks for the pages that have no copy yet, one by one, since a bad sector fails all of a long
// read. Returns whether the holder reads nothing at present, and is still worth waiting for.
Task<bool> SumShares::read_lacking(Holder holder, Range pages, std::span<Found> found,
                                   Priority priority) {
  Member& member = *holder.member;
  for (uint64_t i = 0; i < pages.size(); ++i, holder.disk_offset += kBlockBytes) {
    if (found[i].copies > 0) continue;
    const Range page{pages.begin + i, pages.begin + i + 1};
    const Errno error =
        co_await read_copy(holder, page, found.subspan(i, 1), priority, Patience::endless);
    if (error == 0) continue;
    const bool works = co_await member.reads_elsewhere(0);
    if (works) continue;
    if (layout_.place == TablePlace::elsewhere) member.fail(FailureCause::read_error, error);
    co_return !member.has_failed() &&
        member.health().unreadable_for() < members_.timing().io_deadline;
  }
  co_return false;
}

Task<> SumShares::write(uint64_t first, std::span<const SumPage> pages) {
  GFRAID_CHECK(first + pages.size() <= layout_.pages(volume_bytes()));
  TaskGroup writes;
  while (!pages.empty()) {
    const size_t count = std::min(round_up(first + 1, layout_.run_pages) - first, pages.size());
    for (const Holder& holder : holders_of(first)) {
      const Blocks bytes(count * kBlockBytes);
      for (size_t i = 0; i < count; ++i) {
        encode_sum_page(pages[i], holder.share_id, first + i,
                        bytes.bytes().subspan(i * kBlockBytes));
      }
      writes.spawn(write_to(holder.member, bytes, holder.disk_offset));
    }
    first += count;
    pages = pages.subspan(count);
  }
  co_await writes.join();
  notice_failed_device();
}

Task<Errno> SumShares::stamp(TableVersion version) {
  const std::shared_ptr<const Label> label = ledger_.committed();
  const std::vector<std::shared_ptr<Member>> members = owners();
  TaskGroup writes;
  for (const auto& member : members) {
    ShareHeader header{label->array_uuid, member->uuid(),         layout_.nonce, 0,
                       version,           label->lineage.newest()};
    {
      const std::lock_guard lock(mutex_);
      const auto id = share_ids_.find(member->uuid());
      if (id == share_ids_.end()) continue;
      header.share_id = id->second;
    }
    const Blocks block(kBlockBytes);
    encode_share_header(header, block.bytes());
    writes.spawn(write_to(member, block, offset_of_share(*member)));
  }
  co_await writes.join();
  if (layout_.place != TablePlace::elsewhere) co_return co_await flusher_.flush();
  for (const auto& device : members) co_await device->flush();
  notice_failed_device();
  co_return 0;
}

}  // namespace gfraid
