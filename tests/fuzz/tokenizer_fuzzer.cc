// The input is a vocabulary and a text: a byte for the family, a byte of options, and then fields between 0x1e bytes.
// The last field is the text. Each other one is a byte for its type and score, and a token or, with a space, a merge.
// For the type t5, a character map may come before the fields, and ends at a 0x1d byte.
// First of all may come the steps of a converted file's normalizer and pre-tokenizer, a byte each, and a 0x1c byte.

#include <cstdlib>
#include <set>
#include <utility>

#include "gguf/tokenizer_keys.h"
#include "hunch/error.h"
#include "text/tokenizer/byte_spelling.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/tokenizer.h"

namespace {

using namespace hunch;

constexpr const char* kFamilies[][2] = {
    {"llama", ""},
    {"gemma4", ""},
    {"gpt2", "default"},
    {"gpt2", "smollm"},
    {"gpt2", "llama3"},
    {"gpt2", "qwen35"},
    {"gpt2", "tekken"},
    {"gpt2", "gpt-4o"},
    {"gpt2", "spark2_5"},
    {"gpt2", "deepseek-v3"},
    {"gpt2", "deepseek-llm"},
    {"gpt2", "deepseek-coder"},
    {"gpt2", "viking"},
    {"gpt2", "sarvam-moe"},
    {"gpt2", "laguna"},
    {"gpt2", "jina-v2-de"},
    {"gpt2", "afmoe"},
    {"gpt2", "chameleon"},
    {"gpt2", "exaone-moe"},
    {"gpt2", "jais-2"},
    {"gpt2", "kimi-k2"},
    {"gpt2", "superbpe"},
    {"gpt2", "youtu"},
    {"gpt2", "zonos3"},
    {"bert", ""},
    {"t5", ""},
};

// Leaves only the text in `input`.
gguf::Metadata take_vocabulary(std::string_view& input, const char* type, const char* pre) {
  gguf::Value::Strings tokens, merges;
  gguf::Value::Integers types, scores;
  std::set<std::string> seen;
  const auto add = [&](const std::string& token, int traits) {
    if (!seen.insert(token).second) return;
    tokens.push_back(token);
    types.push_back(traits % 8);
    scores.push_back(traits / 8 - 16);
  };
  for (size_t end = 0; (end = input.find('\x1e', 1)) != input.npos; input.remove_prefix(end + 1)) {
    std::string field(input.substr(1, end - 1));
    if (const size_t space = field.find(' ', 1); space != field.npos) {
      merges.push_back(field);
      field.erase(space, 1);
    }
    add(field, static_cast<uint8_t>(input[0]));
  }
  for (const char byte : input) add(text::spell_bytes({&byte, 1}), 1);

  gguf::Metadata metadata;
  metadata.set_string("tokenizer.ggml.model", type);
  metadata.set_string("tokenizer.ggml.pre", pre);
  metadata.set_strings("tokenizer.ggml.tokens", tokens);
  metadata.set_strings("tokenizer.ggml.merges", merges);
  metadata.set_i32s("tokenizer.ggml.token_type", types);
  metadata.set_i32s("tokenizer.ggml.scores", scores);
  return metadata;
}

// Leaves what follows the map in `input`.
gguf::Value take_character_map(std::string_view& input) {
  gguf::Value::Integers bytes;
  if (const size_t end = input.rfind('\x1d'); end != input.npos) {
    bytes.assign(input.begin(), input.begin() + end);
    input.remove_prefix(end + 1);
  }
  return {gguf::ValueType::i8, /*is_array=*/true, std::move(bytes)};
}

// What WordPiece and Unigram need beyond BPE's keys.
void add_encoder_keys(gguf::Metadata& metadata, const gguf::Value& character_map, bool joins_spaces) {
  using namespace gguf::tokenizer_keys;
  const gguf::Value::Integers scores = *metadata.integers("tokenizer.ggml.scores");
  metadata.set("tokenizer.ggml.scores",
               {gguf::ValueType::f32, /*is_array=*/true, gguf::Value::Reals(scores.begin(), scores.end())});
  metadata.set_u32("tokenizer.ggml.unknown_token_id", 0);
  metadata.set(kCharacterMap, character_map);
  metadata.set_flag(kRemovesExtraSpaces, joins_spaces);
  if (!metadata.string(kMergeOrder)) return;
  const bool is_bert = metadata.string("tokenizer.ggml.model") == "bert";
  metadata.set_string(kMergeOrder, is_bert ? "wordpiece" : "unigram");
  if (is_bert) {
    metadata.set_strings(kNormalizer, {"CleanText", "SpaceIdeographs", "NFD", "StripNonspacingMarks"});
    metadata.set_strings(kPreTokenizer, {"bert-words"});
  } else {
    metadata.set_strings(kNormalizer, {"Precompiled", "ReplaceSpaceRuns", " "});
    metadata.set_strings(kPreTokenizer, {"between-whitespace", "mark-spaces", "prefix-mark", "split-at-marks"});
  }
}

// Makes it a file of hunch's converter, in which every token that is not normal is added, with its score as its flags.
void add_converted_keys(gguf::Metadata& metadata, bool composes) {
  using namespace gguf::tokenizer_keys;
  gguf::Value::Integers ids, flags;
  const gguf::Value::Integers& types = *metadata.integers("tokenizer.ggml.token_type");
  for (size_t id = 0; id < types.size(); ++id) {
    if (types[id] == 1) continue;
    ids.push_back(static_cast<int64_t>(id));
    flags.push_back(metadata.integers("tokenizer.ggml.scores")->at(id) + 16);
  }
  const bool is_byte_level = metadata.string("tokenizer.ggml.model") == "gpt2";
  metadata.set_string(kMergeOrder, metadata.string("tokenizer.ggml.model") == "llama" ? "score" : "rank");
  metadata.set_strings(kNormalizer,
                       {"StripLeft", composes ? "NFKC" : "NFD", "Lowercase", "Prepend", "a", "StripRight"});
  metadata.set_strings(kPreTokenizer, is_byte_level ? gguf::Value::Strings{"gpt-4o", "bytes"}
                                                    : gguf::Value::Strings{"mark-spaces", "prefix-mark-first"});
  metadata.set_i32s(kAddedIds, ids);
  metadata.set_i32s(kAddedFlags, flags);
}

// Leaves what follows the steps in `input`.
std::string_view take_steps(std::string_view& input) {
  constexpr size_t kMostSteps = 8;
  const size_t end = input.find('\x1c');
  return end > kMostSteps ? "" : std::exchange(input, input.substr(end + 1)).substr(0, end);
}

void set_steps(gguf::Metadata& metadata, std::string_view codes) {
  static const gguf::Value::Strings kNormalizers[] = {{"NFC"},
                                                      {"NFD"},
                                                      {"NFKC"},
                                                      {"NFKD"},
                                                      {"Lowercase"},
                                                      {"Replace", "a", ""},
                                                      {"Replace", " ", "\u2581"},
                                                      {"Prepend", "\u2581"},
                                                      {"StripLeft"},
                                                      {"StripRight"},
                                                      {"CleanText"},
                                                      {"SpaceIdeographs"},
                                                      {"StripNonspacingMarks"},
                                                      {"ReplaceSpaceRuns", " "},
                                                      {"Precompiled"},
                                                      {"PrecompiledLongest"}};
  constexpr const char* kPreTokenizers[] = {
      "split-at-marks", "between-whitespace", "bert-words",        "bytes", "prefix-space",
      "mark-spaces",    "prefix-mark",        "prefix-mark-first", "qwen2", "digits"};
  gguf::Value::Strings normalizer, pre_tokenizer;
  for (const uint8_t code : codes) {
    const gguf::Value::Strings& fields = kNormalizers[code % std::size(kNormalizers)];
    if (code < 128) normalizer.insert(normalizer.end(), fields.begin(), fields.end());
    if (code >= 128) pre_tokenizer.emplace_back(kPreTokenizers[code % std::size(kPreTokenizers)]);
  }
  metadata.set_strings(gguf::tokenizer_keys::kNormalizer, normalizer);
  metadata.set_strings(gguf::tokenizer_keys::kPreTokenizer, pre_tokenizer);
}

void expect_composing_loses_nothing(std::string_view bytes) {
  static const text::Normalizer kComposes(gguf::Value::Strings{"NFC"}), kDecomposes(gguf::Value::Strings{"NFD"});
  if (kDecomposes.apply(kComposes.apply(bytes)) != kDecomposes.apply(bytes)) std::abort();
}

void expect_words_cover(std::string_view pre, std::string_view bytes) {
  const std::vector<text::Char> chars = text::decode_chars(bytes);
  const text::Char* next = chars.data();
  text::Pretokenizer::named(pre).split(chars, [&](text::Chars word) {
    if (word.empty() || word.data() != next) std::abort();
    next += word.size();
  });
  if (next != chars.data() + chars.size()) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size < 2) return 0;
  const char* const* family = kFamilies[data[0] % std::size(kFamilies)];
  const auto is_on = [&](int bit) { return (data[1] >> bit & 1) != 0; };
  std::string_view input(reinterpret_cast<const char*>(data + 2), size - 2);
  const std::string_view type = family[0];
  const std::string_view steps = take_steps(input);
  std::string_view no_map;
  const gguf::Value character_map = take_character_map(type == "t5" ? input : no_map);
  gguf::Metadata metadata = take_vocabulary(input, family[0], family[1]);
  metadata.set_string("general.name", is_on(2) ? "phi3" : "modern-bert");
  metadata.set_flag("tokenizer.ggml.add_eos_token", is_on(3));
  if (is_on(6)) add_converted_keys(metadata, is_on(7));
  if (type == "bert" || type == "t5") add_encoder_keys(metadata, character_map, is_on(7));
  if (!steps.empty()) set_steps(metadata, steps);
  expect_composing_loses_nothing(input);
  if (*family[1] != '\0') expect_words_cover(family[1], input);
  try {
    const text::Tokenizer tokenizer(metadata);
    const auto veto = [&](Token /*token*/, size_t offset) { return is_on(4) && offset % 3 == 0; };
    tokenizer.decode(tokenizer.encode(input, {is_on(0), is_on(1)}, veto), is_on(5));
  } catch (const Error&) {  // any other exception is a finding
  }
  return 0;
}
