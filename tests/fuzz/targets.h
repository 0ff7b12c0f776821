// The fuzz targets. Each turns its input into a valid sample and changes to it, so it needs no
// corpus, and random bytes get as far as a fuzzer's do. A broken property aborts.
//
// Each returns whether the parser and its consumers accepted the result.
#pragma once

#include "fuzz/input.h"

namespace gfraid::fuzz {

bool md_superblock(Input input);
bool label(Input input);
bool log_records(Input input);
bool nbd_client(Input input);
bool control(Input input);
bool sizes(Input input);

}  // namespace gfraid::fuzz
