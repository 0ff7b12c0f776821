#include "cli/file_finder.h"

#include <fcntl.h>
#include <linux/btrfs.h>
#include <linux/btrfs_tree.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <filesystem>
#include <map>

#include "base/file_descriptor.h"
#include "cli/output.h"
#include "format/wire.h"

namespace gfraid::cli {
namespace {

constexpr uint32_t kExtentsAtOnce = 256;

// Turns the addresses that FIEMAP gives into offsets in the device. btrfs has addresses of its own,
// which it maps in chunks, each to one or two places.
class AddressMap {
 public:
  explicit AddressMap(const Mount& mount) : mount_(mount) {
    if (mount.type == "btrfs") {
      read_btrfs_chunks();
    } else if (mount.type == "xfs" || mount.type.starts_with("ext")) {
      chunks_[0] = {0};
    } else {
      throw Error("{} is {}, and only ext4, XFS and btrfs can tell their files", mount.point,
                  mount.type);
    }
  }

  // No extent is in two chunks.
  std::vector<Range> places_of(Range extent) const {
    auto chunk = chunks_.upper_bound(extent.begin);
    if (chunk-- == chunks_.begin()) return {};
    std::vector<Range> places;
    for (const uint64_t start : chunk->second) {
      const uint64_t begin = mount_.offset_bytes + start + extent.begin - chunk->first;
      places.push_back({begin, begin + extent.size()});
    }
    return places;
  }

 private:
  void read_btrfs_chunks() {
    const FileDescriptor root(::open(mount_.point.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    btrfs_ioctl_fs_info_args about{};
    if (::ioctl(root.get(), BTRFS_IOC_FS_INFO, &about) == 0 && about.num_devices > 1) {
      throw Error("{} is a btrfs of several devices; to find its files, run: btrfs scrub start {}",
                  mount_.point, shell_word(mount_.point));
    }
    for (uint64_t next = 0;;) {
      btrfs_ioctl_search_args search{.key = {.tree_id = BTRFS_CHUNK_TREE_OBJECTID,
                                             .min_objectid = BTRFS_FIRST_CHUNK_TREE_OBJECTID,
                                             .max_objectid = BTRFS_FIRST_CHUNK_TREE_OBJECTID,
                                             .min_offset = next,
                                             .max_offset = UINT64_MAX,
                                             .max_transid = UINT64_MAX,
                                             .min_type = BTRFS_CHUNK_ITEM_KEY,
                                             .max_type = BTRFS_CHUNK_ITEM_KEY,
                                             .nr_items = UINT32_MAX}};
      if (::ioctl(root.get(), BTRFS_IOC_TREE_SEARCH, &search) != 0) {
        throw Error("cannot read the layout of {}: {}; run this as root", mount_.point,
                    describe_errno(errno));
      }
      if (search.key.nr_items == 0) return;
      std::span<const std::byte> items = std::as_bytes(std::span(search.buf));
      for (uint32_t i = 0; i < search.key.nr_items; ++i) {
        const auto header = load<btrfs_ioctl_search_header>(items);
        add_btrfs_chunk(header.offset, items.subspan(sizeof header, header.len));
        items = items.subspan(sizeof header + header.len);
        next = header.offset + 1;
      }
    }
  }

  void add_btrfs_chunk(uint64_t address, std::span<const std::byte> item) {
    for (size_t at = offsetof(btrfs_chunk, stripe); at < item.size(); at += sizeof(btrfs_stripe)) {
      chunks_[address].push_back(load<uint64_t>(item, at + offsetof(btrfs_stripe, offset)));
    }
  }

  const Mount& mount_;
  std::map<uint64_t, std::vector<uint64_t>> chunks_;  // By address, where each copy begins.
};

// A compressed extent counts as long as it would be without that.
std::vector<Range> extents_of(const FileDescriptor& file) {
  std::vector<Range> extents;
  std::vector<std::byte> bytes(sizeof(fiemap) + kExtentsAtOnce * sizeof(fiemap_extent));
  auto* request = reinterpret_cast<fiemap*>(bytes.data());
  for (uint64_t next = 0;;) {
    request->fm_start = next;
    request->fm_length = FIEMAP_MAX_OFFSET;
    request->fm_extent_count = kExtentsAtOnce;
    if (::ioctl(file.get(), FS_IOC_FIEMAP, request) != 0) {
      if (errno == EOPNOTSUPP) return extents;
      throw Error("{}", describe_errno(errno));
    }
    for (const fiemap_extent& extent :
         std::span(&request->fm_extents[0], request->fm_mapped_extents)) {
      if ((extent.fe_flags & FIEMAP_EXTENT_UNKNOWN) == 0 && extent.fe_physical != 0) {
        extents.push_back({extent.fe_physical, extent.fe_physical + extent.fe_length});
      }
      next = extent.fe_logical + extent.fe_length;
    }
    if (request->fm_mapped_extents < kExtentsAtOnce) return extents;
  }
}

// Of a file or a folder. Nothing for any other kind, which has no extents.
std::optional<uint64_t> mount_id_of(const std::filesystem::path& path, bool& is_folder) {
  struct statx status{};
  if (::statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT,
              STATX_TYPE | STATX_MNT_ID, &status) != 0) {
    throw Error("{}", describe_errno(errno));
  }
  is_folder = S_ISDIR(status.stx_mode);
  return is_folder || S_ISREG(status.stx_mode) ? std::optional(status.stx_mnt_id) : std::nullopt;
}

}  // namespace

void find_files(const Mount& mount, const RangeSet& ranges,
                const std::function<void(const std::string&, Range)>& found) {
  const AddressMap addresses(mount);
  bool is_folder = false;
  const std::optional<uint64_t> own_id = mount_id_of(mount.point, is_folder);
  for (std::vector<std::filesystem::path> pending{mount.point}; !pending.empty();) {
    const std::filesystem::path path = std::move(pending.back());
    pending.pop_back();
    try {
      if (mount_id_of(path, is_folder) != own_id) continue;
      const FileDescriptor file(
          ::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
      if (!file) throw Error("{}", describe_errno(errno));
      for (const Range extent : extents_of(file)) {
        for (const Range place : addresses.places_of(extent)) {
          if (ranges.intersects(place)) found(path, place);
        }
      }
      if (!is_folder) continue;
      for (const auto& entry : std::filesystem::directory_iterator(path))
        pending.push_back(entry.path());
    } catch (const std::runtime_error& error) {
      warn("{} may be damaged, since it cannot be looked at: {}", path.string(), error.what());
    }
  }
}

}  // namespace gfraid::cli
