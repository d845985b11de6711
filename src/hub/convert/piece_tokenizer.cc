#include "hub/convert/piece_tokenizer.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "gguf/tokenizer_keys.h"
#include "hub/convert/added_tokens.h"
#include "hub/convert/merge_scores.h"
#include "hub/convert/pre_tokenizer.h"
#include "hub/convert/sentencepiece_model.h"
#include "hub/convert/tokenizer_json.h"
#include "hub/files.h"
#include "hub/model_folder.h"

namespace hunch::hub {
namespace {

using gguf::tokenizer_keys::kSpaceMark;
using Entry = Vocabulary::Entry;

// Gemma 4's replies hold these, so they must print although they are flagged special.
constexpr std::array<std::string_view, 7> kPrintedMarkers = {
    "<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<|tool_response>", "<tool_response|>", "<|\"|>"};

// What happens to a text before its characters are merged, as the values of tokenizer_keys.
struct SpaceSteps {
  gguf::Value::Strings normalizer;
  gguf::Value::Strings pre_tokenizer;

  // Where the normalizer's `fields` start, or its end.
  auto find(const gguf::Value::Strings& fields) const {
    return std::search(normalizer.begin(), normalizer.end(), fields.begin(), fields.end());
  }
  bool prepends_mark() const { return find(prepend_mark()) != normalizer.end(); }
  bool replaces_spaces() const { return find(replace_spaces()) != normalizer.end(); }
  bool adds_space() const { return prepends_mark() || std::ranges::any_of(pre_tokenizer, is_prefix); }

  void drop_leading_space() {
    if (const auto step = find(prepend_mark()); step != normalizer.end()) normalizer.erase(step, step + 2);
    std::erase_if(pre_tokenizer, is_prefix);
  }

  static bool is_prefix(const std::string& step) { return step.starts_with("prefix-mark"); }
  static gguf::Value::Strings prepend_mark() { return {"Prepend", std::string(kSpaceMark)}; }
  static gguf::Value::Strings replace_spaces() { return {"Replace", " ", std::string(kSpaceMark)}; }
};

// What tokenizer.model says beside its pieces.
struct ModelFile {
  SpaceSteps steps;
  SpecialDefaults specials;
};

// `is_only_source` if there is no tokenizer.json to say which tokens are added.
ModelFile read_model_file(const std::filesystem::path& path, bool is_only_source, Vocabulary& vocabulary) {
  const SentencePieceModel model =
      parse_sentencepiece_model(read_text(path, SentencePieceModel::kMaxBytes), path.string());
  for (int id = 0; id < std::ssize(model.pieces); ++id) {
    Entry& token = vocabulary.entry(id) = model.pieces[id];
    const bool is_user_defined = token.type == TokenType::user_defined;
    if (is_only_source && is_user_defined) token.added_flags = gguf::tokenizer_keys::kFoundAfterNormalizing;
    // llama.cpp's leading space also follows each user-defined token, and SentencePiece's does not. But a marker must
    // be cut out, since merging seldom builds it.
    if (is_user_defined && model.adds_leading_space)
      token.type = looks_like_marker(token.text) ? TokenType::control : TokenType::normal;
    if (is_only_source && (token.type == TokenType::control || token.type == TokenType::unknown)) token.added_flags = 0;
  }
  const auto valid = [&](int32_t id) {
    return id >= 0 && id < std::ssize(model.pieces) ? std::optional<Token>(id) : std::nullopt;
  };
  ModelFile file{{SpaceSteps::replace_spaces()},
                 {valid(model.bos_id), valid(model.eos_id), valid(model.unknown_id), is_only_source}};
  if (model.adds_leading_space)
    file.steps.normalizer.insert(file.steps.normalizer.end(), {"Prepend", std::string(kSpaceMark)});
  return file;
}

bool is_byte_token(std::string_view text) {
  return text.size() == 6 && text.starts_with("<0x") && text.find_first_not_of("0123456789ABCDEF", 3) == 5 &&
         text[5] == '>';
}

template <class Predicate>
bool any_normal_text(const Vocabulary& vocabulary, Predicate holds) {
  return std::ranges::any_of(vocabulary.entries(), [&](const Entry& token) {
    return token.type == TokenType::normal && holds(std::string_view(token.text));
  });
}

SpaceSteps read_json_steps(const Json& tokenizer) {
  SpaceSteps steps{read_normalizer(tokenizer["normalizer"])};
  steps.pre_tokenizer = read_pre_tokenizer(tokenizer["pre_tokenizer"], !steps.replaces_spaces());
  if (!steps.replaces_spaces() && std::ranges::count(steps.pre_tokenizer, "mark-spaces") == 0)
    fail(ErrorKind::unsupported, "the tokenizer has byte_fallback, but does not spell spaces as SentencePiece does");
  return steps;
}

void read_json_vocab(const Json& model, Vocabulary& vocabulary, SpecialDefaults& specials) {
  vocabulary.add_normal_tokens(model["vocab"]);
  for (Entry& token : vocabulary.entries()) {
    if (is_byte_token(token.text)) token.type = TokenType::byte;
  }
  if (const std::optional<Token> unknown = vocabulary.find(model["unk_token"])) {
    vocabulary.entry(*unknown).type = TokenType::unknown;
    specials.unknown = unknown;
  }
}

// `add_prefix_space` overrides the leading space of either file. With `legacy: false`, that space goes only before the
// start of the text, and only if there is none. Otherwise it also follows every added token.
void apply_settings(const TokenizerFiles& files, SpaceSteps& steps) {
  if (!files.settings_change_steps()) return;
  const bool adds_space = files.settings["add_prefix_space"].flag_or(steps.adds_space());
  const bool is_legacy = files.settings["legacy"].flag_or(true);
  if (adds_space && is_legacy && steps.adds_space()) return;
  steps.drop_leading_space();
  if (!adds_space) return;
  const char* prefix = is_legacy ? "prefix-mark" : "prefix-mark-first";
  auto marking = std::ranges::find(steps.pre_tokenizer, "mark-spaces");
  if (marking == steps.pre_tokenizer.end())
    marking = steps.pre_tokenizer.emplace(steps.pre_tokenizer.begin(), "mark-spaces");
  steps.pre_tokenizer.emplace(marking + 1, prefix);
  // An added token that is found after normalizing must still see the spaces that it strips.
  if (has_vocab(files.tokenizer) && steps.normalizer == SpaceSteps::replace_spaces()) steps.normalizer.clear();
}

// llama.cpp finds a user-defined token before it spells spaces as marks, so the token's text must have real ones.
void respell_user_defined(Vocabulary& vocabulary, gguf::Metadata& metadata) {
  gguf::Value::Integers ids;
  for (Token id = 0; id < std::ssize(vocabulary.entries()); ++id) {
    std::string& text = vocabulary.entry(id).text;
    if (vocabulary.entry(id).type != TokenType::user_defined || text.find(' ') != std::string::npos) continue;
    size_t mark = text.find(kSpaceMark);
    if (mark != std::string::npos) ids.push_back(id);
    for (; mark != std::string::npos; mark = text.find(kSpaceMark, mark)) text.replace(mark, kSpaceMark.size(), " ");
  }
  if (!ids.empty()) metadata.set_i32s(gguf::tokenizer_keys::kRespelledIds, std::move(ids));
}

// Gemma 3 and 4 have the same steps. The first adds its runs of newlines as tokens, and the second merges them. The
// type gemma4 cuts the text around such runs, which is harmless only if no token reaches across.
bool merges_newline_runs(const Vocabulary& vocabulary) {
  const auto mixes = [](std::string_view text) {
    return text.find('\n') != std::string_view::npos && text.find_first_not_of('\n') != std::string_view::npos;
  };
  return any_normal_text(vocabulary, [](std::string_view text) { return text == "\n\n"; }) &&
         !any_normal_text(vocabulary, mixes);
}

}  // namespace

void convert_piece_tokenizer(const std::filesystem::path& folder, const TokenizerFiles& files, Vocabulary vocabulary,
                             gguf::Metadata& metadata) {
  const bool has_json = has_vocab(files.tokenizer), has_model_file = is_file(folder / kSentencePieceFile);
  const Json model = files.tokenizer["model"];
  auto [steps, specials] =
      has_model_file ? read_model_file(folder / kSentencePieceFile, !has_json, vocabulary) : ModelFile();
  if (has_json || !has_model_file) {
    expect_plain_bpe(model);
    steps = read_json_steps(files.tokenizer);
    read_json_vocab(model, vocabulary, specials);
  }
  add_listed_tokens(Json::load_optional(folder / kAddedTokensFile), files, vocabulary);
  set_special_tokens(vocabulary, files, specials, metadata);
  apply_settings(files, steps);
  metadata.set_flag("tokenizer.ggml.add_space_prefix", steps.adds_space());
  write_steps(steps.normalizer, steps.pre_tokenizer, metadata);
  if (has_json) {
    write_bpe_model(model, vocabulary, metadata);
  } else {
    metadata.set_string(gguf::tokenizer_keys::kMergeOrder, "score");
  }

  if (!has_model_file && !steps.adds_space() && merges_newline_runs(vocabulary)) {
    for (Entry& token : vocabulary.entries()) {
      if (std::ranges::count(kPrintedMarkers, token.text) > 0) token.type = TokenType::user_defined;
    }
    metadata.set_string("tokenizer.ggml.model", "gemma4");
  } else {
    if (!has_model_file) derive_scores(*metadata.strings("tokenizer.ggml.merges"), vocabulary);
    metadata.set_string("tokenizer.ggml.model", "llama");
    metadata.set_string("tokenizer.ggml.pre", "default");
    vocabulary.write_scores(metadata);
  }
  respell_user_defined(vocabulary, metadata);
  vocabulary.write_texts_and_types(metadata);
  vocabulary.write_added_tokens(metadata);
}

}  // namespace hunch::hub
