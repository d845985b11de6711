#include "hub/convert/pre_tokenizer.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "hub/convert/tokenizer_json.h"

namespace hunch::hub {
namespace {

// Steps are compared as text: a splitting step is its pattern, and the others have these names.
using Steps = std::vector<std::string>;
constexpr const char* kBytes = "<bytes>";
constexpr const char* kEachDigit = "<each digit>";
constexpr const char* kDigitRuns = "<digit runs>";
constexpr const char* kPunctuationRuns = "<punctuation runs>";
constexpr const char* kUnknown = "<unknown>";

// ByteLevel has this pattern built in.
constexpr const char* kGpt2Pattern = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

constexpr const char* kContraction = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
constexpr const char* kWordLead = R"([^\r\n\p{L}\p{N}]?)";
constexpr const char* kOneDigit = R"(\p{N})";
constexpr const char* kThreeDigits = R"(\p{N}{1,3})";
constexpr const char* kWhitespace = R"(\s*[\r\n]+|\s+(?!\S)|\s+)";

// Characters beyond ASCII are escaped, because an editor that normalises text would change some of them.
constexpr const char* kDeepSeekV3Ideographs = "[\u4E00-\u9FA5\u3040-\u309F\u30A0-\u30FF]+";
constexpr const char* kDeepSeekV3Words = R"re([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|)re"
                                         R"([^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|)";
constexpr const char* kDeepSeekIdeographs = "[\u4E00-\u9FA5\u0800-\u4E00\uAC00-\uD7FF]+";
constexpr const char* kDeepSeekPunctuation = "\\s?[!-/:-~\uFF01-\uFF0F\uFF1A-\uFF5E\u2018-\u201F\u3000-\u3002]+";
constexpr const char* kDeepSeekLetters =
    "A-Za-z\u00B5\u00C0-\u00D6\u00D8-\u00F6\u00F8-\u01BA\u01BC-\u01BF\u01C4-\u0293\u0295-\u02AF\u0370-\u0373\u0376"
    "\u0377\u037B-\u037D\u037F\u0386\u0388-\u038A\u038C\u038E-\u03A1\u03A3-\u03F5\u03F7-\u0481\u048A-\u052F\u0531-"
    "\u0556\u10A0-\u10C5\u13A0-\u13F5\u13F8-\u13FD\u1C90-\u1CBA\u1CBD-\u1CBF\u1D00-\u1D2B\u1D6B-\u1D77\u1D79-\u1D9A"
    "\u1E00-\u1F15\u1F18-\u1F1D\u1F20-\u1F45\u1F48-\u1F4D\u1F50-\u1F57\u1F59\u1F5B\u1F5D\u1F5F-\u1F7D\u1F80-\u1FB4"
    "\u1FB6-\u1FBC\u1FBE\u1FC2-\u1FC4\u1FC6-\u1FCC\u1FD0-\u1FD3\u1FD6-\u1FDB\u1FE0-\u1FEC\u1FF2-\u1FF4\u1FF6-\u1FFC"
    "\u2102\u2107\u210A-\u2113\u2115\u2119-\u211D\u2124\u2126\u2128\u212A-\u212D\u212F-\u2134\u2139\u213C-\u213F"
    "\u2145-\u2149\u214E\u2183\u2184\u2C00-\u2C7B\u2C7E-\u2CE4\u2CEB-\u2CEE\u2CF2\u2CF3\uA640-\uA66D\uA680-\uA69B"
    "\uA722-\uA76F\uA771-\uA787\uA78B-\uA78E\uAB70-\uABBF\uFB00-\uFB06\uFB13-\uFB17\uFF21-\uFF3A\uFF41-\uFF5A"
    "\U00010400-\U0001044F\U000104B0-\U000104D3\U000104D8-\U000104FB\U00010C80-\U00010CB2\U00010CC0-\U00010CF2"
    "\U000118A0-\U000118DF\U0001E900-\U0001E943";

std::string llama3_pattern(std::string_view letters, std::string_view digits, std::string_view not_others) {
  return fmt::format(R"({}|{}{}+|{}| ?[^\s{}]+[\r\n]*|{})", kContraction, kWordLead, letters, digits, not_others,
                     kWhitespace);
}

std::string cased_pattern(std::string_view word_end, std::string_view digits) {
  return fmt::format(R"({0}{1}*{2}+{3}|{0}{1}+{2}*{3}|{4}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{5})", kWordLead,
                     R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])", R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])", word_end, digits,
                     kWhitespace);
}

struct Family {
  std::string name;
  Steps steps;
  // GGUF has no normalizers. NFC is let through where the family's published GGUF files all go without it.
  bool may_compose = false;
  // Whether ignore_merges may be set. gpt-4o's models set it, and llama.cpp runs them without.
  bool may_ignore_merges = false;
};

// Where several have the same steps, the first that fits wins.
std::vector<Family> families() {
  const std::string letters = fmt::format(R"(\s?[{}]+)", kDeepSeekLetters);
  const auto deepseek_llm = [&](const char* digits) {
    return Steps{R"([\r\n])", letters, kDeepSeekPunctuation, R"(\s+$)", kDeepSeekIdeographs, digits, kBytes};
  };
  return {
      {"gpt-2", {kGpt2Pattern, kBytes}},
      {"smollm", {kEachDigit, kGpt2Pattern, kBytes}},
      {.name = "command-r", .steps = {kEachDigit, kGpt2Pattern, kBytes}, .may_compose = true},
      {.name = "llama-bpe",
       .steps = {llama3_pattern(R"(\p{L})", kThreeDigits, R"(\p{L}\p{N})"), kBytes},
       .may_ignore_merges = true},
      {.name = "qwen2", .steps = {llama3_pattern(R"(\p{L})", kOneDigit, R"(\p{L}\p{N})"), kBytes}, .may_compose = true},
      {.name = "qwen35",
       .steps = {llama3_pattern(R"([\p{L}\p{M}])", kOneDigit, R"(\p{L}\p{M}\p{N})"), kBytes},
       .may_compose = true},
      {.name = "tekken", .steps = {cased_pattern("", kOneDigit), kBytes}, .may_ignore_merges = true},
      {.name = "gpt-4o",
       .steps = {cased_pattern(std::string(kContraction) + '?', kThreeDigits), kBytes},
       .may_ignore_merges = true},
      {"deepseek-v3", {kThreeDigits, kDeepSeekV3Ideographs, std::string(kDeepSeekV3Words) + kWhitespace, kBytes}},
      {"deepseek-coder", {R"([\r\n])", R"(\s?\p{L}+)", R"(\s?\p{P}+)", kDeepSeekIdeographs, kEachDigit, kBytes}},
      // No token of this family holds two digits, so either way to cut them gives the same ids.
      {"deepseek-llm", deepseek_llm(kEachDigit)},
      {"deepseek-llm", deepseek_llm(kDigitRuns)},
      {"falcon", {kPunctuationRuns, kGpt2Pattern, kBytes, kDigitRuns, "[0-9][0-9][0-9]"}}};
}

// A pattern may hold a line break itself or its escape.
std::string escape_line_breaks(std::string_view pattern) {
  std::string escaped;
  for (const char c : pattern) escaped += c == '\r' ? "\\r" : c == '\n' ? "\\n" : std::string(1, c);
  return escaped;
}

// True of each pattern that is a family's only one.
bool matches_every_character(const std::string& pattern) {
  return std::ranges::any_of(families(), [&](const Family& family) { return family.steps == Steps{pattern, kBytes}; });
}

std::string split_step(const Json& split) {
  std::string pattern = escape_line_breaks(split["pattern"]["Regex"].string_or(kUnknown));
  const std::string behavior = split["behavior"].string();
  const bool keeps_only_matches = behavior == "Removed" && split["invert"].flag_or(false);
  if (behavior == "Isolated" || (keeps_only_matches && matches_every_character(pattern))) return pattern;
  return kUnknown;
}

Steps read_steps(const Json& pre_tokenizer) {
  Steps steps;
  for (const Json& step : flatten_steps(pre_tokenizer, "pretokenizers")) {
    const std::string type = step["type"].string_or("");
    if (type == "ByteLevel" && !step["add_prefix_space"].flag_or(true)) {
      if (step["use_regex"].flag_or(true)) steps.emplace_back(kGpt2Pattern);
      steps.emplace_back(kBytes);
    } else if (type == "Digits") {
      steps.emplace_back(step["individual_digits"].flag_or(false) ? kEachDigit : kDigitRuns);
    } else if (type == "Punctuation" && step["behavior"].string_or("") == "Contiguous") {
      steps.emplace_back(kPunctuationRuns);
    } else {
      steps.push_back(type == "Split" ? split_step(step) : kUnknown);
    }
  }
  return steps;
}

bool composes(const Json& normalizer) {
  const std::vector<Json> steps = flatten_steps(normalizer, "normalizers");
  for (const Json& step : steps) {
    if (step["type"].string_or("") != "NFC") refuse_normalizer(normalizer);
  }
  return !steps.empty();
}

}  // namespace

std::string pre_tokenizer_name(const Json& tokenizer) {
  expect_plain_bpe(tokenizer["model"]);
  const Steps steps = read_steps(tokenizer["pre_tokenizer"]);
  std::vector<Family> fitting = families();
  std::erase_if(fitting, [&](const Family& family) { return family.steps != steps; });
  if (fitting.empty()) refuse_pre_tokenizer(tokenizer["pre_tokenizer"]);
  if (composes(tokenizer["normalizer"]))
    std::erase_if(fitting, [](const Family& family) { return !family.may_compose; });
  if (fitting.empty()) refuse_normalizer(tokenizer["normalizer"]);
  const Family& family = fitting.front();
  if (!family.may_ignore_merges && tokenizer["model"]["ignore_merges"].flag_or(false)) {
    fail(ErrorKind::unsupported, "the tokenizer's ignore_merges is not supported with the pre-tokenizer {}",
         family.name);
  }
  return family.name;
}

}  // namespace hunch::hub
