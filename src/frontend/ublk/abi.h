// The parts of ublk's interface that are newer than Linux 6.1, the oldest header that gfraid builds
// against: ioctl-encoded opcodes, and payloads copied by pread and pwrite (Linux 6.5).
#pragma once

#include <liburing.h>
#include <linux/ioctl.h>
#include <linux/ublk_cmd.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace gfraid::ublk {

inline constexpr uint32_t kGetDeviceInfo = _IOR('u', UBLK_CMD_GET_DEV_INFO, ublksrv_ctrl_cmd);
inline constexpr uint32_t kAddDevice = _IOWR('u', UBLK_CMD_ADD_DEV, ublksrv_ctrl_cmd);
inline constexpr uint32_t kDeleteDevice = _IOWR('u', UBLK_CMD_DEL_DEV, ublksrv_ctrl_cmd);
inline constexpr uint32_t kStartDevice = _IOWR('u', UBLK_CMD_START_DEV, ublksrv_ctrl_cmd);
inline constexpr uint32_t kStopDevice = _IOWR('u', UBLK_CMD_STOP_DEV, ublksrv_ctrl_cmd);
inline constexpr uint32_t kSetParameters = _IOWR('u', UBLK_CMD_SET_PARAMS, ublksrv_ctrl_cmd);
inline constexpr uint32_t kStartRecovery =
    _IOWR('u', UBLK_CMD_START_USER_RECOVERY, ublksrv_ctrl_cmd);
inline constexpr uint32_t kEndRecovery = _IOWR('u', UBLK_CMD_END_USER_RECOVERY, ublksrv_ctrl_cmd);
inline constexpr uint32_t kGetFeatures = _IOR('u', 0x13, ublksrv_ctrl_cmd);
inline constexpr uint32_t kUpdateSize = _IOWR('u', 0x15, ublksrv_ctrl_cmd);
inline constexpr uint32_t kFetch = _IOWR('u', UBLK_IO_FETCH_REQ, ublksrv_io_cmd);
inline constexpr uint32_t kCommitAndFetch =
    _IOWR('u', UBLK_IO_COMMIT_AND_FETCH_REQ, ublksrv_io_cmd);

inline constexpr uint64_t kFeatureIoctlOpcodes = 1 << 6;
inline constexpr uint64_t kFeatureUserCopy = 1 << 7;
inline constexpr uint64_t kFeatureUpdateSize = 1 << 10;  // Linux 6.16.

// Where in the character device a request's payload lies.
constexpr uint64_t payload_position(uint16_t queue, uint16_t tag) {
  return UBLKSRV_IO_BUF_OFFSET + (uint64_t{queue} << 41) + (uint64_t{tag} << 25);
}

// `sqe` is zeroed, and is a double-sized one if the command is longer than 16 bytes.
template <class Command>
void prepare_command(io_uring_sqe* sqe, int fd, uint32_t opcode, const Command& command) {
  sqe->opcode = IORING_OP_URING_CMD;
  sqe->fd = fd;
  sqe->cmd_op = opcode;
  std::memcpy(reinterpret_cast<std::byte*>(sqe) + offsetof(io_uring_sqe, cmd), &command,
              sizeof(command));
}

}  // namespace gfraid::ublk
