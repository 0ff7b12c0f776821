// A SATA flash disk: channels that work side by side, behind one link.
#pragma once

#include <array>

#include "disk_model.h"

namespace gfraid::modelled {

class Ssd : public DiskModel {
 public:
  using DiskModel::DiskModel;

  void submit(const Request& request) override;

 private:
  static constexpr int kChannels = 8;
  static constexpr Seconds kAccessTime = 100e-6;
  static constexpr Seconds kFlushTime = 1e-3;
  static constexpr double kLinkBytesPerSecond = 500e6;

  std::array<Seconds, kChannels> channel_free_{};
  Seconds flush_ends_ = 0;
  bool is_dirty_ = false;
};

}  // namespace gfraid::modelled
