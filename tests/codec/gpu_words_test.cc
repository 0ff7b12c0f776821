#include "codec/gpu_words.h"

#include <gtest/gtest.h>

namespace gfraid::codec {
namespace {

TEST(GpuWords, AGpuOrAMigInstanceIsNamedAsNvidiaSmiPrintsIt) {
  const std::string uuid = "0a1b2c3d-0000-1111-2222-333344445555";
  EXPECT_TRUE(names_gpu("GPU-" + uuid, uuid));
  EXPECT_TRUE(names_gpu("mig-" + uuid, uuid));
  EXPECT_FALSE(names_gpu("MIG-" + uuid.substr(1), uuid));
}

TEST(GpuWords, TheDriverThatABuildNeedsIsNamed) {
  EXPECT_NE(describe_missing_driver(13000).find("580 or later"), std::string::npos);
  EXPECT_NE(describe_missing_driver(12080).find("525 or later"), std::string::npos);
  EXPECT_NE(describe_old_driver(12080).find("CUDA 12.8"), std::string::npos);
}

}  // namespace
}  // namespace gfraid::codec
