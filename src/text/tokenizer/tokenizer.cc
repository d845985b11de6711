#include "text/tokenizer/tokenizer.h"

#include "base/error.h"
#include "gguf/tokenizer_keys.h"
#include "text/tokenizer/byte_spelling.h"
#include "text/tokenizer/clean_spaces.h"

namespace hunch::text {
namespace {

// What a file's tokenizer type and pre-tokenizer imply.
struct Family {
  enum class Algorithm { bpe, word_piece, unigram };

  std::optional<Pretokenizer> pretokenizer;  // none for the SentencePiece-style type
  Roles::Defaults roles;
  bool is_converted = false;  // by hunch, so that the file states everything and nothing is implied
  Algorithm algorithm = Algorithm::bpe;

  bool has(Pretokenizer::Trait trait) const { return pretokenizer && pretokenizer->has(trait); }
};

Family family_of(const gguf::Metadata& metadata, std::vector<std::string>& warnings) {
  const auto type = metadata.string("tokenizer.ggml.model");
  if (!type) fail(ErrorKind::bad_file, "the model has no tokenizer: tokenizer.ggml.model is missing");
  using enum Family::Algorithm;
  if (const auto order = metadata.string(gguf::tokenizer_keys::kMergeOrder))
    return {Pretokenizer(),
            {},
            /*is_converted=*/true,
            order == "wordpiece" ? word_piece
            : order == "unigram" ? unigram
                                 : bpe};
  if (type == "bert") {
    const Token first = metadata.bounded("tokenizer.ggml.cls_token_id", 0, INT32_MAX, 101);  // BOS, in early files
    return {.pretokenizer = Pretokenizer(),
            .roles = {.bos = first, .unknown = 100, .separator = 102},
            .algorithm = word_piece};
  }
  if (type == "t5") return {.pretokenizer = Pretokenizer(), .roles = {.eos = 1, .unknown = 2}, .algorithm = unigram};
  if (type == "llama") return {std::nullopt, {.bos = 1, .eos = 2, .unknown = 0}};
  if (type == "gemma4") return {Pretokenizer::named("gemma4")};
  if (type != "gpt2") fail(ErrorKind::unsupported, "the tokenizer type '{}' is not supported", *type);

  const std::string_view name = metadata.string("tokenizer.ggml.pre").value_or("");
  if (name.empty())
    warnings.emplace_back("the model names no pre-tokenizer, which may make its replies worse; convert it again");
  const Pretokenizer pretokenizer = Pretokenizer::named(name.empty() ? "default" : name);
  return {pretokenizer,
          {.bos = pretokenizer.has(Pretokenizer::kNoDefaultBos) ? -1 : 11,
           .eos = 11,
           .more_stops = pretokenizer.has(Pretokenizer::kStopsAtRoles) ? "<|user|> <|observation|>" : ""}};
}

std::unique_ptr<const SubwordModel> load_model(const Family& family, const gguf::Metadata& metadata,
                                               const Vocabulary& vocabulary, std::optional<Token> unknown,
                                               bool adds_space) {
  if (family.algorithm != Family::Algorithm::bpe) {
    if (!unknown) fail(ErrorKind::bad_file, "the vocabulary has no unknown token: tokenizer.ggml.unknown_token_id");
    return family.algorithm == Family::Algorithm::unigram ? load_unigram(metadata, vocabulary, *unknown)
                                                          : load_word_piece(metadata, vocabulary, *unknown);
  }
  if (family.is_converted) return load_converted_model(metadata, vocabulary);
  if (!family.pretokenizer) return load_sentence_piece(metadata, vocabulary, adds_space);
  if (family.has(Pretokenizer::kCharacters))
    return load_character_bpe(metadata, vocabulary, family.has(Pretokenizer::kGemma4));
  return load_byte_bpe(metadata, vocabulary, *family.pretokenizer);
}

StringTable decode_pieces(const SubwordModel& model, const Vocabulary& vocabulary, bool decodes_user_defined) {
  StringTable pieces;
  std::string bytes;
  for (Token token = 0; token < vocabulary.size(); ++token) {
    bytes.clear();
    const TokenType type = vocabulary.type(token);
    if (type == TokenType::normal || (type == TokenType::user_defined && decodes_user_defined)) {
      model.decode(vocabulary.text(token), bytes);
    } else if (type == TokenType::user_defined) {
      bytes = vocabulary.text(token);
    }
    if (type == TokenType::byte) bytes = named_byte(vocabulary.text(token));
    pieces.push_back(bytes);
  }
  return pieces;
}

// Appends an ordinary token for each byte of `token`'s spelling.
void spell_out(Token token, const Vocabulary& vocabulary, std::vector<Token>& tokens) {
  for (const char& byte : vocabulary.text(token)) {
    for (const std::string& spelling : {std::string(1, byte), byte_name(byte), spell_bytes({&byte, 1})}) {
      const std::optional<Token> found = vocabulary.find(spelling);
      if (!found || (vocabulary.type(*found) != TokenType::normal && vocabulary.type(*found) != TokenType::byte))
        continue;
      tokens.push_back(*found);
      break;
    }
  }
}

}  // namespace

void Tokenizer::check_kind(const gguf::Metadata& metadata) {
  std::vector<std::string> warnings;
  family_of(metadata, warnings);
}

Tokenizer::Tokenizer(const gguf::Metadata& metadata) {
  const Family family = family_of(metadata, warnings_);
  const bool is_sentence_piece = !family.pretokenizer;
  const bool is_word_piece = family.algorithm == Family::Algorithm::word_piece;
  const bool is_unigram = family.algorithm == Family::Algorithm::unigram;
  adds_space_ = metadata.flag("tokenizer.ggml.add_space_prefix").value_or(is_sentence_piece);
  marks_start_ = is_word_piece || (is_unigram && adds_space_) ||
                 (family.has(Pretokenizer::kCharacters) && marks_start_of_text(metadata));
  cleans_spaces_ =
      metadata.flag("tokenizer.ggml.clean_spaces").value_or(is_word_piece || family.has(Pretokenizer::kCleansSpaces));

  vocabulary_ = Vocabulary(metadata);
  roles_ =
      Roles(metadata, family.roles, vocabulary_, warnings_);  // retypes tokens, so it is before all that reads types
  if (family.is_converted) {
    specials_.emplace<AddedTokens>(metadata, vocabulary_);
  } else {
    specials_.emplace<SpecialTokens>(metadata, vocabulary_);
  }
  model_ = load_model(family, metadata, vocabulary_, token_for(Role::unknown), adds_space_);
  pieces_ = decode_pieces(*model_, vocabulary_,
                          is_word_piece || (family.is_converted && metadata.string("tokenizer.ggml.model") != "gpt2"));

  const bool adds_bos =
      metadata.flag("tokenizer.ggml.add_bos_token").value_or(is_sentence_piece || family.has(Pretokenizer::kAddsBos));
  if (adds_bos || family.has(Pretokenizer::kGemma4)) added_bos_ = token_for(Role::bos);
  if (metadata.flag("tokenizer.ggml.add_eos_token").value_or(is_unigram)) added_eos_ = token_for(Role::eos);
  if (is_word_piece && !family.is_converted) {  // whatever the file says, as in llama.cpp
    added_bos_ = token_for(Role::bos);
    added_eos_ = token_for(Role::separator);
  }
  if (const auto* ids = metadata.integers("tokenizer.ggml.suppress_tokens")) {
    for (const int64_t id : *ids) {
      if (id >= 0 && id < size()) suppressed_.push_back(static_cast<Token>(id));
    }
  }
}

std::vector<Token> Tokenizer::encode(std::string_view text, EncodeOptions options, const SpecialVeto& veto) const {
  std::vector<Token> tokens;
  if (options.add_special && added_bos_) tokens.push_back(*added_bos_);
  std::set<Token> refused;
  const SpecialVeto noting_veto = !veto ? SpecialVeto() : [&](Token token, size_t offset) {
    if (!veto(token, offset)) return false;
    refused.insert(token);
    return true;
  };
  const FragmentSink append = [&](const Fragment& fragment) {
    if (fragment.special) return tokens.push_back(*fragment.special);
    if (!veto) return model_->encode(fragment, vocabulary_, tokens);
    std::vector<Token> merged;
    model_->encode(fragment, vocabulary_, merged);
    // In some vocabularies, merging a marker's letters gives the marker again.
    for (const Token token : merged)
      is_control(type(token)) || refused.contains(token) ? spell_out(token, vocabulary_, tokens)
                                                         : tokens.push_back(token);
  };
  std::visit([&](const auto& specials) { specials.cut(text, options.parse_special, noting_veto, append); }, specials_);
  if (options.add_special && added_eos_) tokens.push_back(*added_eos_);
  return tokens;
}

std::string_view Tokenizer::piece_or_marker(Token token) const {
  return is_control(type(token)) ? text(token) : piece(token);
}

std::string Tokenizer::decode(std::span<const Token> tokens, bool with_markers) const {
  std::string bytes;
  bool is_at_start = true;
  for (size_t i = 0; i < tokens.size(); ++i) {
    const std::string_view part = with_markers ? piece_or_marker(tokens[i]) : piece(tokens[i]);
    const bool has_added_space = (adds_space_ && i == 0) || (marks_start_ && is_at_start);
    bytes += part.substr(has_added_space && part.starts_with(' ') ? 1 : 0);
    is_at_start = is_at_start && !with_markers && is_control(type(tokens[i]));
  }
  return cleans_spaces_ ? clean_spaces(bytes) : bytes;
}

}  // namespace hunch::text
