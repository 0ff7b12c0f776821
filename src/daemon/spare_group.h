// Spares that running arrays share. An array that needs one takes it from another of its group.
#pragma once

#include <functional>
#include <optional>

#include "daemon/directories.h"
#include "daemon/report.h"

namespace gfraid {

struct SharedSpare {
  std::string lender;
  MemberReport spare;
};

// Whether a slot is empty or failing, with no disk on its way, and no spare of its own.
bool needs_spare(const Report& report);

// The good spares of the other arrays in the group of `borrower`, the smallest first.
std::vector<SharedSpare> list_shared_spares(const Directories& directories, const Report& borrower);

// Takes the spare from its array, and calls `adopt`. If that throws Error, it gives the spare back,
// and passes that on. Returns false if the lender has kept it.
bool borrow(const Directories& directories, const SharedSpare& offer,
            const std::function<void()>& adopt);

}  // namespace gfraid
