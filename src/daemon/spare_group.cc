#include "daemon/spare_group.h"

#include <algorithm>

#include "base/log.h"
#include "daemon/run_lock.h"
#include "daemon/socket.h"

namespace gfraid {
namespace {

constexpr std::chrono::seconds kLenderPatience{60};

bool is_good_spare(const MemberReport& member) {
  return member.state == "spare" && member.health == "good";
}

// Nothing if that daemon does not answer, or refuses.
std::optional<Report> ask_lender(const Directories& directories, const std::string& name,
                                 const Request& request) try {
  const std::optional<Reply> reply =
      ask(directories.control_socket(name), request, kLenderPatience);
  return reply ? reply->report : std::nullopt;
} catch (const Error& error) {
  log::debug("{}: {}", name, error.what());
  return std::nullopt;
}

}  // namespace

bool needs_spare(const Report& report) {
  const auto is_needy = [&report](const MemberReport& member) {
    const auto succeeds_it = [&member](const MemberReport& other) {
      return other.slot == member.slot && other.is_being_filled();
    };
    return member.slot && (member.is_gone() || member.health == "failing") &&
           std::ranges::none_of(report.members, succeeds_it);
  };
  return report.state == "degraded" && !report.read_only && report.stall.empty() &&
         std::ranges::any_of(report.members, is_needy) &&
         std::ranges::none_of(report.members, is_good_spare);
}

std::vector<SharedSpare> list_shared_spares(const Directories& directories,
                                            const Report& borrower) {
  std::vector<SharedSpare> spares;
  for (const std::string& name : running_array_names(directories)) {
    if (name == borrower.name) continue;
    const std::optional<Report> lender = ask_lender(directories, name, {.command = "status"});
    if (!lender || lender->spare_group != borrower.spare_group) continue;
    for (const MemberReport& member : lender->members) {
      if (is_good_spare(member)) spares.push_back({name, member});
    }
  }
  std::ranges::stable_sort(spares, {}, [](const SharedSpare& one) { return one.spare.size_bytes; });
  return spares;
}

// "remove" is refused if the lender has begun to use the spare meanwhile.
bool borrow(const Directories& directories, const SharedSpare& offer,
            const std::function<void()>& adopt) {
  if (!ask_lender(directories, offer.lender, {.command = "remove", .member = offer.spare.uuid}))
    return false;
  try {
    adopt();
    return true;
  } catch (const Error&) {
    ask_lender(directories, offer.lender, {.command = "add", .devices = {offer.spare.path}});
    throw;
  }
}

}  // namespace gfraid
