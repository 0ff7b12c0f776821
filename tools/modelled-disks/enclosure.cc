#include "enclosure.h"

#include "hdd.h"
#include "ssd.h"

namespace gfraid::modelled {

void Enclosure::add(Profile profile, int64_t size_bytes) {
  if (profile == Profile::hdd) {
    slots_.push_back({std::make_unique<Hdd>(answers_, size_bytes)});
  } else {
    slots_.push_back({std::make_unique<Ssd>(answers_)});
  }
}

void Enclosure::submit(const Request& request) {
  advance(request.arrival);
  auto& [model, traffic] = slots_[request.disk];
  const Operation operation = request.operation;
  if (operation == Operation::read) {
    ++traffic.reads;
    traffic.read_bytes += request.bytes.size();
  } else if (operation != Operation::flush) {
    ++traffic.writes;
    traffic.written_bytes += request.bytes.size();
  }
  if (operation == Operation::flush || operation == Operation::write_and_flush) ++traffic.flushes;
  model->submit(request);
}

std::optional<Answer> Enclosure::take_answer(Seconds now) {
  advance(now);
  if (answers_.empty() || answers_.begin()->first > now) return std::nullopt;
  const auto first = answers_.extract(answers_.begin());
  return Answer{first.key(), first.mapped()};
}

Seconds Enclosure::next_event() const {
  Seconds next = answers_.empty() ? kNever : answers_.begin()->first;
  for (const Slot& slot : slots_) next = std::min(next, slot.model->next_step());
  return next;
}

void Enclosure::advance(Seconds now) {
  for (const Slot& slot : slots_) {
    while (slot.model->next_step() <= now) slot.model->step();
  }
}

}  // namespace gfraid::modelled
