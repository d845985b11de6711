#include "hub/convert/pre_tokenizer.h"

#include <vector>

#include "base/error.h"

namespace hunch::hub {
namespace {

// Steps are compared as text: a splitting step is its pattern, and the others have these names.
using Steps = std::vector<std::string>;
constexpr const char* kBytes = "<bytes>";
constexpr const char* kEachDigit = "<each digit>";
constexpr const char* kUnknown = "<unknown>";

// ByteLevel has this pattern built in.
constexpr const char* kGpt2Pattern = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// Llama 3 and Qwen2 differ only in how many digits make a word.
std::string llama3_pattern(std::string_view digits) {
  return R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|)" + std::string(digits) +
         R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
}

void append_steps(const Json& step, Steps& steps) {
  const std::string type = step["type"].string_or("");
  if (type == "Sequence") {
    const Json parts = step["pretokenizers"];
    for (size_t i = 0; i < parts.size(); ++i) append_steps(parts.at(i), steps);
  } else if (type == "ByteLevel" && !step["add_prefix_space"].flag_or(true)) {
    if (step["use_regex"].flag_or(true)) steps.emplace_back(kGpt2Pattern);
    steps.emplace_back(kBytes);
  } else if (type == "Digits" && step["individual_digits"].flag_or(false)) {
    steps.emplace_back(kEachDigit);
  } else if (type == "Split") {
    // These patterns match every character, so keeping only the matches is the same as isolating them.
    const std::string keeps_matches = step["invert"].flag_or(false) ? "Removed" : "Isolated";
    const bool known = step["behavior"].string() == keeps_matches;
    steps.push_back(known ? step["pattern"]["Regex"].string_or(kUnknown) : kUnknown);
  } else {
    steps.emplace_back(kUnknown);
  }
}

std::string name_of(const Json& pre_tokenizer) {
  Steps steps;
  append_steps(pre_tokenizer, steps);
  if (steps == Steps{kGpt2Pattern, kBytes}) return "gpt-2";
  if (steps == Steps{kEachDigit, kGpt2Pattern, kBytes}) return "smollm";
  if (steps == Steps{llama3_pattern(R"(\p{N}{1,3})"), kBytes}) return "llama-bpe";
  if (steps == Steps{llama3_pattern(R"(\p{N})"), kBytes}) return "qwen2";
  fail(ErrorKind::unsupported, "the pre-tokenizer is none of smollm, gpt-2, llama-bpe and qwen2: {}",
       pre_tokenizer.excerpt());
}

void expect_plain_bpe(const Json& model) {
  const std::string type = model["type"].string_or("BPE");
  if (type != "BPE" || model["byte_fallback"].flag_or(false)) {
    fail(ErrorKind::unsupported, "the tokenizer is {}, and hunch converts only byte-level BPE",
         type == "BPE" ? "SentencePiece BPE" : type);
  }
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model[affix].string_or("").empty()) fail(ErrorKind::unsupported, "the tokenizer's {} is not supported", affix);
  }
}

}  // namespace

std::string pre_tokenizer_name(const Json& tokenizer) {
  expect_plain_bpe(tokenizer["model"]);
  std::string name = name_of(tokenizer["pre_tokenizer"]);
  if (name != "llama-bpe" && tokenizer["model"]["ignore_merges"].flag_or(false)) {
    fail(ErrorKind::unsupported, "the tokenizer's ignore_merges is not supported with the pre-tokenizer {}", name);
  }
  // GGUF has no normalizers. Qwen2's NFC is let through, as its published GGUF files all go without it.
  const Json normalizer = tokenizer["normalizer"];
  const std::string type = normalizer["type"].string_or("");
  const bool does_nothing = !normalizer || (type == "Sequence" && normalizer["normalizers"].size() == 0);
  if (!does_nothing && !(name == "qwen2" && type == "NFC")) {
    fail(ErrorKind::unsupported, "the tokenizer's normalizer is not supported: {}", normalizer.excerpt());
  }
  return name;
}

}  // namespace hunch::hub
