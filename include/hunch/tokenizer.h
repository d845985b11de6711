#pragma once

#include <ctime>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "hunch/modelfile.h"
#include "hunch/types.h"

namespace hunch {

class Model;

struct TokenizeOptions {
  bool add_special = true;    // add BOS and EOS where the vocabulary asks for them
  bool parse_special = true;  // read control tokens in the text; user-defined ones are always read
};

// A model's tokenizer and chat template without the model. Immutable, thread-safe and cheap to copy.
class Tokenizer {
 public:
  // Takes a GGUF file of any architecture, which may hold only a vocabulary, or a Hugging Face folder. Reads no
  // weights.
  explicit Tokenizer(const std::filesystem::path& path);
  // Shares the model's.
  explicit Tokenizer(const Model& model);

  int size() const;
  // What is odd about the file, for the user.
  const std::vector<std::string>& warnings() const;

  // Takes any bytes. The ids are those of the model's own tokenizer if hunch converted it, and otherwise llama.cpp's.
  std::vector<Token> encode(std::string_view text, TokenizeOptions options = {}) const;
  // The bytes of a whole text. Some vocabularies drop a leading space, and some of llama.cpp's files the spaces before
  // punctuation. `with_markers` spells control tokens out.
  std::string decode(std::span<const Token> tokens, bool with_markers = true) const;
  // The bytes of one token, which may be part of a character, or a control token's spelling.
  std::string_view piece(Token token) const;

  // Every role, such as "bos", "eot" or "fim_pre", with its token if it has one.
  std::vector<std::pair<std::string_view, std::optional<Token>>> roles() const;
  // The tokens that end a reply, in rising order.
  std::vector<Token> stop_set() const;

  struct Parts;  // internal
  const Parts& parts() const { return *parts_; }

 private:
  std::shared_ptr<const Parts> parts_;
};

struct TemplateOptions {
  std::optional<std::string> source;   // a Jinja template, in place of the tokenizer's
  std::optional<Tokenizer> tokenizer;  // also gives `bos_token` and the like, where the context lacks them
  std::optional<std::tm> now;          // in place of the local time
  Modelfile modelfile;                 // of the tokenizer's model, in case its file has no template
};

// Renders a chat template as Hugging Face transformers does. `context_json` is an object of the template's variables.
std::string render_template(std::string_view context_json, const TemplateOptions& options);

}  // namespace hunch
