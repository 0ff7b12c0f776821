// A matrix with ISA-L's tables, and the two ways in which the CPU applies it.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "gfraid/codec.h"

namespace gfraid {

class Transform {
 public:
  explicit Transform(Matrix matrix);

  const Matrix& matrix() const { return matrix_; }
  // Opaque: their layout depends on ISA-L's version and on the processor.
  uint8_t* isal_tables() const { return isal_tables_.get(); }

 private:
  Matrix matrix_;
  std::unique_ptr<uint8_t[]> isal_tables_;
};

namespace codec {

void run_with_isal(std::span<const Job> jobs);

// The reference that backends are tested against, a byte at a time. It shares no table with them.
void run_reference(const Job& job);

// Aborts if a job breaks the rules of <gfraid/codec.h> on its shape and alignment.
void check_jobs(std::span<const Job> jobs);

}  // namespace codec
}  // namespace gfraid
