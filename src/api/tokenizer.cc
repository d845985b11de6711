#include "hunch/tokenizer.h"

#include "base/expect.h"
#include "gguf/reader.h"
#include "hub/convert/tokenizer.h"
#include "hub/converted_cache.h"
#include "hub/files.h"
#include "hub/library/ollama.h"
#include "runtime/model_parts.h"
#include "text/chat/render.h"
#include "text/tokenizer/tokenizer.h"

namespace hunch {

struct Tokenizer::Parts {
  explicit Parts(const std::filesystem::path& path)
      : file(hub::is_folder(path) ? std::nullopt : std::optional(hub::open_gguf(path))),
        converted(file ? gguf::Metadata() : hub::read_tokenizer(path)),
        metadata(file ? file->metadata() : converted),
        tokenizer(own.emplace(metadata)) {}
  explicit Parts(const Model& source)
      : model(source), metadata(source.parts().file.metadata()), tokenizer(source.parts().tokenizer) {}

  // The owners of the two references.
  std::optional<Model> model;
  std::optional<gguf::Reader> file;
  gguf::Metadata converted;
  std::optional<text::Tokenizer> own;

  const gguf::Metadata& metadata;
  const text::Tokenizer& tokenizer;
};

Tokenizer::Tokenizer(const std::filesystem::path& path) : parts_(std::make_shared<const Parts>(path)) {}
Tokenizer::Tokenizer(const Model& model) : parts_(std::make_shared<const Parts>(model)) {}

int Tokenizer::size() const { return parts_->tokenizer.size(); }

const std::vector<std::string>& Tokenizer::warnings() const { return parts_->tokenizer.warnings(); }

std::vector<Token> Tokenizer::encode(std::string_view text, TokenizeOptions options) const {
  return parts_->tokenizer.encode(text, {options.add_special, options.parse_special});
}

std::string Tokenizer::decode(std::span<const Token> tokens, bool with_markers) const {
  for (const Token token : tokens) expect_token(token, size());
  return parts_->tokenizer.decode(tokens, with_markers);
}

std::string_view Tokenizer::piece(Token token) const {
  expect_token(token, size());
  return parts_->tokenizer.piece_or_marker(token);
}

std::vector<std::pair<std::string_view, std::optional<Token>>> Tokenizer::roles() const {
  std::vector<std::pair<std::string_view, std::optional<Token>>> roles;
  for (const auto& [role, name] : text::kRoleNames) roles.emplace_back(name, parts_->tokenizer.token_for(role));
  return roles;
}

std::vector<Token> Tokenizer::stop_set() const {
  const std::set<Token>& tokens = parts_->tokenizer.stop_set();
  return {tokens.begin(), tokens.end()};
}

std::string render_template(std::string_view context_json, const TemplateOptions& options) {
  const Tokenizer::Parts* parts = options.tokenizer ? &options.tokenizer->parts() : nullptr;
  const text::Tokenizer* tokenizer = parts != nullptr ? &parts->tokenizer : nullptr;
  if (options.source) return text::render_template(*options.source, context_json, tokenizer, options.now);
  if (parts == nullptr) fail(ErrorKind::invalid_argument, "there is no template: name a model or a template file");
  if (const std::optional<std::string> source = hub::template_for(options.modelfile, parts->metadata))
    return text::render_template(*source, context_json, tokenizer, options.now);
  return text::render_template(text::template_source(parts->metadata, context_json), context_json, tokenizer,
                               options.now);
}

}  // namespace hunch
