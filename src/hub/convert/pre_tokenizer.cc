#include "hub/convert/pre_tokenizer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "gguf/tokenizer_keys.h"
#include "hub/convert/tokenizer_json.h"

namespace hunch::hub {
namespace {

using Steps = gguf::Value::Strings;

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

constexpr const char* kEastAsianRuns =
    "[\uAC00-\uD7A3\u3131-\u318E]+|[\uFF01\u2026\u201C\u201D\u2018\u2019\u2014\uFF1A\uFF1B\uFF0C\u3001-\u303F"
    "\uFE30-\uFE4F]+|[\u3105-\u312F]+|";
constexpr const char* kBloomWords = " ?[^(\\s|[.,!?\u2026\u3002\uFF0C\u3001\u0964\u06D4\u060C])]+";
constexpr const char* kHalvedWhitespace =
    R"(\s*[\r\n]+|\s{512}(?!\S)|\s{256}(?!\S)|\s{128}(?!\S)|\s{64}(?!\S)|\s{32}(?!\S)|\s{16}(?!\S)|\s{8}(?!\S)|)"
    R"(\s{4}(?!\S)|\s{1,2}(?!\S)|\s{1})";

constexpr const char* kLetters = R"(\p{L}+)";
constexpr const char* kSignsAndLineBreaks = R"( ?[^\s\p{L}\p{N}]+[\r\n]*)";
constexpr const char* kSignsAndSlashes = R"( ?[^\s\p{L}\p{N}]+[\r\n/]*)";

std::string either(std::initializer_list<std::string_view> patterns) {
  return fmt::format("{}", fmt::join(patterns, "|"));
}

std::string llama3_pattern(std::string_view letters, std::string_view digits,
                           std::string_view signs = kSignsAndLineBreaks, std::string_view whitespace = kWhitespace) {
  return either({kContraction, kWordLead + std::string(letters), digits, signs, whitespace});
}

// `narrowing` goes inside the sets of letters.
std::string cased_words(bool has_contraction, std::string_view narrowing = "") {
  const std::string upper = fmt::format(R"([\p{{Lu}}\p{{Lt}}\p{{Lm}}\p{{Lo}}\p{{M}}{}])", narrowing);
  const std::string lower = fmt::format(R"([\p{{Ll}}\p{{Lm}}\p{{Lo}}\p{{M}}{}])", narrowing);
  return fmt::format("{0}{1}*{2}+{3}|{0}{1}+{2}*{3}", kWordLead, upper, lower,
                     has_contraction ? std::string(kContraction) + '?' : "");
}

struct KnownPattern {
  std::string_view step;
  std::string pattern;
  bool matches_everything = false;
  std::string_view second_step;  // for a pattern that takes two passes to follow in linear time
};

std::vector<KnownPattern> known_patterns() {
  return {
      {"gpt-2", kGpt2Pattern, true},
      {"llama3", llama3_pattern(kLetters, kThreeDigits), true},
      {"llama3", llama3_pattern(kLetters, kThreeDigits, kSignsAndLineBreaks, kHalvedWhitespace), true,
       "halved-whitespace"},
      {"qwen2", llama3_pattern(kLetters, kOneDigit), true},
      {"qwen35", llama3_pattern(R"([\p{L}\p{M}]+)", kOneDigit, R"( ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)"), true},
      {"minicpm5", llama3_pattern(kLetters, R"(\p{N}+)"), true},
      {"seed-coder", llama3_pattern(kLetters, kOneDigit, R"( ?[^\s\p{L}\p{N}\r\n]+)"), true},
      {"exaone-moe", llama3_pattern(R"((?:\p{L}\p{M}*(?: \p{L}\p{M}*)*)+)", kOneDigit, R"( ?[^\s\p{L}\p{N}]+[\r\n/]?)"),
       true},
      {"ufakzeka", either({std::string(kWordLead) + kLetters, kOneDigit, kSignsAndLineBreaks, kWhitespace}), true},
      {"tekken", either({cased_words(false), kOneDigit, kSignsAndSlashes, kWhitespace}), true},
      {"gpt-4o", either({cased_words(true), kThreeDigits, kSignsAndSlashes, kWhitespace}), true},
      {"youtu", either({cased_words(true), kOneDigit, kSignsAndSlashes, kWhitespace}), true},
      {"flint", either({cased_words(true), R"( ?[\p{P}\p{S}]+[\r\n]*)", kWhitespace})},
      {"kimi-k2",
       either({R"([\p{Han}]+)", cased_words(true, R"(&&[^\p{Han}])"), kThreeDigits, kSignsAndLineBreaks, kWhitespace}),
       true},
      {"bloom", kBloomWords},
      {"zonos3", either({kThreeDigits, R"( ?[^\s\p{L}\p{N}]{2,}[\r\n/]*)", R"( +(?!\S))"})},
      {"east-asian-runs", std::string(kEastAsianRuns) + kDeepSeekV3Ideographs},
      {"deepseek-v3", std::string(kDeepSeekV3Words) + kWhitespace},
      {"digit", kOneDigit},
      {"three-digits", kThreeDigits},
      {"digits", R"(\p{N}+)"},
      {"ascii-triples", "[0-9][0-9][0-9]"},
      {"line-break", R"([\r\n])"},
      {"ideographs", kDeepSeekV3Ideographs},
      {"wide", kDeepSeekIdeographs},
      {"spaced-letters", R"(\s?\p{L}+)"},
      {"spaced-cased-letters", fmt::format(R"(\s?[{}]+)", kDeepSeekLetters)},
      {"spaced-punctuation", R"(\s?\p{P}+)"},
      {"spaced-signs", kDeepSeekPunctuation},
      {"trailing-whitespace", R"(\s+$)"}};
}

// Models spell the same pattern in several ways. Gives the spelling of `known_patterns`.
std::string usual_spelling(std::string_view pattern) {
  static constexpr std::pair<std::string_view, std::string_view> kSynonyms[] = {
      {"\r", R"(\r)"},
      {"\n", R"(\n)"},
      {"'(?i:[sdmt]|ll|ve|re)", kContraction},
      {R"(\p{N}{1}|)", R"(\p{N}|)"},
      {R"(\s*[\r\n]|)", R"(\s*[\r\n]+|)"},
      // What follows these possessive repeats cannot match what they would give back.
      {R"([^\r\n\p{L}\p{N}]?+\p{L}+|)", R"([^\r\n\p{L}\p{N}]?\p{L}+|)"},
      {R"(\p{N}]++[\r\n]*)", R"(\p{N}]+[\r\n]*)"}};
  std::string usual;
  while (!pattern.empty()) {
    const auto* found =
        std::ranges::find_if(kSynonyms, [&](const auto& each) { return pattern.starts_with(each.first); });
    const bool is_synonym = found != std::end(kSynonyms);
    usual += is_synonym ? found->second : pattern.substr(0, 1);
    pattern.remove_prefix(is_synonym ? found->first.size() : 1);
  }
  // Only a single character of whitespace gets past the alternative before the last.
  return usual.ends_with(R"(|\s+(?!\S)|\s)") ? usual + '+' : usual;
}

// Each of these appends the names for one step, and says whether it knows that step.

bool append_split(const Json& split, bool has_spaces, Steps& steps) {
  // Gemma splits at spaces when none is left.
  if (split["pattern"]["String"].string_or("") == " ") return !has_spaces && !split["invert"].flag_or(false);
  const std::vector<KnownPattern> patterns = known_patterns();
  const std::string pattern = usual_spelling(split["pattern"]["Regex"].string_or(""));
  const auto known = std::ranges::find(patterns, pattern, &KnownPattern::pattern);
  if (known == patterns.end()) return false;
  steps.emplace_back(known->step);
  if (!known->second_step.empty()) steps.emplace_back(known->second_step);
  // `$` also matches at the end of a line, and that step knows only the end of its piece.
  if (steps.back() == "trailing-whitespace" && steps.front() != "line-break") return false;
  const std::string& behavior = split["behavior"].string();
  return behavior == "Isolated" ||
         (behavior == "Removed" && split["invert"].flag_or(false) && known->matches_everything);
}

bool append_byte_level(const Json& step, Steps& steps) {
  if (std::ranges::count(steps, "bytes") > 0) return false;
  if (step["add_prefix_space"].flag_or(true)) steps.emplace_back("prefix-space");
  if (step["use_regex"].flag_or(true)) steps.emplace_back("gpt-2");
  steps.emplace_back("bytes");
  return true;
}

bool append_metaspace(const Json& step, Steps& steps) {
  const std::string scheme =
      step["add_prefix_space"].flag_or(true) ? step["prepend_scheme"].string_or("always") : "never";
  steps.emplace_back("mark-spaces");
  if (scheme != "never") steps.emplace_back(scheme == "first" ? "prefix-mark-first" : "prefix-mark");
  if (step["split"].flag_or(true)) steps.emplace_back("split-at-marks");
  return step["replacement"].string_or("") == gguf::tokenizer_keys::kSpaceMark &&
         (scheme == "always" || scheme == "first" || scheme == "never");
}

bool append_step(const Json& step, bool has_spaces, Steps& steps) {
  const std::string type = step["type"].string_or("");
  if (type == "Split") return append_split(step, has_spaces, steps);
  if (type == "ByteLevel") return append_byte_level(step, steps);
  if (type == "Metaspace") return append_metaspace(step, steps);
  if (type == "Digits") {
    steps.emplace_back(step["individual_digits"].flag_or(false) ? "digit" : "digits");
    return true;
  }
  const std::string behavior = step["behavior"].string_or("Isolated");
  steps.emplace_back(behavior == "Isolated" ? "sign" : "signs");
  return type == "Punctuation" && (behavior == "Isolated" || behavior == "Contiguous");
}

}  // namespace

Steps read_pre_tokenizer(const Json& pre_tokenizer, bool has_spaces) {
  Steps steps;
  for (const Json& step : flatten_steps(pre_tokenizer, "pretokenizers")) {
    if (!append_step(step, has_spaces, steps)) refuse_pre_tokenizer(step);
  }
  return steps;
}

std::optional<std::string> llama_cpp_name(const Steps& steps, bool ignores_merges) {
  struct Family {
    const char* name;
    std::string_view steps;
    bool may_ignore_merges = false;  // gpt-4o's models do, and llama.cpp runs them without
  };
  static constexpr Family kFamilies[] = {
      {"gpt-2", "gpt-2 bytes"},
      {"smollm", "digit gpt-2 bytes"},
      {"llama-bpe", "llama3 bytes", true},
      {"qwen2", "qwen2 bytes"},
      {"qwen35", "qwen35 bytes"},
      {"tekken", "tekken bytes", true},
      {"gpt-4o", "gpt-4o bytes", true},
      {"kimi-k2", "kimi-k2 bytes", true},
      {"jais-2", "llama3 halved-whitespace bytes"},
      {"minicpm5", "three-digits minicpm5 bytes", true},
      {"seed-coder", "seed-coder bytes"},
      {"ufakzeka", "ufakzeka bytes"},
      {"exaone-moe", "exaone-moe bytes"},
      {"youtu", "east-asian-runs youtu bytes", true},
      {"flint", "three-digits ideographs flint bytes"},
      {"bloom", "bloom bytes"},
      {"zonos3", "zonos3 bytes"},
      {"deepseek-v3", "three-digits ideographs deepseek-v3 bytes"},
      {"deepseek-coder", "line-break spaced-letters spaced-punctuation wide digit bytes"},
      // No token of this family holds two digits, so either way to cut them gives the same ids.
      {"deepseek-llm", "line-break spaced-cased-letters spaced-signs trailing-whitespace wide digit bytes"},
      {"deepseek-llm", "line-break spaced-cased-letters spaced-signs trailing-whitespace wide digits bytes"},
      {"falcon", "signs gpt-2 bytes digits ascii-triples"}};
  const std::string joined = fmt::format("{}", fmt::join(steps, " "));
  for (const Family& family : kFamilies) {
    if (family.steps == joined && (family.may_ignore_merges || !ignores_merges)) return family.name;
  }
  return std::nullopt;
}

}  // namespace hunch::hub
