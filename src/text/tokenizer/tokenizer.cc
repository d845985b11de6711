#include "text/tokenizer/tokenizer.h"

#include "base/error.h"
#include "text/tokenizer/byte_bpe.h"

namespace hunch::text {
namespace {

struct TokenizerType {
  std::string_view name;
  std::unique_ptr<const SubwordModel> (*load)(const gguf::Metadata&, const Vocabulary&);
  Roles::Defaults roles;
};

constexpr TokenizerType kTypes[] = {
    {"gpt2", load_byte_bpe, {.bos = 11, .eos = 11}},
};

const TokenizerType& tokenizer_type(const gguf::Metadata& metadata) {
  const auto name = metadata.string("tokenizer.ggml.model");
  if (!name) fail(ErrorKind::bad_file, "the model has no tokenizer: tokenizer.ggml.model is missing");
  for (const TokenizerType& type : kTypes) {
    if (type.name == *name) return type;
  }
  fail(ErrorKind::unsupported, "the tokenizer type '{}' is not supported", *name);
}

std::string decode_piece(const SubwordModel& model, TokenType type, std::string_view text) {
  switch (type) {
    case TokenType::normal:
      return model.decode(text);
    case TokenType::user_defined:
      return std::string(text);
    case TokenType::byte:
      return {named_byte(text)};
    default:
      return {};
  }
}

}  // namespace

Tokenizer::Tokenizer(const gguf::Metadata& metadata) {
  const TokenizerType& kind = tokenizer_type(metadata);
  vocabulary_ = Vocabulary(metadata);
  roles_ = Roles(metadata, kind.roles, vocabulary_);  // retypes some tokens, so it comes before all that reads types
  specials_ = SpecialTokens(vocabulary_);
  model_ = kind.load(metadata, vocabulary_);
  for (Token token = 0; token < size(); ++token) pieces_.push_back(decode_piece(*model_, type(token), text(token)));
  if (metadata.flag("tokenizer.ggml.add_bos_token").value_or(model_->adds_bos())) added_bos_ = token_for(Role::bos);
  if (metadata.flag("tokenizer.ggml.add_eos_token").value_or(false)) added_eos_ = token_for(Role::eos);
}

std::vector<Token> Tokenizer::encode(std::string_view text, EncodeOptions options, const SpecialVeto& veto) const {
  std::vector<Token> tokens;
  if (options.add_special && added_bos_) tokens.push_back(*added_bos_);
  for (const Fragment& fragment : specials_.cut(text, options.parse_special, veto)) {
    if (fragment.special) {
      tokens.push_back(*fragment.special);
    } else {
      model_->encode(fragment.text, vocabulary_, tokens);
    }
  }
  if (options.add_special && added_eos_) tokens.push_back(*added_eos_);
  return tokens;
}

}  // namespace hunch::text
