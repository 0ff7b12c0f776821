// The client of power_cut_test.sh.
//
//   witness record HISTORY SOCKET STRIPE_BYTES SEED          in the guest, until the power goes
//   witness judge HISTORY BEFORE AFTER EXCUSED_STRIPE_BYTES  on the host; see history.h

#include <fcntl.h>

#include <cerrno>
#include <cstring>
#include <span>

#include "base/file_descriptor.h"
#include "base/files.h"
#include "interop/history.h"
#include "support/files.h"

namespace gfraid::test {
namespace {

// O_DIRECT takes each note to the host at once. Its shared folder asks for no alignment.
void record_to_file(const std::string& path, const Traffic& traffic) {
  const FileDescriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_DIRECT, 0600));
  if (!file) throw Error("{}: {}", path, describe_errno(errno));
  record(traffic, [&](const Note& note) {
    const Errno error = write_all(file.get(), std::as_bytes(std::span(&note, 1)));
    if (error != 0) throw Error("{}: {}", path, describe_errno(error));
  });
}

History load_history(const std::string& path) {
  const std::string bytes = contents_of(path);
  History history(bytes.size() / sizeof(Note));
  std::memcpy(history.data(), bytes.data(), history.size() * sizeof(Note));
  return history;
}

void run(const std::vector<std::string>& words) {
  if (words.size() != 5) throw Error("wrong usage; see witness.cc");
  if (words[0] == "record") {
    record_to_file(words[1], {words[2], std::stoull(words[3]), std::stoull(words[4])});
    return;
  }
  const Verdict verdict = judge(contents_of(words[2]), load_history(words[1]),
                                contents_of(words[3]), std::stoull(words[4]));
  if (verdict.durable_writes == 0) throw Error("no write was flushed before the cut");
  if (!verdict.wrong_offsets.empty()) {
    throw Error("{} sectors are wrong, the first at byte {}", verdict.wrong_offsets.size(),
                verdict.wrong_offsets.front());
  }
  fmt::print("{} flushed writes kept, {} sectors excused\n", verdict.durable_writes,
             verdict.excused_sectors);
}

}  // namespace
}  // namespace gfraid::test

int main(int argc, char** argv) {
  try {
    gfraid::test::run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "witness: %s\n", error.what());
    return 1;
  }
}
