#include "daemon/running_array.h"

#include <algorithm>

#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "base/threads.h"
#include "stripe/inheritance.h"

namespace gfraid {
namespace {

// Leaves half of the cores to the clients and the kernel. Those seldom need a whole core, so even a
// machine with two or three cores gets two shards.
size_t default_shards() {
  const size_t cores = usable_cores();
  return cores == 1 ? 1 : std::clamp<size_t>(cores / 2, 2, 8);
}

// Under a tight thread limit, io_uring's workers would take every thread and leave none for
// commands and alerts.
void share_out_threads(std::span<Reactor* const> reactors) {
  constexpr size_t kPlenty = 128;
  constexpr size_t kReserve = 8;
  const size_t spare = count_spare_threads(kPlenty);
  if (spare == kPlenty) return;
  if (spare < kReserve) throw ThreadShortage();
  const auto workers = static_cast<unsigned>(1 + (spare - kReserve) / reactors.size());
  for (Reactor* reactor : reactors) reactor->limit_workers(workers);
  log::warning(
      "the host allows only {} more threads, so each shard waits for its disks in {}, and one "
      "slow disk can hold up the others; raise ulimit -u, or the unit's TasksMax=",
      spare, count_of(workers, "thread"));
}

Task<Errno> read_volume(Volume& volume, uint64_t offset, std::span<std::byte> bytes) {
  Payload payload = co_await volume.allocate_to_read(offset, static_cast<uint32_t>(bytes.size()));
  const Errno error = co_await volume.read(payload);
  if (error == 0) payload.copy_to(bytes);
  co_return error;
}

Task<Extent> first_extent(Volume& volume, uint64_t offset, uint64_t length) {
  const std::vector<Extent> extents = co_await volume.extents(offset, length, 1);
  co_return extents.front();
}

}  // namespace

RunningArray::RunningArray(Assembly assembly, const EngineSettings& settings, Host& host,
                           std::function<void(const std::string&)> on_gpu_lost,
                           std::optional<std::span<std::byte>> inherited) {
  assembly.require_enough_members();
  const size_t max_shards = settings.shards != 0 ? settings.shards : default_shards();
  const MemoryPlan plan =
      MemoryPlan::make(assembly.label.geometry, settings.cache_bytes, max_shards);
  if (inherited) free_all_but(*inherited, Inheritance(*inherited, assembly.label).needed_bytes());
  pool_ = plan.make_pool(settings.array.read_only ? SharedMemory::With::nobody
                                                  : SharedMemory::With::heir);
  if (pool_->file()) use_huge_pages(pool_->memory(), usable_cores());
  while (reactors_.size() < plan.shards) {
    reactors_.push_back(std::make_unique<Reactor>(pool_->memory()));
    reactor_pointers_.push_back(reactors_.back().get());
  }
  try {
    codec_ = open_codec({.backend = settings.backend,
                         .gpu = settings.gpu,
                         .memory = pool_->memory(),
                         .on_gpu_lost = std::move(on_gpu_lost),
                         .callers = plan.shards,
                         .own_context = true});
  } catch (const std::runtime_error& error) {
    if (settings.backend != Backend::gpu) throw;
    throw Error("{}; to do without the GPU, make the backend \"auto\"", error.what());
  }

  share_out_threads(reactors());

  Platform platform{.plan = plan,
                    .shards = {reactor_pointers_.begin(), reactor_pointers_.end()},
                    .pool = pool_.get(),
                    .codec = codec_.get(),
                    .host = &host,
                    .inherited = inherited};
  array_ = home().run(Array::open(std::move(assembly), std::move(platform), settings.array));
}

RunningArray::~RunningArray() {
  if (!stopped_) stop();
}

ArrayStatus RunningArray::status() { return call(&Array::status); }

Errno RunningArray::read(uint64_t offset, std::span<std::byte> bytes) {
  return home().run(read_volume(volume(), offset, bytes));
}

Extent RunningArray::extent_at(uint64_t offset, uint64_t length) {
  return home().run(first_extent(volume(), offset, length));
}

Errno RunningArray::stop() {
  stopped_ = true;
  return call(&Array::stop);
}

}  // namespace gfraid
