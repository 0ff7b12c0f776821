// The seam between the engine and storage. Behind it is a FileDisk, or the simulator's disk.
#pragma once

#include <sys/uio.h>

#include <cstdint>
#include <span>
#include <string>

namespace gfraid {

struct DiskInfo {
  std::string path;  // For messages only.
  uint64_t size_bytes = 0;
  uint32_t sector_bytes = 0;
  bool rotational = false;
  bool grows = false;           // A write past its end extends it, as it does a file.
  bool zeroes_cheaply = false;  // Whether to expect `zero` to work.
  bool discards = false;        // Whether to expect `discard` to work.
  std::string model;            // This and `serial` are empty if they are not known.
  std::string serial;
};

// Offsets, lengths and addresses are multiples of 4 KiB.
struct DiskCommand {
  enum class Operation {
    read,
    write,
    durable_write,
    flush,    // Makes durable every write and zeroing that has completed.
    zero,     // Deallocates, so that the range reads as zeros; or fails with EOPNOTSUPP.
    discard,  // Deallocates, so that the range may read as anything; or fails with EOPNOTSUPP.
  };

  Operation operation = Operation::read;
  uint64_t offset = 0;
  uint64_t length = 0;
  std::span<const iovec> parts;  // For reads and writes.
};

class DiskRequest : public DiskCommand {
 public:
  // `result` is a negated errno value, or else the bytes transferred, which may be too few.
  virtual void completed(int result) = 0;

 protected:
  ~DiskRequest() = default;
};

// What has become of a disk since it was opened. `gone` means deleted or unplugged.
enum class Presence { whole, gone, shrunk };

// Any executor may call it.
class Disk {
 public:
  virtual ~Disk() = default;

  virtual const DiskInfo& info() const = 0;

  // The request completes later on the caller's executor, or never.
  virtual void submit(DiskRequest& request) = 0;

  // Does not block.
  virtual Presence presence() const = 0;

  // Its size now, which may be more than when it was opened. Does not block.
  virtual uint64_t measure() const { return info().size_bytes; }
};

}  // namespace gfraid
