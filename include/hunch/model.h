#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hunch/request.h"
#include "hunch/types.h"

namespace hunch {

// A checked GGUF file with its tokenizer and chat template. Opening reads no weights; an Engine does that. Immutable,
// thread-safe and cheap to copy. To get a file from a model's name, see resolve_model in hunch/hub.h.
class Model {
 public:
  explicit Model(const std::filesystem::path& gguf_file);

  int context_length() const;  // that the model was trained for
  int vocabulary_size() const;
  // What the model's makers recommend, and llama.cpp's defaults for the rest.
  Sampling sampling_defaults() const;

  // What is odd about the file, for the user.
  const std::vector<std::string>& warnings() const;

  // A raw prompt: markers such as "<|im_end|>" become their tokens, and BOS is added if the model wants it.
  std::vector<Token> tokenize(std::string_view text) const;
  // Valid UTF-8, without control tokens.
  std::string detokenize(std::span<const Token> tokens) const;

  // The prompt that asks for the next reply of a conversation. In its tokens, a marker inside a message stays text.
  std::string render_chat(std::span<const Message> messages) const;
  std::vector<Token> tokenize_chat(std::span<const Message> messages) const;

  struct Parts;  // internal
  const Parts& parts() const { return *parts_; }

 private:
  std::shared_ptr<const Parts> parts_;
};

}  // namespace hunch
