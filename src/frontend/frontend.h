// The ways in which clients reach a volume. Everything here is called from a thread that is not a
// reactor, may block, and throws Error. The volume and the reactors must outlive the frontend.
//
// Their sockets and devices are in the keep (base/keep.h), from which the next worker takes them.
#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"

namespace gfraid {

class Reactor;
class Volume;

namespace nbd {
class Encryption;
}

class Frontend {
 public:
  // Stops the frontend if it still runs.
  virtual ~Frontend() = default;

  // Takes no more requests, and blocks until those in flight have ended. It does not flush the
  // volume. A second call does nothing.
  virtual void stop() = 0;
  // The same, but leaves further requests and connections waiting for the next worker. The
  // process must then exit with its reactors still running. If a ring is closed just as ublk gives
  // it a request, a kernel before 6.15 can wait for that request for ever.
  virtual void hand_over() = 0;

  // Whether the block device is mounted or claimed by md, LVM, swap or the like. An NBD server is
  // never in use in this sense: the protocol lets it send its clients away. Any thread that is not
  // a reactor may ask.
  virtual bool in_use() const = 0;

  // Gives a block device the size of a volume that has grown. Returns false if the kernel cannot.
  // An NBD client learns the size only as it connects. Any thread that is not a reactor may call
  // it.
  virtual bool follow_size() { return true; }

  // Who is at the other end of each NBD connection: a program, or an address. Any thread that is
  // not a reactor may ask.
  virtual std::vector<std::string> clients() { return {}; }
};

struct NbdOptions {
  std::string export_name;  // The empty name works too.
  // Its folder must exist. A socket that nobody listens on any more is replaced.
  std::filesystem::path socket_path;
  std::optional<std::string> tcp_address;             // "127.0.0.1:10809" or "[::1]:10809".
  std::shared_ptr<const nbd::Encryption> encryption;  // If given, clients over TCP must use it.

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

// The device that an earlier worker had is dead, and has been cleared away.
class DeviceGone : public Error {
  using Error::Error;
};

// The driver of the device that an earlier worker has left, if it has left one.
std::optional<BlockDriver> driver_of_kept_device();

// Takes over that device, whatever its driver, or throws DeviceGone. If there is none:
// makes the volume a block device, and returns once link_directory/array_name leads to it. It
// needs no serve_nbd(), whichever the driver. Stop it before the volume.
std::unique_ptr<Frontend> serve_block_device(Volume& volume, std::span<Reactor* const> reactors,
                                             const BlockDeviceOptions& options);

// Fails the requests of a device whose daemon and keeper were killed together, and removes it.
void remove_dead_device(const BlockDeviceOptions& options);

// A block device has a process of its own, which is this program under another name. So call this
// first in main(). It does not return in such a process.
void run_keeper_if_asked(std::span<char* const> arguments);

// Whether there is a driver for serve_block_device(). Loads its module if need be.
bool can_serve_block_device(BlockDriver driver);

// Keeps this process from ever waiting for writeback to a block device that it serves itself. Call
// it before starting any thread. What the process lacks the privilege for is logged and skipped.
void guard_against_reclaim_deadlock();

}  // namespace gfraid
