// A process cannot end while one of its threads waits for a hung disk, not even by SIGKILL, and
// whoever started it would wait as long. So a program that touches disks does its work in a child.
// The process that was started stays behind as its *stand-in*: it touches no disk, passes signals
// on, and ends as the child does, or as soon as the child has nothing left but to wait for a disk.
// gfraidd's supervisor does the same for its workers.
#pragma once

namespace gfraid {

// Returns in the child, which is killed if the stand-in is. Call it before any thread is made or
// any disk is opened. Throws ThreadShortage.
void leave_stand_in();

// The disks' data passes through the heap, stacks and registers. So the process leaves no core
// dump, unless GFRAID_CORE_DUMPS is 1. leave_stand_in() calls this.
void forbid_core_dumps();

// Held by whatever a hung disk could make the process wait for: an open member, or a call on one.
class ExitHazard {
 public:
  ExitHazard();
  ExitHazard(const ExitHazard&) : ExitHazard() {}
  ~ExitHazard();
};

// Both are for the end of main. If an ExitHazard still exists, the first redirects the standard
// streams to /dev/null and returns true. The second then also makes the stand-in exit with `code`.
bool prepare_to_linger();
void release_stand_in(int code);

}  // namespace gfraid
