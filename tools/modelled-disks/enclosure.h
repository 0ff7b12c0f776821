// Modelled disks that share one time, and the count of what each was asked to do.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "disk_model.h"

namespace gfraid::modelled {

enum class Profile { hdd, ssd };

struct Traffic {
  int64_t reads = 0;
  int64_t writes = 0;
  int64_t flushes = 0;
  int64_t read_bytes = 0;
  int64_t written_bytes = 0;
};

struct Answer {
  Seconds due;
  Request request;
};

class Enclosure {
 public:
  Enclosure() = default;
  Enclosure(const Enclosure&) = delete;
  Enclosure& operator=(const Enclosure&) = delete;

  // Disks are numbered from 0.
  void add(Profile profile, int64_t size_bytes);
  size_t size() const { return slots_.size(); }
  DiskModel& disk(size_t index) { return *slots_[index].model; }
  const Traffic& traffic(size_t index) const { return slots_[index].traffic; }

  // The times that these two are given must never go back.
  void submit(const Request& request);
  std::optional<Answer> take_answer(Seconds now);

  // No answer is due before this.
  Seconds next_event() const;

 private:
  struct Slot {
    std::unique_ptr<DiskModel> model;
    Traffic traffic;
  };

  void advance(Seconds now);

  Answers answers_;
  std::vector<Slot> slots_;
};

}  // namespace gfraid::modelled
