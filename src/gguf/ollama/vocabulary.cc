// Ollama's engine knew each family's tokenizer, so its files leave out or misstate what llama.cpp's say of it.

#include <algorithm>
#include <array>

#include "base/error.h"
#include "gguf/ollama/header.h"
#include "gguf/tokenizer_keys.h"

namespace hunch::gguf::ollama {
namespace {

constexpr const char* kTokensKey = "tokenizer.ggml.tokens";
constexpr const char* kTypesKey = "tokenizer.ggml.token_type";

// GGUF's ids for the types of tokens.
enum : uint8_t { kNormalToken = 1, kControlToken = 3, kUserDefinedToken = 4, kUnusedToken = 5, kByteToken = 6 };

struct Tokens {
  Value::Strings texts;
  Value::Integers types;
};

// The converter names no pre-tokenizer that it does not know by the hash of its pattern.
constexpr auto kPreTokenizers = std::to_array<Renaming>({{"gpt-oss", "gpt-4o"},
                                                         {"lfm2", "lfm2"},
                                                         {"mistral3", "tekken"},
                                                         {"nemotron_h", "pixtral"},
                                                         {"nemotron_h_moe", "pixtral"}});

bool is_between(std::string_view text, std::string_view start, std::string_view end) {
  return text.starts_with(start) && text.ends_with(end);
}

bool consists_of(std::string_view text, std::string_view piece) {
  while (text.starts_with(piece)) text.remove_prefix(piece.size());
  return text.empty();
}

// The converter pads the vocabulary with tokens that a text can spell, and keeps markers that a model calls ordinary.
void retype_added_tokens(Tokens& tokens) {
  int padding = 0;
  for (size_t id = 0; id < tokens.texts.size(); ++id) {
    std::string& text = tokens.texts[id];
    if (tokens.types[id] != kUserDefinedToken) continue;
    if (text == fmt::format("[PAD{}]", padding)) {
      ++padding;
      text = fmt::format("[PAD{}]", id);
      tokens.types[id] = kUnusedToken;
    } else if (is_between(text, "<|", "|>") || is_between(text, "<｜", "｜>")) {
      tokens.types[id] = kControlToken;
    }
  }
}

// SentencePiece finds its user-defined pieces whole, and the converter makes them ordinary ones. In Gemma 3 they are
// those before the bytes (runs of line ends and of spaces, and HTML tags), the runs of tabs, and the spare markers.
void restore_gemma3_pieces(Tokens& tokens) {
  using tokenizer_keys::kSpaceMark;
  constexpr std::array kMarkers = {"<mask>", "<start_of_turn>", "<end_of_turn>", "<start_of_image>", "<end_of_image>"};
  const size_t bytes = std::ranges::find(tokens.types, kByteToken) - tokens.types.begin();
  for (size_t id = 0; id < tokens.texts.size() && bytes < tokens.texts.size(); ++id) {
    std::string& text = tokens.texts[id];
    if (tokens.types[id] != kNormalToken) continue;
    if (is_between(text, "<unused", ">") || std::ranges::count(kMarkers, text) > 0) {
      tokens.types[id] = kControlToken;
    } else if (id < bytes || consists_of(text, "\t")) {
      tokens.types[id] = kUserDefinedToken;
      if (consists_of(text, kSpaceMark)) text.assign(text.size() / kSpaceMark.size(), ' ');
    }
  }
}

// Its vocabulary comes from tokenizer.json, which has no types. llama.cpp shows the markers within a reply.
void retype_gemma4_tokens(Tokens& tokens) {
  constexpr std::array kShown = {"<|channel>",       "<channel|>",       "<|tool_call>", "<tool_call|>",
                                 "<|tool_response>", "<tool_response|>", "<|\"|>"};
  for (size_t id = 0; id < tokens.texts.size(); ++id) {
    const std::string& text = tokens.texts[id];
    if (text.size() == 6 && is_between(text, "<0x", ">")) tokens.types[id] = kByteToken;
    if (tokens.types[id] == kControlToken && std::ranges::count(kShown, text) > 0) tokens.types[id] = kUserDefinedToken;
  }
}

// Gemma 3 has a token for images without an embedding, or else embeddings that only pad the table.
void fit_gemma3_embedding(Header& file, Tokens& tokens) {
  constexpr int64_t kMostSpare = 64;  // the larger sizes have 262,208 rows for 262,144 pieces
  const Tensor* table = file.find("token_embd.weight");
  const auto count = std::ssize(tokens.texts);
  if (table == nullptr || count == 0 || table->shape.size() != 2 || std::abs(table->rows() - count) > kMostSpare)
    return;
  if (const int64_t rows = table->rows(); rows < count) {
    if (std::count(tokens.types.begin() + rows, tokens.types.end(), kNormalToken) > 0) return;
    tokens.texts.resize(rows);
    tokens.types.resize(rows);
    if (const Value::Reals* scores = file.keys.reals("tokenizer.ggml.scores"); scores && std::ssize(*scores) > rows)
      file.keys.set("tokenizer.ggml.scores",
                    {ValueType::f32, true, Value::Reals(scores->begin(), scores->begin() + rows)});
  } else if (rows > count) {
    for (const char* name : {"token_embd.weight", "output.weight"}) {
      if (const std::optional<Tensor> matrix = file.take(name))
        file.put(matrix->rows() == rows ? matrix->slice(0, count) : *matrix);
    }
  }
}

}  // namespace

void translate_vocabulary(Header& file) {
  Metadata& keys = file.keys;
  const std::string& architecture = file.architecture();
  const auto* known = std::ranges::find(kPreTokenizers, architecture, &Renaming::first);
  if (known != kPreTokenizers.end() && keys.string("tokenizer.ggml.pre").value_or("default") == "default")
    keys.set_string("tokenizer.ggml.pre", std::string(known->second));
  // Where tokenizer_config.json is silent, the converter writes "false".
  if (architecture == "mistral3" || architecture == "gemma4" || architecture == "lfm2")
    keys.set_flag("tokenizer.ggml.add_bos_token", true);

  const Value::Strings* texts = keys.strings(kTokensKey);
  const Value::Integers* types = keys.integers(kTypesKey);
  if (texts == nullptr || types == nullptr || texts->size() != types->size()) return;
  Tokens tokens{*texts, *types};
  retype_added_tokens(tokens);
  const bool has_pieces = keys.string("tokenizer.ggml.model") == "llama";
  if (architecture == "gemma3") fit_gemma3_embedding(file, tokens);
  if (architecture == "gemma3" && has_pieces) restore_gemma3_pieces(tokens);
  if (architecture == "gemma4" && has_pieces) {
    retype_gemma4_tokens(tokens);
    keys.set_string("tokenizer.ggml.model", "gemma4");
  }
  if (architecture.starts_with("gemma") && has_pieces) keys.set_flag("tokenizer.ggml.add_space_prefix", false);
  keys.set_strings(kTokensKey, std::move(tokens.texts));
  keys.set_i32s(kTypesKey, std::move(tokens.types));
}

}  // namespace hunch::gguf::ollama
