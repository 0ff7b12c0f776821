#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

namespace gfraid {

// Finds which of the positions in `present` are damaged. `syndromes` are the outputs of their
// verify_matrix(). Returns the smallest set of positions that explains every byte, if it has at
// most half as many positions as there are syndromes: such a set is unique. Otherwise returns
// nothing. So two syndromes locate one wrong block, and four locate two.
std::optional<std::vector<int>> locate_damage(
    int k, std::span<const int> present, const std::vector<std::span<const std::byte>>& syndromes);

// Whether one of the blocks that locate_damage() blamed is wrong by the same value in every byte.
// `culprits` is the number of blocks that it blamed.
bool is_any_off_by_a_constant(int k, std::span<const int> present,
                              const std::vector<std::span<const std::byte>>& syndromes,
                              size_t culprits);

}  // namespace gfraid
