// The last resort of an array that has too few current members. No I/O.
//
// A member that has left is as good as any outside the regions that were written since, and one
// that is being rebuilt is as good as any where that is done. Such a *stale* member is made active,
// with its other blocks on record as no witnesses, so that none of them is served or decoded from.
#pragma once

#include "assembly/assembly.h"

namespace gfraid {

// Changes nothing, and returns false, if the array has enough members without them, or too few even
// with them. Its notes say what it has done.
bool fall_back_on_stale_members(Assembly& assembly);

}  // namespace gfraid
