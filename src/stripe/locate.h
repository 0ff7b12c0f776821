#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

namespace gfraid {

// Finds which of the positions `present` are damaged, from the outputs of their verify_matrix():
// the fewest that explain every byte. There is at most one answer with no more positions than half
// the syndromes, and nothing is returned if there is none.
std::optional<std::vector<int>> locate_damage(
    int k, std::span<const int> present, const std::vector<std::span<const std::byte>>& syndromes);

// Whether, of the `culprits` that it found, some block is off by the same value in every byte.
bool is_any_off_by_a_constant(int k, std::span<const int> present,
                              const std::vector<std::span<const std::byte>>& syndromes,
                              size_t culprits);

}  // namespace gfraid
