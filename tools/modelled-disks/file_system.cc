#include "file_system.h"

#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <linux/fuse.h>
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string_view>

#include "base/error.h"

namespace gfraid::modelled {
namespace {

constexpr fuse_ino_t kControlInode = 2;
constexpr fuse_ino_t kFirstDiskInode = 3;
constexpr double kAttributeLifeSeconds = 1e6;
constexpr unsigned kMaxRequestsInFlight = 60000;  // So that only the models make requests queue.
// FOPEN_PARALLEL_DIRECT_WRITES of Linux 6.2, which older headers lack.
constexpr uint32_t kParallelDirectWrites = 1 << 6;

Rig& rig_of(fuse_req_t handle) { return *static_cast<Rig*>(fuse_req_userdata(handle)); }
size_t disk_of(fuse_ino_t inode) { return inode - kFirstDiskInode; }

void submit(fuse_req_t handle, fuse_ino_t inode, Operation operation, off_t offset, size_t size) {
  const Extent bytes{offset, offset + static_cast<int64_t>(size)};
  rig_of(handle).submit(disk_of(inode), operation, bytes, handle);
}

struct stat attributes(const Rig& rig, fuse_ino_t inode) {
  struct stat status{};
  status.st_ino = inode;
  status.st_nlink = 1;
  status.st_uid = getuid();
  status.st_mode = inode == FUSE_ROOT_ID ? S_IFDIR | 0700 : S_IFREG | 0600;
  status.st_size = inode >= kFirstDiskInode ? rig.size_bytes(disk_of(inode)) : 0;
  return status;
}

void on_init(void*, fuse_conn_info* connection) {
  connection->max_background = kMaxRequestsInFlight;
  connection->congestion_threshold = kMaxRequestsInFlight;
}

void on_lookup(fuse_req_t handle, fuse_ino_t, const char* name) {
  const Rig& rig = rig_of(handle);
  fuse_ino_t inode = std::string_view(name) == "control" ? kControlInode : 0;
  for (size_t disk = 0; disk < rig.disk_count(); ++disk) {
    if (name == std::to_string(disk)) inode = kFirstDiskInode + disk;
  }
  if (inode == 0) {
    fuse_reply_err(handle, ENOENT);
    return;
  }
  const fuse_entry_param entry{.ino = inode,
                               .attr = attributes(rig, inode),
                               .attr_timeout = kAttributeLifeSeconds,
                               .entry_timeout = kAttributeLifeSeconds};
  fuse_reply_entry(handle, &entry);
}

void on_getattr(fuse_req_t handle, fuse_ino_t inode, fuse_file_info*) {
  const struct stat status = attributes(rig_of(handle), inode);
  fuse_reply_attr(handle, &status, kAttributeLifeSeconds);
}

// Replies in the kernel's own form, since libfuse 3.14 cannot ask for parallel writes.
void on_open(fuse_req_t handle, fuse_ino_t, fuse_file_info*) {
  const fuse_open_out reply{.open_flags = FOPEN_DIRECT_IO | kParallelDirectWrites};
  fuse_reply_buf(handle, reinterpret_cast<const char*>(&reply), sizeof reply);
}

void on_read(fuse_req_t handle, fuse_ino_t inode, size_t size, off_t offset, fuse_file_info*) {
  if (inode != kControlInode) return submit(handle, inode, Operation::read, offset, size);
  const std::string text = offset == 0 ? rig_of(handle).statistics() : "";
  fuse_reply_buf(handle, text.data(), std::min(size, text.size()));
}

void on_command(fuse_req_t handle, const std::string& command) {
  try {
    rig_of(handle).obey(command) ? fuse_reply_write(handle, command.size())
                                 : fuse_reply_err(handle, EINVAL);
  } catch (const Error& error) {
    std::fprintf(stderr, "modelled-disks: %s\n", error.what());
    fuse_reply_err(handle, EIO);
  }
}

void on_write(fuse_req_t handle, fuse_ino_t inode, const char* bytes, size_t size, off_t offset,
              fuse_file_info* file) {
  Rig& rig = rig_of(handle);
  const auto length = static_cast<ssize_t>(size);
  if (inode == kControlInode) {
    on_command(handle, {bytes, size});
  } else if (offset + length > rig.size_bytes(disk_of(inode))) {
    fuse_reply_err(handle, ENOSPC);
  } else if (pwrite(rig.contents(disk_of(inode)), bytes, size, offset) != length) {
    fuse_reply_err(handle, EIO);
  } else {
    const bool has_fua = (file->flags & O_DSYNC) != 0;
    submit(handle, inode, has_fua ? Operation::fua_write : Operation::write, offset, size);
  }
}

void on_fsync(fuse_req_t handle, fuse_ino_t inode, int, fuse_file_info*) {
  if (inode != kControlInode) return submit(handle, inode, Operation::flush, 0, 0);
  fuse_reply_err(handle, 0);
}

void on_fallocate(fuse_req_t handle, fuse_ino_t inode, int mode, off_t offset, off_t size,
                  fuse_file_info*) {
  if (rig_of(handle).lacks_discard()) {
    fuse_reply_err(handle, EOPNOTSUPP);
    return;
  }
  const int fd = inode == kControlInode ? -1 : rig_of(handle).contents(disk_of(inode));
  fuse_reply_err(handle, fallocate(fd, mode, offset, size) == 0 ? 0 : errno);
}

constexpr fuse_lowlevel_ops kOperations = {.init = on_init,
                                           .lookup = on_lookup,
                                           .getattr = on_getattr,
                                           .open = on_open,
                                           .read = on_read,
                                           .write = on_write,
                                           .fsync = on_fsync,
                                           .fallocate = on_fallocate};

class Server {
 public:
  Server(Rig& rig, fuse_session* session) : rig_(rig), session_(session) {}
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server() { std::free(incoming_.mem); }

  void run() {
    Timekeeper& time = rig_.time();
    while (fuse_session_exited(session_) == 0) {
      const bool has_request = wait_for_request(time.sleep_before(rig_.next_event()));
      const bool has_answered = send_answers();
      if (has_request) {
        if (fuse_session_receive_buf(session_, &incoming_) > 0) {
          fuse_session_process_buf(session_, &incoming_);
        }
      } else if (!has_answered && time.may_skip() && !wait_for_request({})) {
        while (time.skip_towards(rig_.next_event()) && !send_answers()) {
        }
      }
    }
  }

 private:
  bool wait_for_request(const timespec& timeout) const {
    pollfd device{fuse_session_fd(session_), POLLIN, 0};
    return ppoll(&device, 1, &timeout, nullptr) > 0;
  }

  // True if any was due.
  bool send_answers() {
    bool has_sent = false;
    while (const std::optional<Request> request = rig_.take_answered()) {
      send_answer(*request);
      has_sent = true;
    }
    return has_sent;
  }

  void send_answer(const Request& request) {
    const auto handle = static_cast<fuse_req_t>(request.tag);
    const size_t size = request.bytes.size();
    if (request.operation != Operation::read) {
      size > 0 ? fuse_reply_write(handle, size) : fuse_reply_err(handle, 0);
      return;
    }
    outgoing_.resize(std::max(outgoing_.size(), size));
    const ssize_t got =
        pread(rig_.contents(request.disk), outgoing_.data(), size, request.bytes.begin);
    got < 0 ? fuse_reply_err(handle, errno) : fuse_reply_buf(handle, outgoing_.data(), got);
  }

  Rig& rig_;
  fuse_session* session_;
  fuse_buf incoming_{};
  std::vector<char> outgoing_;
};

}  // namespace

void serve_file_system(Rig& rig, const std::string& folder) {
  std::string name = "modelled-disks";
  char* words[] = {name.data(), nullptr};
  fuse_args arguments = FUSE_ARGS_INIT(1, words);
  const std::unique_ptr<fuse_session, decltype(&fuse_session_destroy)> session(
      fuse_session_new(&arguments, &kOperations, sizeof kOperations, &rig), fuse_session_destroy);
  fuse_opt_free_args(&arguments);
  if (!session || fuse_set_signal_handlers(session.get()) != 0 ||
      fuse_session_mount(session.get(), folder.c_str()) != 0) {
    throw Error("cannot mount {}: it takes a folder, and access to /dev/fuse", folder);
  }
  prctl(PR_SET_TIMERSLACK, 1);  // Else every answer is up to 50 microseconds late.
  Server(rig, session.get()).run();
  fuse_remove_signal_handlers(session.get());
  fuse_session_unmount(session.get());
}

}  // namespace gfraid::modelled
