// Text that people type and read.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace gfraid {

// Takes "65536", "64k", "64KB", "64 KiB" and "1.5G". Every unit is a power of 1024. Throws Error.
uint64_t parse_size(std::string_view text);
// Bytes per second: a size with or without "/s", or "unlimited", which gives zero. Throws Error.
uint64_t parse_rate(std::string_view text);

// "512 B", "64 KiB", "1.5 GiB"
std::string format_size(uint64_t bytes);
// "42 s", "7 min", "3 h 05 min"
std::string format_duration(std::chrono::seconds duration);
// "2031-04-05 14:07:09", in the local time zone.
std::string format_time(int64_t unix_time);
// "1 member", "3 members"
std::string count_of(uint64_t count, std::string_view noun);

bool is_utf8(std::string_view text);
// With \xNN for each byte that could move a terminal's cursor, forge a log line, or is not UTF-8.
std::string printable(std::string_view text);
// Quotes `text`, if need be, as one printable word of a shell command.
std::string shell_word(std::string_view text);

// The candidate that `word` is probably a misspelling of.
std::optional<std::string_view> closest_word(std::string_view word,
                                             std::span<const std::string_view> candidates);

}  // namespace gfraid
