#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "hunch/modelfile.h"
#include "hunch/request.h"
#include "hunch/types.h"

namespace hunch {

// A checked GGUF file with its tokenizer and chat template. Opening reads no weights; an Engine does that. Immutable,
// thread-safe and cheap to copy. To get a file from a model's name, see resolve_model in hunch/hub.h.
class Model {
 public:
  // A converted copy is verified as its weights are read, and is made again if it is damaged.
  explicit Model(const std::filesystem::path& gguf_file);
  // Does so for a downloaded file too, and says so. It keeps copies of both; `reporter` may be called on any thread.
  Model(const std::filesystem::path& gguf_file, const HubOptions& hub, const Reporter& reporter);
  // With what find_modelfile gives for the same name.
  Model(const std::filesystem::path& gguf_file, const HubOptions& hub, const Reporter& reporter, Modelfile modelfile);

  // Whether the file was written or replaced since it was opened. Loading weights that were overwritten throws.
  bool has_changed() const;
  // Reads all the weights with the checks of a load, for a caller that is about to read the file itself.
  void check_weights() const;

  Purpose purpose() const;
  // Throws for a model with another purpose, and says what it is for.
  void expect(Purpose wanted) const;

  bool sees_images() const;
  // Why it does not, for the user.
  const std::string& why_no_images() const;

  int context_length() const;   // that the model was trained for
  int default_context() const;  // the Modelfile's, or an embedder's own limit, or else that
  int vocabulary_size() const;
  const Modelfile& modelfile() const;
  // The Modelfile's, or else what the model's makers recommend, and llama.cpp's defaults for the rest.
  Sampling sampling_defaults() const;

  // What is odd about the file, for the user.
  const std::vector<std::string>& warnings() const;

  // A raw prompt: markers such as "<|im_end|>" become their tokens, and BOS is added if the model wants it.
  std::vector<Token> tokenize(std::string_view text) const;
  // Valid UTF-8, without control tokens.
  std::string detokenize(std::span<const Token> tokens) const;

  // The prompt that asks for the next reply of a conversation. A marker inside a message stays text.
  std::vector<Token> tokenize_chat(std::span<const Message> messages) const;

  struct Parts;  // internal
  explicit Model(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}
  const Parts& parts() const { return *parts_; }

 private:
  std::shared_ptr<const Parts> parts_;
};

}  // namespace hunch
