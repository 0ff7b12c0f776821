#include "frontend/ublk/control.h"

#include <fcntl.h>

#include <cerrno>

#include "base/log.h"

namespace gfraid::ublk {
namespace {

constexpr uint32_t kAnyDevice = UINT32_MAX;
constexpr uint64_t kCommandTag = 1;
constexpr uint16_t kNoQueue = UINT16_MAX;

ublksrv_ctrl_cmd about(uint32_t id) { return {.dev_id = id, .queue_id = kNoQueue}; }

template <class T>
ublksrv_ctrl_cmd about(uint32_t id, T& buffer) {
  ublksrv_ctrl_cmd command = about(id);
  command.len = sizeof(buffer);
  command.addr = reinterpret_cast<uintptr_t>(&buffer);
  return command;
}

void require(Errno error, const char* action) {
  if (error != 0) throw Error("cannot {} a ublk device: {}", action, describe_errno(error));
}

}  // namespace

Control::Control() : file_(open("/dev/ublk-control", O_RDWR | O_CLOEXEC)) {
  if (!file_ && errno == ENOENT) throw Error("the kernel's ublk_drv module cannot be loaded");
  if (!file_) throw Error("cannot open /dev/ublk-control: {}", describe_errno(errno));
  require(-io_uring_queue_init(2, &ring_, IORING_SETUP_SQE128), "set up io_uring for");
}

Control::~Control() { io_uring_queue_exit(&ring_); }

uint64_t Control::features() {
  uint64_t features = 0;
  return send(kGetFeatures, about(kAnyDevice, features)) == 0 ? features : 0;
}

std::optional<ublksrv_ctrl_dev_info> Control::find(uint32_t id) {
  ublksrv_ctrl_dev_info info{};
  if (send(kGetDeviceInfo, about(id, info)) != 0) return std::nullopt;
  return info;
}

ublksrv_ctrl_dev_info Control::add(ublksrv_ctrl_dev_info wanted) {
  wanted.dev_id = kAnyDevice;
  require(send(kAddDevice, about(kAnyDevice, wanted)), "add");
  return wanted;
}

void Control::set_parameters(uint32_t id, ublk_params parameters) {
  parameters.len = sizeof(parameters);
  require(send(kSetParameters, about(id, parameters)), "configure");
}

void Control::start(uint32_t id) {
  ublksrv_ctrl_cmd command = about(id);
  command.data[0] = getpid();
  require(send(kStartDevice, command), "start");
}

bool Control::start_recovery(uint32_t id) {
  const Errno error = send(kStartRecovery, about(id));
  if (error != EBUSY) require(error, "take over");
  return error == 0;
}

void Control::end_recovery(uint32_t id) {
  ublksrv_ctrl_cmd command = about(id);
  command.data[0] = getpid();
  require(send(kEndRecovery, command), "resume");
}

bool Control::update_size(uint32_t id, uint64_t sectors) {
  ublksrv_ctrl_cmd command = about(id);
  command.data[0] = sectors;
  return (features() & kFeatureUpdateSize) != 0 && send(kUpdateSize, command) == 0;
}

void Control::stop(uint32_t id) {
  const Errno error = send(kStopDevice, about(id));
  if (error != 0) log::error("cannot stop /dev/ublkb{}: {}", id, describe_errno(error));
}

void Control::remove(uint32_t id) {
  // The kernel deletes the device at once, and then waits until its number is free, which a file
  // system that is still mounted can put off for ever.
  __kernel_timespec limit{.tv_sec = 1};
  const Errno error = send(kDeleteDevice, about(id), &limit);
  if (error != 0) log::debug("ublk device {} is not free yet: {}", id, describe_errno(error));
}

Errno Control::send(uint32_t opcode, ublksrv_ctrl_cmd command, __kernel_timespec* limit) {
  io_uring_sqe* sqe = io_uring_get_sqe(&ring_);
  *sqe = {.flags = IOSQE_ASYNC, .user_data = kCommandTag};
  prepare_command(sqe, file_.get(), opcode, command);
  if (const int result = io_uring_submit(&ring_); result < 0) return -result;

  while (true) {
    io_uring_cqe* cqe = nullptr;
    const int waited = io_uring_wait_cqe_timeout(&ring_, &cqe, limit);
    // A linked timeout would not do: on Linux 6.12 it does not interrupt the command.
    if (waited == -ETIME) cancel();
    if (waited == -ETIME || waited == -EINTR) continue;
    if (waited != 0) return -waited;
    const bool is_command = cqe->user_data == kCommandTag;
    const int result = cqe->res;
    io_uring_cqe_seen(&ring_, cqe);
    if (is_command) return result < 0 ? -result : 0;
  }
}

void Control::cancel() {
  io_uring_sqe* sqe = io_uring_get_sqe(&ring_);
  *sqe = {};
  io_uring_prep_cancel64(sqe, kCommandTag, 0);
  io_uring_submit(&ring_);
}

}  // namespace gfraid::ublk
