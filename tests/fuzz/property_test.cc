// The fuzz targets, on seeded random inputs.

#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "fuzz/targets.h"

namespace gfraid::fuzz {
namespace {

// Both outcomes must be common, or the target has lost its way into the parser.
void try_random_inputs(bool (*target)(Input), int count, size_t most_bytes) {
  std::mt19937 random(1);
  int accepted = 0;
  for (int i = 0; i < count; ++i) {
    std::vector<uint8_t> bytes(random() % most_bytes);
    for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(random());
    accepted += target(Input(bytes)) ? 1 : 0;
  }
  EXPECT_GT(accepted, count / 10);
  EXPECT_LT(accepted, count - count / 10);
}

TEST(Property, MdSuperblock) { try_random_inputs(md_superblock, 5000, 40); }
TEST(Property, Label) { try_random_inputs(label, 5000, 40); }
TEST(Property, LogRecords) { try_random_inputs(log_records, 1000, 80); }
TEST(Property, NbdClient) { try_random_inputs(nbd_client, 20000, 120); }
TEST(Property, Control) { try_random_inputs(control, 10000, 16); }
TEST(Property, Sizes) { try_random_inputs(sizes, 20000, 24); }

}  // namespace
}  // namespace gfraid::fuzz
