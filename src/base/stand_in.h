// A process cannot end while one of its threads waits for a hung disk, not even by SIGKILL, and
// whoever started it would wait as long. So a program that touches disks does its work in a child.
// The process that was started stays behind as its *stand-in*: it touches no disk, passes signals
// on, and ends as the child does, or as soon as the child has nothing left but to wait for a disk.
#pragma once

namespace gfraid {

// Returns in the child, which is killed if the stand-in is. Call it before any thread is made or
// any disk is opened. Throws ThreadShortage.
//
// The disks' data passes through the child's heap, stacks and registers. So the child leaves no
// core dump, unless GFRAID_CORE_DUMPS is 1.
void leave_stand_in();

// Held by whatever a hung disk could make the process wait for: an open member, or a call on one.
class ExitHazard {
 public:
  ExitHazard();
  ExitHazard(const ExitHazard&) : ExitHazard() {}
  ~ExitHazard();
};

// For the end of main. If an ExitHazard still exists, this redirects the standard streams to
// /dev/null, and makes the stand-in exit with `code`.
void release_stand_in(int code);

}  // namespace gfraid
