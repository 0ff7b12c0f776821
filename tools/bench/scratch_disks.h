#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "disk/disk.h"
#include "temporary_folder.h"

namespace gfraid::bench {

enum class MemberKind { tmpfs, given, free };

// The disks of a benchmark's array. It destroys nothing: it takes a given disk only if every byte
// that it will use is zero, and leaves those bytes zero again.
class ScratchDisks {
 public:
  // `paths` is for MemberKind::given. Throws Error.
  ScratchDisks(MemberKind kind, const std::vector<std::string>& paths, int count,
               uint64_t size_bytes);
  ScratchDisks(const ScratchDisks&) = delete;
  ~ScratchDisks();

  const std::vector<std::shared_ptr<Disk>>& all() const { return disks_; }

 private:
  std::vector<std::string> make_files(int count, uint64_t size_bytes);
  void take(const std::vector<std::string>& paths, uint64_t size_bytes);

  const MemberKind kind_;
  std::optional<TemporaryFolder> folder_;
  std::vector<std::shared_ptr<Disk>> disks_;
};

}  // namespace gfraid::bench
