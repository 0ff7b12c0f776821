#include "frontend/ublk/device.h"

#include <fcntl.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <climits>
#include <deque>
#include <thread>

#include "base/keep.h"
#include "base/log.h"
#include "base/units.h"
#include "frontend/ublk/control.h"
#include "frontend/ublk/queue.h"

namespace gfraid::ublk {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kNeededFeatures =
    kFeatureIoctlOpcodes | kFeatureUserCopy | UBLK_F_USER_RECOVERY | UBLK_F_USER_RECOVERY_REISSUE;
constexpr std::string_view kCharacterPrefix = "ublkc";
constexpr std::string_view kBlockPrefix = "ublkb";
// In the keep from when the queues may have been reset until all have their fetches. Before Linux
// 6.15, to reset them again meanwhile can crash the kernel.
constexpr std::string_view kHalfRecovered = "device is half recovered";
constexpr std::string_view kDismissal = "dismissed";

constexpr uint32_t kMaxRequestBytes = 2 * kMiB;
constexpr uint32_t kMaxZeroBytes = 256 * kMiB;
// The kernel's own limit, so that it cuts a discard as seldom as it can. The granularity is only a
// chunk: the kernel mishandles one that is no power of two, and file systems trim nothing smaller.
constexpr uint32_t kMaxDiscardBytes = UINT32_MAX;
static_assert(kMaxRequestBytes / kBlockBytes < IOV_MAX, "one call copies a whole payload");

uint8_t shift_of(uint32_t bytes) { return static_cast<uint8_t>(std::countr_zero(bytes)); }

ublk_params parameters_of(const VolumeInfo& volume, uint32_t max_request_bytes) {
  uint32_t attributes = UBLK_ATTR_VOLATILE_CACHE | UBLK_ATTR_FUA;
  if (volume.read_only) attributes |= UBLK_ATTR_READ_ONLY;
  if (volume.rotational) attributes |= UBLK_ATTR_ROTATIONAL;
  // The driver takes only powers of two, and a wrong stripe width would be worse than none.
  const uint32_t optimal_bytes =
      std::has_single_bit(volume.stripe_bytes) ? volume.stripe_bytes : volume.chunk_bytes;
  return {.types = UBLK_PARAM_TYPE_BASIC | UBLK_PARAM_TYPE_DISCARD,
          .basic = {.attrs = attributes,
                    .logical_bs_shift = shift_of(volume.sector_bytes),
                    .physical_bs_shift = shift_of(kBlockBytes),
                    .io_opt_shift = shift_of(optimal_bytes),
                    .io_min_shift = shift_of(volume.chunk_bytes),
                    .max_sectors = max_request_bytes / kSectorBytes,
                    .dev_sectors = volume.size_bytes / kSectorBytes},
          .discard = {.discard_granularity = volume.chunk_bytes,
                      .max_discard_sectors = kMaxDiscardBytes / kSectorBytes,
                      .max_write_zeroes_sectors = kMaxZeroBytes / kSectorBytes,
                      .max_discard_segments = 1}};
}

class Device final : public KernelDevice {
 public:
  Device(Volume& volume, std::span<Reactor* const> reactors)
      : volume_(volume),
        reactors_(reactors.begin(), reactors.end()),
        discards_(volume, *reactors.front()) {}

  ~Device() override {
    if (!is_own_) {
      for (size_t i = 0; i < queues_->size(); ++i) reactor_of(i).run((*queues_)[i].abandon());
      std::ignore = queues_.release();
      return;
    }
    keep::drop(kKeptDevice);
    control_.stop(id_);
    lifeline_.send(kDismissal);
    for (size_t i = 0; i < queues_->size(); ++i) reactor_of(i).run((*queues_)[i].join());
    queues_.reset();
    file_ = {};
    control_.remove(id_);
  }

  void start(DeviceLink& link) {
    remove_leftovers(link);
    const ublksrv_ctrl_dev_info info = control_.add(
        {.nr_hw_queues = static_cast<uint16_t>(reactors_.size()),
         .queue_depth = kQueueDepth,
         .max_io_buf_bytes = std::min(kMaxRequestBytes, volume_.info().max_payload_bytes),
         .flags = kNeededFeatures | (control_.features() & kFeatureUpdateSize),
         .ublksrv_flags = link.identity()});
    id_ = info.dev_id;
    is_own_ = true;
    lifeline_ = start_keeper(
        {std::string(kKeeperName), std::to_string(id_), std::to_string(link.identity())},
        {link.lock().get()});
    control_.set_parameters(id_, parameters_of(volume_.info(), info.max_io_buf_bytes));
    start_queues(info.nr_hw_queues);
    const std::string name = fmt::format("{}{}", kBlockPrefix, id_);
    link.claim(name);
    control_.start(id_);
    // Before Linux 6.15 the kernel learns of a worker's death from a tag that is idle, and else
    // only when a request times out.
    tune_queue(name, "nr_requests", std::to_string(kQueueDepth - 1));
    keep::put(kKeptDevice, name, lifeline_.end().get());
  }

  void take_over(const DeviceLink& link) {
    id_ = static_cast<uint32_t>(std::stoul(link.inherited_name().substr(kBlockPrefix.size())));
    lifeline_ = Channel(keep::take(kKeptDevice));
    if (keep::find(kHalfRecovered)) {
      keep::drop(kHalfRecovered);
      throw DeviceGone("a worker died just as it took over /dev/{}", link.inherited_name());
    }
    start_queues(reset_queues(link));
    keep::drop(kHalfRecovered);
    control_.end_recovery(id_);
    is_own_ = true;
  }

  void hand_over() override { is_own_ = false; }

  bool resize(const VolumeInfo& volume) override {
    return control_.update_size(id_, volume.size_bytes / kSectorBytes);
  }

 private:
  Reactor& reactor_of(size_t queue) const { return *reactors_[queue % reactors_.size()]; }

  // Returns how many there are.
  uint16_t reset_queues(const DeviceLink& link) {
    using namespace std::chrono_literals;
    constexpr auto kPause = 2ms;
    for (auto waited = 0ms;; waited += kPause) {
      const std::optional<ublksrv_ctrl_dev_info> info = control_.find(id_);
      if (!info || info->ublksrv_flags != link.identity() || info->state == UBLK_S_DEV_DEAD) {
        throw DeviceGone("/dev/{} has been removed", link.inherited_name());
      }
      if (info->state == UBLK_S_DEV_QUIESCED) {
        keep::put(kHalfRecovered);
        if (control_.start_recovery(id_)) return info->nr_hw_queues;
        keep::drop(kHalfRecovered);
      }
      if (waited == 10s) {
        log::warning(
            "the last worker still holds /dev/{}, most likely because a disk hangs. Requests wait "
            "until that disk answers or is unplugged",
            link.inherited_name());
      }
      std::this_thread::sleep_for(kPause);
    }
  }

  void start_queues(uint16_t count) {
    const std::string path = fmt::format("/dev/{}{}", kCharacterPrefix, id_);
    file_ = FileDescriptor(open(path.c_str(), O_RDWR | O_CLOEXEC));
    if (!file_) throw Error("cannot open {}: {}", path, describe_errno(errno));
    for (uint16_t i = 0; i < count; ++i) {
      const Errno error =
          reactor_of(i).run(queues_->emplace_back(volume_, discards_, file_.get(), i).start());
      if (error != 0) throw Error("cannot start a queue of {}: {}", path, describe_errno(error));
    }
  }

  Volume& volume_;
  std::vector<Reactor*> reactors_;
  DiscardJoiner discards_;
  Control control_;
  uint32_t id_ = 0;
  bool is_own_ = false;  // This worker's to remove.
  Channel lifeline_;
  FileDescriptor file_;
  std::unique_ptr<std::deque<Queue>> queues_ = std::make_unique<std::deque<Queue>>();
};

}  // namespace

std::optional<std::string> obstacle() {
  try {
    if ((Control().features() & kNeededFeatures) == kNeededFeatures) return std::nullopt;
    return "the kernel's ublk driver is older than Linux 6.5";
  } catch (const Error& error) {
    return error.what();
  }
}

std::unique_ptr<KernelDevice> start_device(Volume& volume, std::span<Reactor* const> reactors,
                                           DeviceLink& link) {
  auto device = std::make_unique<Device>(volume, reactors);
  if (link.inherited_name().empty()) {
    device->start(link);
  } else {
    device->take_over(link);
  }
  return device;
}

// Each device is tagged with its DeviceLink's identity. The caller holds that link, so any device
// with the same identity was left behind by a killed daemon.
void remove_leftovers(const DeviceLink& link) {
  Control control;
  std::error_code ignored;
  for (const fs::path& path : fs::directory_iterator("/sys/class/ublk-char", ignored)) {
    const std::string name = path.filename();
    if (!name.starts_with(kCharacterPrefix)) continue;
    const auto id = static_cast<uint32_t>(std::stoul(name.substr(kCharacterPrefix.size())));
    const std::optional<ublksrv_ctrl_dev_info> info = control.find(id);
    if (!info || info->ublksrv_flags != link.identity()) continue;
    log::info("removing /dev/{}, which an earlier daemon left behind", name);
    control.remove(id);
  }
}

// It holds the link's lock meanwhile, so that no new device gets that number and that identity.
void keep_device(const Channel& lifeline, uint32_t id, uint64_t identity) {
  Control control;
  Items items;
  while (items.empty() && lifeline.await(items)) continue;
  const std::optional<ublksrv_ctrl_dev_info> info = control.find(id);
  if (!items.contains(kDismissal) && info && info->ublksrv_flags == identity) control.stop(id);
}

}  // namespace gfraid::ublk
