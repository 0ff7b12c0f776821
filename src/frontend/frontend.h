// The ways in which clients reach a volume. Everything here is called from a thread that is not a
// reactor, may block, and throws Error. The volume and the reactors must outlive the frontend.
#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>

namespace gfraid {

class Reactor;
class Volume;

class Frontend {
 public:
  // Stops the frontend if it still runs.
  virtual ~Frontend() = default;

  // Takes no more requests, and blocks until those in flight have ended. It does not flush the
  // volume. A second call does nothing.
  virtual void stop() = 0;

  // Whether the block device is mounted or claimed by md, LVM, swap or the like. An NBD server is
  // never in use in this sense: the protocol lets it send its clients away. Any thread that is not
  // a reactor may ask.
  virtual bool in_use() const = 0;
};

struct NbdOptions {
  std::string export_name;  // The empty name works too.
  // Its folder must exist. A socket that nobody listens on any more is replaced.
  std::filesystem::path socket_path;
  std::optional<std::string> tcp_address;  // "127.0.0.1:10809" or "[::1]:10809".
  // How long a stop waits for clients to take their replies and leave.
  std::chrono::milliseconds grace_at_stop = std::chrono::seconds(1);
};

std::unique_ptr<Frontend> serve_nbd(Volume& volume, std::span<Reactor* const> reactors,
                                    const NbdOptions& options);

enum class BlockDriver { automatic, ublk, nbd };

struct BlockDeviceOptions {
  std::string array_name;
  std::filesystem::path link_directory = "/dev/gfraid";
  BlockDriver driver = BlockDriver::automatic;  // ublk where the kernel has it, else nbd.
};

// Makes the volume a block device, and returns once link_directory/array_name leads to it. It
// needs no serve_nbd(), whichever the driver. Stop it before the volume.
std::unique_ptr<Frontend> serve_block_device(Volume& volume, std::span<Reactor* const> reactors,
                                             const BlockDeviceOptions& options);

// Whether there is a driver for serve_block_device(). Loads its module if need be.
bool can_serve_block_device(BlockDriver driver);

// Keeps this process from ever waiting for writeback to a block device that it serves itself. Call
// it before starting any thread. What the process lacks the privilege for is logged and skipped.
void guard_against_reclaim_deadlock();

}  // namespace gfraid
