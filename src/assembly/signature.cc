#include "assembly/signature.h"

#include <blkid.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

#include <array>
#include <cerrno>
#include <memory>

#include "base/error.h"
#include "base/file_descriptor.h"

namespace gfraid {
namespace {

class Probe {
 public:
  // libblkid's reads are not aligned, so it gets a descriptor of its own, without O_DIRECT.
  Probe(int fd, std::string path, int mode)
      : path_(std::move(path)),
        fd_(::open(fmt::format("/proc/self/fd/{}", fd).c_str(), mode | O_CLOEXEC)) {
    if (!fd_ || !probe_ || blkid_probe_set_device(probe_.get(), fd_.get(), 0, 0) != 0) fail();
    blkid_probe_enable_superblocks(probe_.get(), 1);
    blkid_probe_set_superblocks_flags(probe_.get(),
                                      BLKID_SUBLKS_TYPE | BLKID_SUBLKS_LABEL | BLKID_SUBLKS_MAGIC);
    blkid_probe_enable_partitions(probe_.get(), 1);
    blkid_probe_set_partitions_flags(probe_.get(), BLKID_PARTS_MAGIC | BLKID_PARTS_FORCE_GPT);
    // An Atari partition table has no magic number, so libblkid finds one in random bytes.
    std::string atari = "atari";
    std::array<char*, 2> ignored = {atari.data(), nullptr};
    blkid_probe_filter_partitions_type(probe_.get(), BLKID_FLTR_NOTIN, ignored.data());
  }

  // Moves on to the next signature, if there is one.
  bool advance() {
    if (blkid_probe_get_size(probe_.get()) == 0) return false;
    const int result = blkid_do_probe(probe_.get());
    if (result < 0) fail();
    return result == 0;
  }

  std::optional<std::string> value(const char* name) const {
    const char* text = nullptr;
    if (blkid_probe_lookup_value(probe_.get(), name, &text, nullptr) != 0) return std::nullopt;
    return text;
  }

  void wipe() {
    if (blkid_do_wipe(probe_.get(), 0) != 0) fail();
  }

 private:
  [[noreturn]] void fail() const {
    throw Error("cannot check or clear the signatures on {}: {}", path_, describe_errno(errno));
  }

  std::string path_;
  FileDescriptor fd_;
  std::unique_ptr<blkid_struct_probe, void (*)(blkid_probe)> probe_{blkid_new_probe(),
                                                                    blkid_free_probe};
};

}  // namespace

std::optional<std::string> find_signature(int fd, const std::string& path,
                                          const std::string& ignored_type) {
  for (Probe probe(fd, path, O_RDONLY); probe.advance();) {
    if (const auto table = probe.value("PTTYPE")) {
      return fmt::format("a {} partition table", *table);
    }
    if (auto type = probe.value("TYPE"); type && type != ignored_type) {
      const auto label = probe.value("LABEL");
      return label ? fmt::format("{} \"{}\"", *type, *label) : type;
    }
  }
  return std::nullopt;
}

void wipe_signatures(int fd, const std::string& path) {
  for (Probe probe(fd, path, O_RDWR); probe.advance();) probe.wipe();
}

void forget_partitions(int claim_fd) { ::ioctl(claim_fd, BLKRRPART); }

}  // namespace gfraid
