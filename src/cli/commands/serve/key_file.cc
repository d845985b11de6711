#include "cli/commands/serve/key_file.h"

#include <algorithm>
#include <cctype>
#include <optional>

#include "base/error.h"
#include "cli/words.h"
#include "server/http/syntax.h"

namespace hunch::cli {
namespace {

constexpr std::string_view kKeyBlanks = " \t";
// What people write as a heading, or in place of a key that they have taken out. Anyone could guess these.
constexpr std::string_view kNoKeys =
    "keys api_key api_keys api-key api-keys apikey apikeys tokens revoked disabled removed deleted expired none null "
    "nil n/a todo tbd true false";

bool is_letter_or_digit(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

std::string_view without_blanks(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kKeyBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kKeyBlanks) + 1);
}

// A mark without a blank after it may as well start a key, except for # at the start of a line.
bool is_comment(std::string_view text) {
  const std::string_view word = text.substr(0, text.find_first_of(kKeyBlanks));
  return word == "//" || word == ";" || (!word.empty() && word.find_first_not_of('#') == std::string_view::npos);
}

class KeyLine {
 public:
  KeyLine(const std::string& file, int number) : file_(file), number_(number) {}

  std::optional<server::ApiKey> read(std::string_view line) const {
    if (line.empty() || line.starts_with('#') || is_comment(line)) return std::nullopt;
    const size_t colon = std::min(line.find(": "), line.find(":\t"));
    const size_t first_comment = std::min({line.find(" #"), line.find("\t#"), line.find(" // "), line.find(" ; ")});
    if (is_quote(line[0]) || colon >= first_comment) return server::ApiKey(key_of(line, /*has_name=*/false));

    const std::string_view name = without_blanks(line.substr(0, colon));
    const std::string_view rest = without_blanks(line.substr(colon + 1));
    // Otherwise a line that someone has struck out, as with "-- alice: KEY", would still count.
    if (name.empty() || std::ispunct(static_cast<unsigned char>(name[0])) != 0 || name.find('#') != name.npos)
      refuse("has no name before its colon, or a sign there");
    if (is_comment(rest)) return std::nullopt;
    return server::ApiKey(key_of(rest, /*has_name=*/true), std::string(name));
  }

 private:
  static bool is_quote(char c) { return c == '"' || c == '\''; }

  std::string key_of(std::string_view text, bool has_name) const {
    const bool is_quoted = is_quote(text[0]);
    const size_t end = is_quoted ? text.find(text[0], 1) : std::min(text.find_first_of(kKeyBlanks), text.size());
    if (end == std::string_view::npos) refuse("has a quote that does not end");
    const std::string_view key = is_quoted ? text.substr(1, end - 1) : text.substr(0, end);
    const std::string_view rest = without_blanks(text.substr(is_quoted ? end + 1 : end));
    if (!rest.empty() && !rest.starts_with('#') && !is_comment(rest)) refuse("has more than one word for a key");
    if (key.empty() || key != without_blanks(key)) refuse("has an empty key, or a blank at an end of it");
    if (std::ranges::any_of(key, [](unsigned char c) { return c < ' ' || c == 0x7f; }))
      refuse("has a control character");
    if (!is_quoted) expect_plain(key, has_name);
    return std::string(key);
  }

  void expect_plain(std::string_view key, bool has_name) const {
    const std::string_view unpadded = key.substr(0, key.find_last_not_of('=') + 1);  // as base64 ends
    if (key.ends_with(':')) refuse("is a name without a key");
    if (!has_name && unpadded.find_first_of(":=") != std::string_view::npos)
      refuse("may be a key, or a name and a key");
    if (key.find_first_of(",;") != std::string_view::npos) refuse("may be one key or several");
    if (std::ranges::any_of(key, [](unsigned char c) { return c > 0x7f; })) refuse("has a character outside ASCII");
    if (std::ranges::none_of(key, is_letter_or_digit) || key.find_first_of("[<({#`*!%") == 0 || key.starts_with("//") ||
        key.starts_with("${") || key.find_first_of("\"'") != std::string_view::npos ||
        has_word(kNoKeys, server::lower_case(key)))
      refuse("may be a key, or a heading or a remark");
  }

  [[noreturn]] void refuse(std::string_view complaint) const {
    fail(ErrorKind::invalid_argument,
         "{}, line {} {}: write KEY or NAME: KEY, put an unusual key in quotes, and start a comment with '# '", file_,
         number_, complaint);
  }

  const std::string& file_;
  int number_;
};

}  // namespace

std::vector<server::ApiKey> keys_in(std::string_view text, const std::string& file) {
  std::vector<server::ApiKey> keys;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (auto key = KeyLine(file, number).read(without_blanks(line))) keys.push_back(std::move(*key));
  }
  return keys;
}

}  // namespace hunch::cli
