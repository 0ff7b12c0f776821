// Sizes and rates as text, and the quoting with which any text is shown.

#include <algorithm>
#include <optional>

#include "base/check.h"
#include "base/error.h"
#include "base/text.h"
#include "fuzz/targets.h"

namespace gfraid::fuzz {
namespace {

__extension__ using Wide = unsigned __int128;

std::optional<uint64_t> parsed(uint64_t (*parse)(std::string_view), std::string_view text) {
  try {
    return parse(text);
  } catch (const Error&) {
    return std::nullopt;
  }
}

// Every spelling gives exactly what wider arithmetic does, or is refused as too large.
bool check_well_formed(Input& input) {
  const uint64_t whole = input.number();
  const size_t power = input.below(7);
  const auto space = [&] { return input.pick({"", " ", "\t ", "\u00a0"}); };
  std::string text = space() + std::to_string(whole);
  Wide bytes = Wide{whole} << (10 * power);
  if (power > 0 && input.one_in(2)) {
    constexpr uint64_t kScale = 1'000'000'000'000'000'000;
    const uint64_t fraction = input.number() % kScale;
    text += fmt::format(".{:018}", fraction);
    bytes += (Wide{fraction} << (10 * power)) / kScale;
  }
  text += space();
  if (power > 0) {
    text += input.pick({"KMGTPE", "kmgtpe"})[power - 1];
    text += input.pick({"", "B", "b", "iB", "ib"});
  }
  const std::optional<uint64_t> size = parsed(parse_size, text + space());
  GFRAID_CHECK(bytes <= INT64_MAX ? size == static_cast<uint64_t>(bytes) : !size);
  GFRAID_CHECK(parsed(parse_rate, text + "/s") == size);
  return size.has_value();
}

void check_any_size(const std::string& text) {
  const std::optional<uint64_t> size = parsed(parse_size, text);
  const std::optional<uint64_t> rate = parsed(parse_rate, text);
  if (!size) return;
  GFRAID_CHECK(*size <= INT64_MAX && rate == size);
  GFRAID_CHECK(text.find_first_not_of("0123456789. \t\u00a0\u202fKMGTPEIBkmgtpeib") ==
               std::string::npos);
  // It is shown to one decimal place, which may round it up to the limit.
  const std::optional<uint64_t> shown = parsed(parse_size, format_size(*size));
  GFRAID_CHECK(shown ? std::max(*shown, *size) - std::min(*shown, *size) <= *size / 19
                     : *size > INT64_MAX / 100 * 99);
}

// As bash reads a word.
std::string unquoted(std::string_view word) {
  std::string text;
  bool in_quotes = false;
  const bool has_escapes = word.starts_with("$'");
  for (size_t at = has_escapes ? 1 : 0; at < word.size(); ++at) {
    if (word[at] == '\'') {
      in_quotes = !in_quotes;
    } else if (word[at] != '\\' || (in_quotes && !has_escapes)) {
      GFRAID_CHECK(in_quotes || std::string_view(" \"$&()*;<>?[`{|~#!").find(word[at]) ==
                                    std::string_view::npos);
      text += word[at];
    } else if (word.at(++at) == 'x') {
      text += static_cast<char>(std::stoi(std::string(word.substr(at + 1, 2)), nullptr, 16));
      at += 2;
    } else {
      text += word[at];
    }
  }
  GFRAID_CHECK(!in_quotes);
  return text;
}

void check_quoting(const std::string& text) {
  const std::string shown = printable(text);
  GFRAID_CHECK(is_utf8(shown) && printable(shown) == shown && (is_utf8(text) || shown != text));
  GFRAID_CHECK(std::ranges::none_of(shown, [](uint8_t c) { return c < ' ' || c == 0x7f; }));
  const std::string word = shell_word(text);
  GFRAID_CHECK(printable(word) == word && unquoted(word) == text);
}

}  // namespace

bool sizes(Input input) {
  if (input.one_in(2)) return check_well_formed(input);
  const std::string text = input.rest();
  check_any_size(text);
  check_quoting(text);
  return false;
}

}  // namespace gfraid::fuzz
