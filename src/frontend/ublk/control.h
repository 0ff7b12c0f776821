#pragma once

#include <cstdint>
#include <optional>

#include "base/error.h"
#include "base/file_descriptor.h"
#include "frontend/ublk/abi.h"

namespace gfraid::ublk {

// /dev/ublk-control. Every call blocks, and those that set a device up throw Error.
class Control {
 public:
  Control();
  Control(const Control&) = delete;
  ~Control();

  // 0 on a kernel too old to say.
  uint64_t features();
  std::optional<ublksrv_ctrl_dev_info> find(uint32_t id);

  // The kernel picks the id, and may grant fewer queues than are wanted.
  ublksrv_ctrl_dev_info add(ublksrv_ctrl_dev_info wanted);
  void set_parameters(uint32_t id, ublk_params parameters);
  // Waits until every tag of every queue has a fetch command pending.
  void start(uint32_t id);
  // Resets the queues of a device whose server has died. False until the kernel has let go of that.
  bool start_recovery(uint32_t id);
  // As start(). The requests that were not answered then come again.
  void end_recovery(uint32_t id);
  // Returns false if the kernel cannot resize a device.
  bool update_size(uint32_t id, uint64_t sectors);

  // Removes the block device, whose queues must run until this returns, and ends the fetches.
  void stop(uint32_t id);
  // Removes the character device too.
  void remove(uint32_t id);

 private:
  Errno send(uint32_t opcode, ublksrv_ctrl_cmd command, __kernel_timespec* limit = nullptr);
  void cancel();

  FileDescriptor file_;
  io_uring ring_{};
};

}  // namespace gfraid::ublk
