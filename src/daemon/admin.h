// The admin's commands, carried out on a running array.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "assembly/claim.h"
#include "daemon/config_file.h"
#include "daemon/messages.h"
#include "daemon/running_array.h"

namespace gfraid {

// Only one command may run at a time, except "fail", which may run alongside any other.
class Admin {
 public:
  // `just_returned` are members that the array took back as it was opened for this very command.
  Admin(RunningArray& array, const ConfigFile& config_file, std::set<Uuid> just_returned,
        LiveMemberLookup other_arrays, OpenPatience patience)
      : array_(array),
        config_file_(config_file),
        just_returned_(std::move(just_returned)),
        other_arrays_(std::move(other_arrays)),
        patience_(std::move(patience)) {}

  // Returns the members concerned. `report` must be current. Throws Error.
  std::vector<Uuid> carry_out(const Request& request, const Report& report);

  // For a device that udev has seen appear. Returns the member, if the array has taken it back. One
  // that `keeps_leaving` is not. Throws Error.
  std::optional<MemberReport> take_back(
      const Request& request, const Report& report,
      const std::function<bool(const MemberReport&)>& keeps_leaving);

  // What "grow" or "reshape" would do with the same arguments. Writes nothing. Throws Error.
  Forecast forecast(const Request& request, const Report& report);

 private:
  std::vector<Uuid> reshape(const Request& request, const Report& report);
  Claim claim_for_reshape(const Request& request, const Report& report);
  ReshapeForecast forecast(const Request& request, const Claim& claim);
  std::vector<Uuid> add(const Request& request, const Report& report);
  Uuid replace(const Request& request, const Report& report);
  Uuid add_parity(const Request& request, const Report& report);
  void turn_on_checksums(const Request& request, const Report& report);
  LiveMemberLookup live_members(const Report& report) const;
  std::vector<DeviceMetadata> claim(const std::vector<std::string>& paths, bool force,
                                    const Report& report);

  RunningArray& array_;
  const ConfigFile& config_file_;
  const std::set<Uuid> just_returned_;
  const LiveMemberLookup other_arrays_;
  const OpenPatience patience_;
};

}  // namespace gfraid
