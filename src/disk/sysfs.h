// What the kernel says about block devices, without opening any.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace gfraid {

struct Mount {
  std::string point;
  std::string type;
  uint64_t offset_bytes = 0;  // Of its partition, in the device that was asked.
};

class BlockDevice {
 public:
  explicit BlockDevice(dev_t number);
  // Returns nothing if the path does not lead to a block device.
  static std::optional<BlockDevice> at(const std::string& path);
  // Includes partitions.
  static std::vector<BlockDevice> all();

  dev_t number() const { return number_; }
  std::string node() const;  // "/dev/sda1"
  uint64_t size_bytes() const;
  // Of a partition or a loop device: where in its disk or file it begins.
  uint64_t offset_bytes() const;
  // A number from its request queue, such as "rotational". A partition shares its disk's.
  uint64_t queue_attribute(const char* name) const;
  // Whether its write-zeroes is SCSI's WRITE SAME without UNMAP, here or on a disk beneath it. That
  // writes every block, and frees none.
  bool zeroes_by_writing() const;
  // The disk that a partition is part of.
  std::optional<BlockDevice> parent() const;
  std::vector<BlockDevice> partitions() const;
  // The file or device behind a loop device.
  std::optional<std::string> backing_path() const;
  // The devices that are built on it: "md127", "dm-3".
  std::vector<std::string> holders() const;
  // Whether it, or its disk, is one of the paths of a multipath device.
  bool is_under_multipath() const;

  // These two cover its partitions too. The second gives the nodes.
  std::vector<Mount> mounts() const;
  std::vector<std::string> swap_areas() const;

  // Of its disk. Empty if unknown. The serial may take a request to the disk.
  std::string model() const;
  std::string serial() const;
  // Whether it takes writes only in sequence, as a host-managed SMR disk does.
  bool is_zoned() const;
  bool is_read_only() const;

 private:
  dev_t number_;
  std::filesystem::path folder_;
};

}  // namespace gfraid
