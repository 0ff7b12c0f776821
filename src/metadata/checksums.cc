#include "metadata/checksums.h"

#include <utility>

namespace gfraid {

Checksums::Checksums(const OpenedArray& array, size_t cache_pages, const MemberSet& members,
                     const DirtyMap& regions, const SpaceMap& space, Coverage& coverage,
                     Ledger& ledger, Flusher& flusher, Host& host)
    : cache_pages_(cache_pages),
      members_(members),
      regions_(regions),
      space_(space),
      coverage_(coverage),
      ledger_(ledger),
      flusher_(flusher),
      host_(host),
      found_generation_(array.label.generation),
      found_device_(array.table_device) {}

SumTable* Checksums::table_for(uint64_t slice) const {
  SumTable* table = table_;
  const bool is_believed =
      table != nullptr && table->shares().is_present() && !regions_.needs_resync(slice);
  return is_believed ? table : nullptr;
}

Task<> Checksums::make_room() const {
  if (SumTable* table = table_) co_await table->make_room();
}

Task<Errno> Checksums::save() const {
  SumTable* table = table_;
  if (table == nullptr) co_return 0;
  co_return co_await table->save();
}

Task<Errno> Checksums::save_and_stamp() const {
  SumTable* table = table_;
  if (table == nullptr) co_return 0;
  co_return co_await table->save_and_stamp();
}

Task<Errno> Checksums::open() {
  Label label = ledger_.label();
  label.generation = found_generation_;
  co_return co_await open(label, std::exchange(found_device_, nullptr));
}

Task<Errno> Checksums::open(const Label& label, std::shared_ptr<Disk> device) {
  if (!label.sums.is_on()) co_return 0;
  SumTable& table = *tables_.emplace_back(
      std::make_unique<SumTable>(label, std::move(device), cache_pages_, members_, space_,
                                 coverage_, ledger_, flusher_, host_));
  const Errno error = co_await table.open();
  table_ = &table;
  co_return error;
}

// The old table takes every change until the label has durably stopped naming it.
Task<Errno> Checksums::replace(SumLayout layout, std::shared_ptr<Disk> device) {
  if (layout.is_on()) layout.nonce = host_.random();
  const LabelEdit edit = edit::SetSumLayout{layout};
  const Errno error = co_await ledger_.commit(edit);
  if (error != 0) co_return error;
  if (SumTable* old = table_.exchange(nullptr)) co_await old->close();
  coverage_.close_gap({0, ledger_.label().geometry.slices()});
  co_return co_await open(ledger_.label(), std::move(device));
}

Task<Errno> Checksums::move(edit::MoveTable edit) {
  Errno error = co_await save_and_stamp();
  if (error == 0) error = co_await ledger_.commit(edit);
  if (error != 0) co_return error;
  co_await table_.exchange(nullptr)->close();
  co_return co_await open(ledger_.label(), nullptr);
}

Task<> Checksums::drain() const {
  for (const auto& table : tables_) co_await table->drain();
}

bool Checksums::can_keep_all() const {
  const SumTable* table = table_;
  return table != nullptr && table->shares().reach() == 1;
}

uint64_t Checksums::covered_bytes() const {
  const SumTable* table = table_;
  if (table == nullptr) return 0;
  RangeSet covered;
  covered.insert({0, space_.slices()});
  for (const Range gap : coverage_.gaps().ranges()) covered.erase(gap);
  for (const Range region : regions_.list_regions_to_resync()) covered.erase(region);
  const Placement placement = ledger_.label().placement();
  uint64_t bytes = 0;
  for (const Range slices : covered.ranges()) bytes += space_.count_data_bytes(placement, slices);
  return static_cast<uint64_t>(static_cast<double>(bytes) * table->shares().reach());
}

}  // namespace gfraid
