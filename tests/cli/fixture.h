#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "support/nbd_client.h"
#include "support/sandbox.h"

#define EXPECT_SAYS(command, text)                                          \
  {                                                                         \
    const Outcome& said = (command);                                        \
    EXPECT_TRUE(said.says(text)) << "no \"" << (text) << "\" in: " << said; \
  }

namespace gfraid::test {

namespace fs = std::filesystem;

class CliTest : public testing::Test, public Sandbox {
 protected:
  NbdClient client() const { return NbdClient(nbd_socket()); }

  // Makes the array, and leaves it stopped and full of `data_`.
  void create_filled(int data_members, int parity_members, const Words& options = {}) {
    disks_ = create(data_members, parity_members, 8 * kMiB, options);
    start();
    data_ = client().fill(1);
    stop();
  }

  bool serves_data() const { return client().read_all() == data_; }
  bool dumps_data(const Words& devices) const {
    return expect(0, Words{"dump"} + devices).out == data_;
  }

  static Words snapshot(const Words& paths) {
    Words contents;
    for (const std::string& path : paths) contents.push_back(contents_of(path));
    return contents;
  }

  Words disks_;
  std::string data_;
};

}  // namespace gfraid::test
