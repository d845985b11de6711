#include "hub/convert/tokenizer_json.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "gguf/tokenizer_keys.h"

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

// Older files hold a merge as "left right", and newer ones as a pair. Of a repeated one, tokenizers keeps the last.
gguf::Value::Strings read_merges(const Json& merges) {
  gguf::Value::Strings texts;
  texts.reserve(merges.size());  // so that the views below stay valid
  std::unordered_set<std::string_view> seen(merges.size());
  for (size_t i = merges.size(); i-- > 0;) {
    const Json merge = merges.at(i);
    texts.push_back(merge.is_array() ? merge.at(0).string() + ' ' + merge.at(1).string() : merge.string());
    if (std::ranges::count(texts.back(), ' ') != 1) {
      fail(ErrorKind::bad_file, "the tokenizer's merge {} is not two tokens without spaces", merge.excerpt());
    }
    if (!seen.insert(texts.back()).second) texts.pop_back();
  }
  std::ranges::reverse(texts);
  return texts;
}

}  // namespace

bool has_vocab(const Json& tokenizer) { return static_cast<bool>(tokenizer["model"]["vocab"]); }

bool is_byte_level(const Json& tokenizer) {
  const auto spells_bytes = [](const Json& step) { return step["type"].string_or("") == "ByteLevel"; };
  return tokenizer && (!tokenizer["model"]["byte_fallback"].flag_or(false) ||
                       std::ranges::any_of(flatten_steps(tokenizer["pre_tokenizer"], "pretokenizers"), spells_bytes));
}

void expect_plain_bpe(const Json& model) {
  const std::string type = model["type"].string_or("BPE");
  if (type != "BPE")
    fail(ErrorKind::unsupported, "the tokenizer is {}, and hunch converts BPE, WordPiece and Unigram", type);
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model[affix].string_or("").empty()) fail(ErrorKind::unsupported, "the tokenizer's {} is not supported", affix);
  }
  if (model["dropout"].real_or(0, 0, 1) > 0) fail(ErrorKind::unsupported, "the tokenizer's dropout is not supported");
}

void write_bpe_model(const Json& model, const Vocabulary& vocabulary, gguf::Metadata& metadata) {
  using namespace gguf::tokenizer_keys;
  metadata.set_strings("tokenizer.ggml.merges", read_merges(model["merges"]));
  metadata.set_string(kMergeOrder, "rank");
  metadata.set_flag(kIgnoreMerges, model["ignore_merges"].flag_or(false));
  metadata.set_flag(gguf::tokenizer_keys::kByteFallback, model["byte_fallback"].flag_or(false));
  metadata.set_flag(kFuseUnknown, model["fuse_unk"].flag_or(false));
  if (const auto unknown = vocabulary.find(model["unk_token"]))
    metadata.set_u32(gguf::tokenizer_keys::kUnknownId, *unknown);
}

gguf::Value::Strings read_normalizer(const Json& normalizer) {
  gguf::Value::Strings fields;
  for (const Json& step : flatten_steps(normalizer, "normalizers")) {
    const std::string type = step["type"].string_or("");
    if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD" || type == "Lowercase") {
      fields.push_back(type);
    } else if (type == "Prepend") {
      fields.insert(fields.end(), {type, step["prepend"].string()});
    } else if (type == "Replace" && !step["pattern"]["String"].string_or("").empty()) {
      fields.insert(fields.end(), {type, step["pattern"]["String"].string(), step["content"].string()});
    } else if (type == "Strip") {
      if (step["strip_left"].flag_or(true)) fields.emplace_back("StripLeft");
      if (step["strip_right"].flag_or(true)) fields.emplace_back("StripRight");
    } else {
      fail(ErrorKind::unsupported, "the tokenizer's normalizer is not supported: {} {}", type, step.excerpt());
    }
  }
  return fields;
}

void write_steps(gguf::Value::Strings normalizer, gguf::Value::Strings pre_tokenizer, gguf::Metadata& metadata) {
  if (!normalizer.empty()) metadata.set_strings(gguf::tokenizer_keys::kNormalizer, std::move(normalizer));
  if (!pre_tokenizer.empty()) metadata.set_strings(gguf::tokenizer_keys::kPreTokenizer, std::move(pre_tokenizer));
}

std::vector<Json> flatten_steps(const Json& step, std::string_view list_key) {
  std::vector<Json> steps;
  append_steps(step, list_key, steps);
  return steps;
}

void refuse_pre_tokenizer(const Json& pre_tokenizer) {
  fail(ErrorKind::unsupported, "the pre-tokenizer is none of those that hunch knows: {}", pre_tokenizer.excerpt());
}

}  // namespace hunch::hub
