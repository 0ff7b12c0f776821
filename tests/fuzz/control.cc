// Requests and replies on the control socket: any text, or a real message with odd values in it.

#include <algorithm>

#include "base/check.h"
#include "daemon/messages.h"
#include "fuzz/targets.h"

namespace gfraid::fuzz {
namespace {

constexpr int kMaxEdits = 16;

std::string sample_request() {
  return encode(Request{"replace", "3", {"/dev/sdb", "/srv/é"}, true, false, false, false, 50});
}

std::string sample_reply() {
  Report report{.name = "tank", .state = "degraded", .data_members = 2, .parity_members = 1};
  report.members = {{.slot = 0, .state = "active"},
                    {.slot = 1, .state = "failed", .failure = FailureReport{"it broke", 7}},
                    {.slot = 2}};
  report.task = TaskReport{"rebuild", 1, 2, 3};
  report.scrub.undecided_volume_offsets = {{0, 4096}};
  report.lost_ranges = {{0, 512}};
  report.advice = {{"Wait.", {"gfraid wait tank"}}};
  return encode(Reply{.uuids = {"a"}, .report = report});
}

std::string odd_value(Input& input) {
  switch (input.below(5)) {
    case 0:
      return std::to_string(input.number());
    case 1:
      return std::to_string(static_cast<int64_t>(input.number()));
    case 2:
      return '"' + input.text(8) + '"';
    case 3:
      return std::string(input.below(40), '[');
    default:
      return input.pick({"null", "true", "[]", "{}", "[{}]", "0.5", "-1e300", "1e999", "\"failed\"",
                         "18446744073709551616", R"("/\u0000")", R"("\ud800")", R"("\u001b\n")"});
  }
}

// Replaces the next value after some place, or any few bytes.
void edit(std::string& line, Input& input) {
  const size_t place = input.below(line.size() + 1);
  const size_t before = line.find_first_of(":[", place);
  if (before == std::string::npos || input.one_in(8)) {
    const size_t length = input.below(8);
    line.replace(place, length, input.text(8));
  } else {
    const size_t end = std::min(line.find_first_of(",]}", before), line.size());
    line.replace(before + 1, end - before - 1, odd_value(input));
  }
}

template <class Message>
std::optional<Message> decoded(Message (*decode)(std::string_view), std::string_view line) {
  std::optional<Message> message;
  try {
    message = decode(line);
  } catch (const Error& error) {
    GFRAID_CHECK(std::string_view(error.what()).size() < 1000);
    return std::nullopt;
  }
  const std::string again = encode(*message);
  GFRAID_CHECK(again.ends_with('\n'));
  GFRAID_CHECK(
      std::all_of(again.begin(), again.end() - 1, [](char c) { return c >= ' ' && c <= '~'; }));
  GFRAID_CHECK(encode(decode(again)) == again);
  return message;
}

void check(const Request& request) {
  GFRAID_CHECK(request.devices.size() <= kMaxMembers);
  GFRAID_CHECK(request.member.find('\0') == std::string::npos);
  for (const std::string& path : request.devices) {
    GFRAID_CHECK(path.starts_with('/') && path.find('\0') == std::string::npos);
  }
}

// What the commands that show a report take on trust.
void check(const Report& report) {
  GFRAID_CHECK(report.slots() >= 0 && report.slots() <= std::ssize(report.members));
  for (int slot = 0; slot < report.slots(); ++slot) {
    const MemberReport& member = report.members[slot];
    GFRAID_CHECK(member.slot == slot && (member.state != "failed" || member.failure));
  }
  GFRAID_CHECK(std::ssize(report.map()) == report.slots() + 2);
  GFRAID_CHECK(report.summary().starts_with(report.state));
}

}  // namespace

bool control(Input input) {
  static const std::array kSamples = {sample_request(), sample_reply()};
  const bool is_reply = input.one_in(2);
  std::string line = input.one_in(8) ? input.rest() : kSamples[is_reply ? 1 : 0];
  for (int step = 0; step < kMaxEdits && !input.empty(); ++step) edit(line, input);

  if (is_reply) {
    const std::optional<Reply> reply = decoded(decode_reply, line);
    if (reply && reply->report) check(*reply->report);
    return reply.has_value();
  }
  const std::optional<Request> request = decoded(decode_request, line);
  if (request) check(*request);
  return request.has_value();
}

}  // namespace gfraid::fuzz
