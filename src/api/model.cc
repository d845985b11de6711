#include "hunch/model.h"

#include "base/error.h"
#include "base/expect.h"
#include "base/single_bos.h"
#include "base/utf8.h"
#include "runtime/model_parts.h"

namespace hunch {

Model::Parts::Parts(gguf::Reader reader)
    : file(std::move(reader)), architecture(open_architecture(file)), tokenizer(file.metadata()) {
  if (tokenizer.size() != architecture->shape().vocabulary) {
    fail(ErrorKind::bad_file, "the model has {} tokens, but embeddings for {}", tokenizer.size(),
         architecture->shape().vocabulary);
  }
}

double Model::Parts::bytes_a_step() const {
  if (architecture->shape().is_mtp_alone) return architecture->mtp(*architecture).layer.bytes_a_row();
  return architecture->layers(0, architecture->shape().layers).bytes_a_row() + architecture->head().bytes_a_row();
}

const grammar::TokenIndex& Model::Parts::token_index() const {
  const std::lock_guard lock(index_mutex_);
  if (!index_) {
    std::vector<std::string_view> pieces(tokenizer.size());
    for (Token token = 0; token < tokenizer.size(); ++token) pieces[token] = tokenizer.piece(token);
    for (const Token token : tokenizer.suppressed()) pieces[token] = {};
    index_.emplace(pieces, std::vector<Token>(tokenizer.stop_set().begin(), tokenizer.stop_set().end()));
  }
  return *index_;
}

int Model::context_length() const { return parts_->architecture->shape().context; }

int Model::vocabulary_size() const { return parts_->tokenizer.size(); }

Sampling Model::sampling_defaults() const {
  Sampling sampling{.temperature = 1, .top_k = 0, .top_p = 1, .min_p = 0};
  bool states_any = false;
  const auto read = [&]<class T>(std::string_view name, T& field, double low, double high) {
    const auto stated = parts_->file.metadata().real(fmt::format("general.sampling.{}", name));
    if (!stated || !(*stated >= low && *stated <= high)) return;
    field = static_cast<T>(*stated);
    states_any = true;
  };
  read("temp", sampling.temperature, 0, 1000);
  read("top_k", sampling.top_k, 0, 1e9);
  read("top_p", sampling.top_p, 0, 1);
  read("min_p", sampling.min_p, 0, 1);
  read("penalty_repeat", sampling.repeat_penalty, 0.01, 1000);
  // Converters take that penalty from transformers, where it counts the whole text.
  if (sampling.repeat_penalty != 1) sampling.penalty_window = -1;
  read("penalty_last_n", sampling.penalty_window, -1, 1e9);
  return states_any ? sampling : Sampling{};
}

const std::vector<std::string>& Model::warnings() const { return parts_->tokenizer.warnings(); }

std::vector<Token> Model::tokenize(std::string_view text) const {
  return with_single_bos(parts_->tokenizer.encode(text), parts_->tokenizer.encode(""));
}

std::string Model::detokenize(std::span<const Token> tokens) const {
  std::string bytes;
  for (const Token token : tokens) {
    expect_token(token, vocabulary_size());
    bytes += parts_->tokenizer.piece(token);
  }
  return utf8::repair(bytes);
}

}  // namespace hunch
