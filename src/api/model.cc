#include "hunch/model.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/expect.h"
#include "base/single_bos.h"
#include "base/utf8.h"
#include "gguf/embedding_keys.h"
#include "gguf/tokenizer_keys.h"
#include "hub/library/ollama.h"
#include "runtime/model_parts.h"

namespace hunch {
namespace {

// A control token is no part of a reply's text, so a stop that spells one has to be an end token.
text::Tokenizer tokenizer_with_stops(const gguf::Metadata& keys, const std::vector<std::string>& stops) {
  const gguf::Value::Strings* tokens = stops.empty() ? nullptr : keys.strings("tokenizer.ggml.tokens");
  const gguf::Value::Integers* types = stops.empty() ? nullptr : keys.integers("tokenizer.ggml.token_type");
  gguf::Value::Integers ends;
  for (size_t id = 0; tokens != nullptr && types != nullptr && id < std::min(tokens->size(), types->size()); ++id) {
    if ((*types)[id] == static_cast<int>(text::TokenType::control) && std::ranges::count(stops, (*tokens)[id]) > 0)
      ends.push_back(static_cast<int64_t>(id));
  }
  if (ends.empty()) return text::Tokenizer(keys);
  if (const auto* own = keys.integers(gguf::tokenizer_keys::kEndIds)) ends.insert(ends.end(), own->begin(), own->end());
  gguf::Metadata with_ends = keys;
  with_ends.set_i32s(gguf::tokenizer_keys::kEndIds, std::move(ends));
  return text::Tokenizer(with_ends);
}

EmbeddingInfo read_embedding_info(const gguf::Metadata& keys, const ModelShape& shape) {
  using namespace gguf::embedding_keys;
  if (!shape.pooling) return {};
  const auto [kind, is_causal, ranks] = *shape.pooling;
  EmbeddingInfo info{.dimensions = ranks ? 1 : shape.width,
                     .pooling = kind == Pooling::Kind::mean    ? "mean"
                                : kind == Pooling::Kind::first ? "cls"
                                                               : "last",
                     .normalizes = !ranks && keys.flag(kNormalizes).value_or(true),
                     .default_prompt = std::string(keys.string(kDefaultPrompt).value_or(""))};
  const gguf::Value::Strings *names = keys.strings(kPromptNames), *prompts = keys.strings(kPrompts);
  if (names == nullptr) return info;
  if (prompts == nullptr || prompts->size() != names->size())
    fail(ErrorKind::bad_file, "the model's {} do not match its {}", kPrompts, kPromptNames);
  for (size_t i = 0; i < names->size(); ++i) info.prompts[(*names)[i]] = (*prompts)[i];
  return info;
}

}  // namespace

Model::Parts::Parts(gguf::Reader reader, Modelfile given_modelfile)
    : file(std::move(reader)),
      modelfile(std::move(given_modelfile)),
      architecture(open_architecture(file)),
      tokenizer(tokenizer_with_stops(file.metadata(), modelfile.stop)),
      warnings(hub::warnings_about(modelfile, file.metadata())),
      embedding(read_embedding_info(file.metadata(), architecture->shape())) {
  warnings.insert(warnings.begin(), tokenizer.warnings().begin(), tokenizer.warnings().end());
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

Purpose Model::purpose() const { return parts_->architecture->shape().purpose(); }

void Model::expect(Purpose wanted) const {
  constexpr std::array kKinds = {"a model that generates text", "an embedding model", "a reranker"};
  constexpr std::array kJobs = {"generate text", "embed", "rerank"};
  if (purpose() == wanted) return;
  fail(ErrorKind::invalid_argument, "this is {}, which cannot {}; that takes {}", kKinds[static_cast<int>(purpose())],
       kJobs[static_cast<int>(wanted)], kKinds[static_cast<int>(wanted)]);
}

bool Model::sees_images() const { return parts_->vision.has_value(); }

const std::string& Model::why_no_images() const { return parts_->why_no_images; }

int Model::context_length() const { return parts_->architecture->shape().context; }

int Model::default_context() const {
  const int own = parts_->file.metadata().bounded(gguf::embedding_keys::kMaxTokens, 1, INT32_MAX, context_length());
  return std::clamp(parts_->modelfile.context.value_or(own), 1, context_length());
}

const Modelfile& Model::modelfile() const { return parts_->modelfile; }

int Model::vocabulary_size() const { return parts_->tokenizer.size(); }

Sampling Model::sampling_defaults() const {
  if (const std::optional<Sampling>& stored = parts_->modelfile.sampling) return *stored;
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

const std::vector<std::string>& Model::warnings() const { return parts_->warnings; }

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
