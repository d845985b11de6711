#include "hub/convert/piece_tokenizer.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "hub/convert/added_pieces.h"
#include "hub/convert/merge_scores.h"
#include "hub/convert/sentencepiece_model.h"
#include "hub/convert/tokenizer_json.h"
#include "hub/files.h"
#include "hub/model_folder.h"

namespace hunch::hub {
namespace {

using Entry = Vocabulary::Entry;

// Gemma 4's replies hold these, so they must print although they are flagged special.
constexpr std::array<std::string_view, 7> kPrintedMarkers = {
    "<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<|tool_response>", "<tool_response|>", "<|\"|>"};

// What either source says beside its tokens.
struct Traits {
  bool adds_leading_space = false;
  SpecialDefaults specials;
};

Traits read_model_file(const std::filesystem::path& path, Vocabulary& vocabulary) {
  const SentencePieceModel model =
      parse_sentencepiece_model(read_text(path, SentencePieceModel::kMaxBytes), path.string());
  for (int id = 0; id < std::ssize(model.pieces); ++id) {
    Entry& token = vocabulary.entry(id) = model.pieces[id];
    if (token.type != TokenType::user_defined) continue;
    // GGUF's leading space also follows each user-defined token, and SentencePiece's does not. But a marker must be
    // cut out, since merging seldom builds it.
    if (model.adds_leading_space) {
      token.type = looks_like_marker(token.text) ? TokenType::control : TokenType::normal;
    } else {
      token.text = with_real_spaces(token.text);
    }
  }
  const auto valid = [&](int32_t id) {
    return id >= 0 && id < std::ssize(model.pieces) ? std::optional<Token>(id) : std::nullopt;
  };
  return {model.adds_leading_space, {valid(model.bos_id), valid(model.eos_id), valid(model.unknown_id), true}};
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

// Throws unless the normalizer and the pre-tokenizer together mark spaces, perhaps add one, and do nothing else.
bool read_leading_space(const Json& tokenizer, const Vocabulary& vocabulary) {
  const auto targets_space = [](const Json& step) { return step["pattern"]["String"].string_or("") == " "; };
  bool marks_spaces = false;
  bool adds_space = false;
  for (const Json& step : flatten_steps(tokenizer["normalizer"], "normalizers")) {
    const std::string type = step["type"].string_or("");
    if (type == "Prepend" && step["prepend"].string() == kSpaceMark && !adds_space) {
      adds_space = true;
    } else if (type == "Replace" && targets_space(step) && step["content"].string() == kSpaceMark) {
      marks_spaces = true;
    } else {
      refuse_normalizer(tokenizer["normalizer"]);
    }
  }
  const auto spans_words = [](std::string_view text) { return text.find(kSpaceMark, 1) != std::string_view::npos; };
  for (const Json& step : flatten_steps(tokenizer["pre_tokenizer"], "pretokenizers")) {
    const std::string type = step["type"].string_or("");
    // Gemma splits at spaces when none is left.
    if (type == "Split" && marks_spaces && targets_space(step) && !step["invert"].flag_or(false)) continue;
    if (type != "Metaspace" || step["replacement"].string() != kSpaceMark ||
        (step["split"].flag_or(true) && any_normal_text(vocabulary, spans_words))) {
      refuse_pre_tokenizer(tokenizer["pre_tokenizer"]);
    }
    marks_spaces = true;
    adds_space |= step["add_prefix_space"].flag_or(true) && step["prepend_scheme"].string_or("always") != "never";
  }
  if (!marks_spaces)
    fail(ErrorKind::unsupported, "the tokenizer has byte_fallback, but does not spell spaces as SentencePiece does");
  return adds_space;
}

Traits read_json_model(const Json& tokenizer, Vocabulary& vocabulary) {
  const Json model = tokenizer["model"];
  expect_plain_bpe(model);
  if (model["ignore_merges"].flag_or(false)) {
    fail(ErrorKind::unsupported, "the tokenizer's ignore_merges is not supported with byte_fallback");
  }
  vocabulary.add_normal_tokens(model["vocab"]);
  for (Entry& token : vocabulary.entries()) {
    if (is_byte_token(token.text)) token.type = TokenType::byte;
  }
  const std::optional<Token> unknown = vocabulary.find(model["unk_token"]);
  if (unknown) vocabulary.entry(*unknown).type = TokenType::unknown;
  return {read_leading_space(tokenizer, vocabulary), {.unknown = unknown, .adds_bos = true}};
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
  const bool has_model_file = is_file(folder / kSentencePieceFile);
  const Traits traits = has_model_file ? read_model_file(folder / kSentencePieceFile, vocabulary)
                                       : read_json_model(files.tokenizer, vocabulary);
  add_pieces(Json::load_optional(folder / kAddedTokensFile), files, vocabulary);
  set_special_tokens(vocabulary, files, traits.specials, metadata);
  // transformers lets this setting override either file.
  const bool adds_leading_space = files.settings["add_prefix_space"].flag_or(traits.adds_leading_space);
  metadata.set_flag("tokenizer.ggml.add_space_prefix", adds_leading_space);

  if (!has_model_file && !adds_leading_space && merges_newline_runs(vocabulary)) {
    for (Entry& token : vocabulary.entries()) {
      if (std::ranges::count(kPrintedMarkers, token.text) > 0) token.type = TokenType::user_defined;
    }
    metadata.set_string("tokenizer.ggml.model", "gemma4");
    metadata.set_strings("tokenizer.ggml.merges", read_merges(files.tokenizer["model"]["merges"]));
    metadata.set_flag("tokenizer.ggml.add_bos_token", true);  // the type adds it whatever the key says
  } else {
    if (!has_model_file) derive_scores(read_merges(files.tokenizer["model"]["merges"]), vocabulary);
    metadata.set_string("tokenizer.ggml.model", "llama");
    metadata.set_string("tokenizer.ggml.pre", "default");
    vocabulary.write_scores(metadata);
  }
  vocabulary.write_texts_and_types(metadata);
}

}  // namespace hunch::hub
