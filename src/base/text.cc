#include "base/text.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <ctime>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "base/error.h"

namespace gfraid {
namespace {

constexpr std::string_view kUnitLetters = "KMGTPE";
constexpr std::string_view kDigits = "0123456789";

std::string_view trim(std::string_view text) {
  // The no-break spaces come with a size that is pasted from a page or a spreadsheet.
  constexpr std::array<std::string_view, 4> kSpaces = {" ", "\t", "\u00a0", "\u202f"};
  for (size_t before = 0; std::exchange(before, text.size()) != text.size();) {
    for (const std::string_view space : kSpaces) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::string upper_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return result;
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of(kDigits));
  text.remove_prefix(digits.size());
  return digits;
}

std::optional<uint64_t> unit_bytes(std::string_view unit) {
  const std::string name = upper_case(unit);
  if (name.empty() || name == "B") return 1;
  const size_t power = kUnitLetters.find(name[0]);
  const std::string_view rest = std::string_view(name).substr(1);
  if (power == std::string_view::npos || !(rest.empty() || rest == "B" || rest == "IB")) return {};
  return uint64_t{1} << (10 * (power + 1));
}

// The length of the UTF-8 character that `text` begins with, or zero if it begins with none.
size_t character_bytes(std::string_view text) {
  const auto byte = [text](size_t at) { return static_cast<uint8_t>(text[at]); };
  if (byte(0) < 0x80) return 1;
  const size_t length = byte(0) >= 0xf0 ? 4 : byte(0) >= 0xe0 ? 3 : 2;
  if (byte(0) < 0xc0 || byte(0) > 0xf4 || text.size() < length) return 0;
  uint32_t code = byte(0) & (0x7fU >> length);
  for (size_t at = 1; at < length; ++at) {
    if ((byte(at) & 0xc0) != 0x80) return 0;
    code = code << 6 | (byte(at) & 0x3fU);
  }
  constexpr std::array<uint32_t, 3> kLeastCode = {0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code < 0xe000;
  return code >= kLeastCode[length - 2] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

// Includes Unicode's line breaks, and the bidirectional controls that can reverse a line.
bool is_control(std::string_view character) {
  const auto is_within = [character](std::string_view first, std::string_view end) {
    return first <= character && character < end;
  };
  return character < " " || is_within("\x7f", "\u00a0") || is_within("\u2028", "\u202f") ||
         is_within("\u2065", "\u206a");
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

uint64_t parse_size(std::string_view text) {
  std::string_view rest = trim(text);
  const std::string_view whole = take_digits(rest);
  std::string_view fraction;
  if (rest.starts_with('.')) {
    rest.remove_prefix(1);
    fraction = take_digits(rest);
  }
  const std::optional<uint64_t> unit = unit_bytes(trim(rest));
  if (whole.empty() || !unit || (*unit == 1 && !fraction.empty())) {
    throw Error("\"{}\" is not a size; write it like 4096, 64K, 512 MiB or 1.5G", text);
  }

  uint64_t part = 0;  // Below the unit, so that ten times it still fits.
  for (auto digit = fraction.rbegin(); digit != fraction.rend(); ++digit) {
    part = (part + static_cast<uint64_t>(*digit - '0') * *unit) / 10;
  }
  uint64_t count = 0;
  if (std::from_chars(whole.data(), whole.data() + whole.size(), count).ec != std::errc() ||
      count > std::numeric_limits<int64_t>::max() / *unit) {
    throw Error("the size \"{}\" is too large; sizes are below 8 EiB", text);
  }
  return count * *unit + part;
}

uint64_t parse_rate(std::string_view text) {
  text = trim(text);
  if (upper_case(text) == "UNLIMITED") return 0;
  if (upper_case(text).ends_with("/S")) text.remove_suffix(2);
  return parse_size(text);
}

std::string format_size(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  size_t power = 0;
  while (power + 1 < kUnitLetters.size() && bytes >> (10 * (power + 2)) != 0) ++power;
  const uint64_t unit = uint64_t{1} << (10 * (power + 1));
  return fmt::format("{:.{}f} {}iB", static_cast<double>(bytes) / static_cast<double>(unit),
                     bytes % unit == 0 ? 0 : 1, kUnitLetters[power]);
}

std::string format_duration(std::chrono::seconds duration) {
  const int64_t seconds = duration.count();
  if (seconds < 120) return fmt::format("{} s", seconds);
  if (seconds < 3600) return fmt::format("{} min", seconds / 60);
  return fmt::format("{} h {:02} min", seconds / 3600, seconds / 60 % 60);
}

std::string format_time(int64_t unix_time) {
  const time_t time = unix_time;
  tm local{};
  std::array<char, 64> text{};
  if (localtime_r(&time, &local) == nullptr) return "an unknown time";
  return {text.data(), std::strftime(text.data(), text.size(), "%F %T", &local)};
}

std::string count_of(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const size_t length = character_bytes(text);
    if (length == 0) return false;
    text.remove_prefix(length);
  }
  return true;
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = character_bytes(text);
    if (length == 0 || is_control(text.substr(0, length))) {
      result += fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
      text.remove_prefix(1);
    } else {
      result += text.substr(0, length);
      text.remove_prefix(length);
    }
  }
  return result;
}

std::string shell_word(std::string_view text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("/._-+:@,").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);

  const bool needs_escapes = printable(text) != text;
  std::string quoted;
  for (const char c : text) {
    if (needs_escapes && (c == '\'' || c == '\\')) quoted += '\\';
    quoted += c;
    if (!needs_escapes && c == '\'') quoted += "\\''";
  }
  return fmt::format("{}'{}'", needs_escapes ? "$" : "", printable(quoted));
}

std::optional<std::string_view> closest_word(std::string_view word,
                                             std::span<const std::string_view> candidates) {
  const std::string typed = upper_case(word);
  std::optional<std::string_view> closest;
  size_t least = std::max<size_t>(2, word.size() / 3) + 1;
  for (const std::string_view candidate : candidates) {
    const std::string known = upper_case(candidate);
    const bool is_part = typed.size() >= 4 && known.find(typed) != std::string::npos;
    size_t distance = std::min(edit_distance(typed, known), is_part ? 2 : least);
    if (distance == 2 && std::ranges::is_permutation(typed, known)) distance = 1;  // Two swapped.
    if (distance < least) {
      least = distance;
      closest = candidate;
    }
  }
  return closest;
}

}  // namespace gfraid
