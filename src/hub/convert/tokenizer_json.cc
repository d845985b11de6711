#include "hub/convert/tokenizer_json.h"

#include <algorithm>

#include "base/error.h"

namespace hunch::hub {
namespace {

constexpr size_t kMaxSteps = 64;

void append_steps(const Json& step, std::string_view list_key, std::vector<Json>& steps) {
  if (step["type"].string_or("") == "Sequence") {
    const Json parts = step[list_key];
    for (size_t i = 0; i < parts.size(); ++i) append_steps(parts.at(i), list_key, steps);
  } else if (step) {
    if (steps.size() == kMaxSteps)
      fail(ErrorKind::unsupported, "the tokenizer has more than {} {}", kMaxSteps, list_key);
    steps.push_back(step);
  }
}

}  // namespace

void expect_plain_bpe(const Json& model) {
  const std::string type = model["type"].string_or("BPE");
  if (type != "BPE") fail(ErrorKind::unsupported, "the tokenizer is {}, and hunch converts only BPE", type);
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model[affix].string_or("").empty()) fail(ErrorKind::unsupported, "the tokenizer's {} is not supported", affix);
  }
}

// Older files hold a merge as "left right", and newer ones as a pair.
gguf::Value::Strings read_merges(const Json& merges) {
  gguf::Value::Strings texts(merges.size());
  for (size_t i = 0; i < texts.size(); ++i) {
    const Json merge = merges.at(i);
    texts[i] = merge.is_array() ? merge.at(0).string() + ' ' + merge.at(1).string() : merge.string();
    if (std::ranges::count(texts[i], ' ') != 1) {
      fail(ErrorKind::bad_file, "the tokenizer's merge {} is not two tokens without spaces", merge.excerpt());
    }
  }
  return texts;
}

std::vector<Json> flatten_steps(const Json& step, std::string_view list_key) {
  std::vector<Json> steps;
  append_steps(step, list_key, steps);
  return steps;
}

void refuse_normalizer(const Json& normalizer) {
  fail(ErrorKind::unsupported, "the tokenizer's normalizer is not supported: {}", normalizer.excerpt());
}

void refuse_pre_tokenizer(const Json& pre_tokenizer) {
  fail(ErrorKind::unsupported, "the pre-tokenizer is none of those that hunch knows: {}", pre_tokenizer.excerpt());
}

}  // namespace hunch::hub
