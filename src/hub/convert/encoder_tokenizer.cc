#include "hub/convert/encoder_tokenizer.h"

#include <algorithm>
#include <cfloat>
#include <unordered_set>

#include "base/error.h"
#include "gguf/tokenizer_keys.h"
#include "hub/convert/added_tokens.h"
#include "hub/convert/base64.h"
#include "hub/convert/pre_tokenizer.h"
#include "hub/convert/tokenizer_json.h"

namespace hunch::hub {
namespace {

namespace own_keys = gguf::tokenizer_keys;
using StepNames = gguf::Value::Strings;

// Early files do not name the type of their model.
std::string subword_type(const Json& model) {
  if (model["type"]) return model["type"].string();
  if (model["vocab"].is_array()) return "Unigram";
  return model["max_input_chars_per_word"] ? "WordPiece" : "BPE";
}

bool has_step(const StepNames& steps, std::string_view name) { return std::ranges::count(steps, name) > 0; }

// As in transformers, BertTokenizer's settings override the step's own.
void append_bert_normalizer(const Json& step, const TokenizerFiles& files, StepNames& steps) {
  const auto setting = [&](const char* in_settings, const char* in_step) {
    return files.settings[in_settings] && files.settings_change_steps() ? files.settings[in_settings] : step[in_step];
  };
  const bool lowers = setting("do_lower_case", "lowercase").flag_or(true);
  if (step["clean_text"].flag_or(true)) steps.emplace_back("CleanText");
  if (setting("tokenize_chinese_chars", "handle_chinese_chars").flag_or(true)) steps.emplace_back("SpaceIdeographs");
  if (setting("strip_accents", "strip_accents").flag_or(lowers))
    steps.insert(steps.end(), {"NFD", "StripNonspacingMarks"});
  if (lowers) steps.emplace_back("Lowercase");
}

void write_character_map(const Json& step, gguf::Metadata& metadata) {
  const std::optional<std::string> bytes = from_base64(step["precompiled_charsmap"].string_or(""));
  if (!bytes) fail(ErrorKind::bad_file, "the tokenizer's precompiled_charsmap is not Base64");
  if (bytes->empty()) return;
  gguf::Value::Integers values;
  for (const char byte : *bytes) values.push_back(static_cast<uint8_t>(byte));
  metadata.set(own_keys::kCharacterMap, {gguf::ValueType::u8, /*is_array=*/true, std::move(values)});
}

StepNames convert_encoder_normalizer(const TokenizerFiles& files, gguf::Metadata& metadata) {
  StepNames steps;
  for (const Json& step : flatten_steps(files.tokenizer["normalizer"], "normalizers")) {
    const std::string type = step["type"].string_or("");
    if (type == "BertNormalizer") {
      append_bert_normalizer(step, files, steps);
    } else if (type == "Precompiled" && !has_step(steps, type)) {
      write_character_map(step, metadata);
      steps.push_back(type);
    } else if (type == "Replace" && step["pattern"]["Regex"].string_or("") == " {2,}") {
      steps.insert(steps.end(), {"ReplaceSpaceRuns", step["content"].string()});
    } else {
      std::ranges::move(read_normalizer(step), std::back_inserter(steps));
    }
  }
  return steps;
}

// `needed` is the step without which GGUF's spelling of the pieces would be wrong.
StepNames read_encoder_pre_tokenizer(const Json& pre_tokenizer, std::string_view needed) {
  StepNames steps;
  for (const Json& step : flatten_steps(pre_tokenizer, "pretokenizers")) {
    const std::string type = step["type"].string_or("");
    if (type == "BertPreTokenizer" || type == "WhitespaceSplit") {
      steps.emplace_back(type == "WhitespaceSplit" ? "between-whitespace" : "bert-words");
    } else {
      std::ranges::move(read_pre_tokenizer(step, /*has_spaces=*/true), std::back_inserter(steps));
    }
  }
  if (!has_step(steps, needed) || has_step(steps, "bytes")) refuse_pre_tokenizer(pre_tokenizer);
  return steps;
}

// Lays the added tokens over the model's own, and sets the roles. An encoder's config.json often has the ids of
// another vocabulary, so it does not count.
void add_encoder_specials(const TokenizerFiles& files, Token unknown, Vocabulary& vocabulary,
                          gguf::Metadata& metadata) {
  const auto& entries = vocabulary.entries();
  const auto is_used = [](const Vocabulary::Entry& entry) { return entry.type != TokenType::unused; };
  metadata.set_u32(own_keys::kPieceCount, entries.rend() - std::find_if(entries.rbegin(), entries.rend(), is_used));
  const Json none = Json::parse("null", "nothing");
  add_listed_tokens(none, files, vocabulary);
  set_special_tokens(vocabulary, {files.tokenizer, files.settings, none, none}, {}, metadata);
  metadata.set_u32("tokenizer.ggml.unknown_token_id", unknown);
  if (const auto last = metadata.integer("tokenizer.ggml.eos_token_id"))
    metadata.set_u32("tokenizer.ggml.seperator_token_id", *last);
  if (const auto mask = vocabulary.find(files.settings["mask_token"]))
    metadata.set_u32("tokenizer.ggml.mask_token_id", *mask);
}

// text/tokenizer/word_piece.cc reads these spellings.
void respell_word_pieces(Vocabulary& vocabulary) {
  for (Vocabulary::Entry& entry : vocabulary.entries()) {
    if (entry.type != TokenType::normal && entry.type != TokenType::user_defined) continue;
    if (entry.type == TokenType::user_defined || !entry.text.starts_with("##") || entry.text == "##") {
      entry.text.insert(0, own_keys::kSpaceMark);
    } else if (!entry.text.starts_with("##\u2581")) {
      entry.text.erase(0, 2);
    }
  }
}

void convert_word_piece(const TokenizerFiles& files, Vocabulary& vocabulary, gguf::Metadata& metadata) {
  const Json model = files.tokenizer["model"];
  if (model["continuing_subword_prefix"].string_or("##") != "##")
    fail(ErrorKind::unsupported, "the WordPiece tokenizer's continuing_subword_prefix is not ##");
  const StepNames normalizer = convert_encoder_normalizer(files, metadata);
  write_steps(normalizer, read_encoder_pre_tokenizer(files.tokenizer["pre_tokenizer"], "bert-words"), metadata);
  vocabulary.add_normal_tokens(model["vocab"]);
  const std::optional<Token> unknown = vocabulary.find(model["unk_token"]);
  if (!unknown) fail(ErrorKind::bad_file, "the WordPiece tokenizer's unk_token is not in its vocabulary");
  add_encoder_specials(files, *unknown, vocabulary, metadata);
  respell_word_pieces(vocabulary);
  metadata.set_string("tokenizer.ggml.model", "bert");
  metadata.set_string(own_keys::kMergeOrder, "wordpiece");
  metadata.set_u32(own_keys::kMaxWordCharacters, model["max_input_chars_per_word"].integer_or(100, 0, INT32_MAX));
  metadata.set_flag(own_keys::kLowercase, has_step(normalizer, "Lowercase"));
  metadata.set_flag(own_keys::kStripAccents, has_step(normalizer, "StripNonspacingMarks"));
  metadata.set_flag("tokenizer.ggml.add_sep_token", false);  // EOS alone separates a pair
}

// Gives the scores by id. Of a repeated piece, tokenizers uses the last.
gguf::Value::Reals add_scored_pieces(const Json& pieces, Vocabulary& vocabulary) {
  gguf::Value::Reals scores(pieces.size());
  std::unordered_set<std::string_view> seen(scores.size());
  for (auto id = std::ssize(scores); id-- > 0;) {
    const Json piece = pieces.at(id);
    const std::string& text = piece.at(0).string();
    scores[id] = piece.at(1).real(-FLT_MAX, FLT_MAX);
    Vocabulary::Entry& entry = vocabulary.entry(id);
    if (!text.empty() && seen.insert(text).second) entry = {text, TokenType::normal};
  }
  return scores;
}

void write_unigram_scores(gguf::Value::Reals scores, Vocabulary& vocabulary, gguf::Metadata& metadata) {
  scores.resize(vocabulary.entries().size());
  bool are_floats = true;
  for (Token id = 0; id < std::ssize(scores); ++id) {
    vocabulary.entry(id).score = static_cast<float>(scores[id]);
    are_floats = are_floats && vocabulary.entry(id).score == scores[id];
  }
  vocabulary.write_scores(metadata);
  if (!are_floats) metadata.set(own_keys::kExactScores, {gguf::ValueType::f64, /*is_array=*/true, std::move(scores)});
}

void convert_unigram(const TokenizerFiles& files, Vocabulary& vocabulary, gguf::Metadata& metadata) {
  const Json model = files.tokenizer["model"];
  if (model["byte_fallback"].flag_or(false) || !model["unk_id"])
    fail(ErrorKind::unsupported, "a Unigram tokenizer with byte_fallback, or without unk_id, is not supported");
  const StepNames normalizer = convert_encoder_normalizer(files, metadata);
  const StepNames steps = read_encoder_pre_tokenizer(files.tokenizer["pre_tokenizer"], "mark-spaces");
  write_steps(normalizer, steps, metadata);
  gguf::Value::Reals scores = add_scored_pieces(model["vocab"], vocabulary);
  const auto unknown = static_cast<Token>(model["unk_id"].integer(0, std::ssize(scores) - 1));
  add_encoder_specials(files, unknown, vocabulary, metadata);
  write_unigram_scores(std::move(scores), vocabulary, metadata);
  metadata.set_string("tokenizer.ggml.model", "t5");
  metadata.set_string(own_keys::kMergeOrder, "unigram");
  metadata.set_flag("tokenizer.ggml.add_space_prefix",
                    has_step(steps, "prefix-mark") || has_step(steps, "prefix-mark-first"));
  metadata.set_flag(own_keys::kRemovesExtraSpaces,
                    has_step(steps, "between-whitespace") || has_step(normalizer, "ReplaceSpaceRuns"));
  metadata.set_flag("tokenizer.ggml.add_sep_token", true);  // EOS and this separate a pair
}

}  // namespace

bool is_encoder_tokenizer(const Json& tokenizer) {
  const std::string type = subword_type(tokenizer["model"]);
  return type == "WordPiece" || type == "Unigram";
}

void convert_encoder_tokenizer(const TokenizerFiles& files, Vocabulary vocabulary, gguf::Metadata& metadata) {
  const bool is_unigram = subword_type(files.tokenizer["model"]) == "Unigram";
  is_unigram ? convert_unigram(files, vocabulary, metadata) : convert_word_piece(files, vocabulary, metadata);
  metadata.set_string("tokenizer.ggml.pre", "default");
  vocabulary.write_texts_and_types(metadata);
  vocabulary.write_added_tokens(metadata);
}

}  // namespace hunch::hub
