#include "frontend/ublk/device.h"

#include <fcntl.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <climits>
#include <deque>

#include "base/log.h"
#include "base/units.h"
#include "frontend/ublk/control.h"
#include "frontend/ublk/queue.h"

namespace gfraid::ublk {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kNeededFeatures = kFeatureIoctlOpcodes | kFeatureUserCopy;
constexpr std::string_view kCharacterPrefix = "ublkc";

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

// Each device is tagged with its DeviceLink's identity. The caller holds that link, so any device
// with the same identity was left behind by a killed daemon.
void remove_leftovers(Control& control, uint64_t identity) {
  std::error_code ignored;
  for (const fs::path& path : fs::directory_iterator("/sys/class/ublk-char", ignored)) {
    const std::string name = path.filename();
    if (!name.starts_with(kCharacterPrefix)) continue;
    const auto id = static_cast<uint32_t>(std::stoul(name.substr(kCharacterPrefix.size())));
    const std::optional<ublksrv_ctrl_dev_info> info = control.find(id);
    if (!info || info->ublksrv_flags != identity) continue;
    log::info("removing /dev/{}, which an earlier daemon left behind", name);
    control.remove(id);
  }
}

class Device final : public KernelDevice {
 public:
  Device(Volume& volume, std::span<Reactor* const> reactors)
      : reactors_(reactors.begin(), reactors.end()), discards_(volume, *reactors.front()) {}

  ~Device() override {
    if (!id_) return;
    control_.stop(*id_);
    for (size_t i = 0; i < queues_.size(); ++i) reactors_[i]->run(queues_[i].join());
    queues_.clear();
    file_ = {};
    control_.remove(*id_);
  }

  void start(Volume& volume, DeviceLink& link) {
    remove_leftovers(control_, link.identity());
    const ublksrv_ctrl_dev_info info = control_.add(
        {.nr_hw_queues = static_cast<uint16_t>(reactors_.size()),
         .queue_depth = kQueueDepth,
         .max_io_buf_bytes = std::min(kMaxRequestBytes, volume.info().max_payload_bytes),
         .flags = kNeededFeatures,
         .ublksrv_flags = link.identity()});
    id_ = info.dev_id;
    control_.set_parameters(*id_, parameters_of(volume.info(), info.max_io_buf_bytes));
    start_queues(volume, info.nr_hw_queues);
    link.claim(fmt::format("ublkb{}", *id_));
    control_.start(*id_);
  }

 private:
  void start_queues(Volume& volume, uint16_t count) {
    const std::string path = fmt::format("/dev/{}{}", kCharacterPrefix, *id_);
    file_ = FileDescriptor(open(path.c_str(), O_RDWR | O_CLOEXEC));
    if (!file_) throw Error("cannot open {}: {}", path, describe_errno(errno));
    for (uint16_t i = 0; i < count; ++i) {
      const Errno error =
          reactors_[i]->run(queues_.emplace_back(volume, discards_, file_.get(), i).start());
      if (error != 0) throw Error("cannot start a queue of {}: {}", path, describe_errno(error));
    }
  }

  std::vector<Reactor*> reactors_;
  DiscardJoiner discards_;
  Control control_;
  std::optional<uint32_t> id_;
  FileDescriptor file_;
  std::deque<Queue> queues_;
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
  device->start(volume, link);
  return device;
}

}  // namespace gfraid::ublk
