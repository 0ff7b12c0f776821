// mark-used DEVICE...: makes all of a stopped array count as used, with no need to write it.
// Only for a new array on disks of zeros, since it takes the parity of unused space to be right.
// The first 10 GiB of each TiB get their checksums, if it has a table. All would not fit in memory.
#include <cstdio>

#include "assembly/access.h"
#include "assembly/assemble.h"
#include "base/exit_code.h"
#include "base/reactor.h"
#include "base/text.h"
#include "daemon/system_host.h"
#include "metadata/metadata.h"

namespace gfraid::modelled {
namespace {

// An array with a void map starts as all used. One of the first release has no other.
Task<> void_map(const Assembly& assembly, Host& host) {
  Metadata metadata(assembly, host, false);
  const LabelEdit edit = edit::SetMapId{0};
  co_await metadata.ledger.commit_or_throw(edit);
}

Task<> sum_some_zeros(const Assembly& assembly, Host& host) {
  constexpr uint64_t kPeriodBytes = 1024 * kGiB;
  constexpr uint64_t kSummedBytes = 10 * kGiB;
  Metadata metadata(assembly, host, false, {}, WhenOverdue::give_up, 4096);
  co_await metadata.ledger.commit_or_throw();
  co_await metadata.checksums.open();
  const Geometry& geometry = assembly.label.geometry;
  SumTable* table = metadata.checksums.table();
  for (uint64_t at = 0; table != nullptr && at + kSummedBytes <= geometry.size_bytes();
       at += kPeriodBytes) {
    co_await table->fill(geometry.slices_around({at, at + kSummedBytes}), sum_of_zeros());
  }
  co_await metadata.checksums.save();
  co_await metadata.checksums.drain();
  co_await metadata.ledger.commit_or_throw();
}

void mark_used(const std::vector<std::string>& paths) {
  SystemHost host;
  for (const auto step : {void_map, sum_some_zeros}) {
    const Assembly assembly =
        assemble(open_all(paths, FileDisk::Access::read_write), std::nullopt, false, host);
    Reactor().run(step(assembly, host));
  }
}

}  // namespace
}  // namespace gfraid::modelled

int main(int argc, char** argv) {
  if (argc < 2) {
    std::fputs("Usage: mark-used DEVICE...\n", stderr);
    return gfraid::kExitUsage;
  }
  try {
    gfraid::modelled::mark_used({argv + 1, argv + argc});
    return gfraid::kExitDone;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "mark-used: %s\n", gfraid::printable(error.what()).c_str());
    return gfraid::kExitFailed;
  }
}
