// llama.cpp's /infill: the text that belongs between a prefix and a suffix.

#include <fmt/core.h>

#include <algorithm>

#include "server/common_fields.h"
#include "server/protocols/llama_wire.h"
#include "server/routes.h"

namespace hunch::server {
namespace {

using Tokens = std::vector<Token>;

// The text around the cursor changes with each edit, so its length is the user's wait. This is llama.cpp's bound.
constexpr size_t kMaxNearTokens = 2048;
constexpr size_t kReplyRoom = 256;
constexpr TokenizeOptions kPlainText = {.add_special = false, .parse_special = false};

void append(Tokens& tokens, std::span<const Token> more) { tokens.insert(tokens.end(), more.begin(), more.end()); }

// Lays a request out in the repository-level pattern of Qwen2.5-Coder, with llama.cpp's stand-in names.
class InfillPrompt {
 public:
  explicit InfillPrompt(const Visit& visit) : visit_(visit), tokenizer_(visit.served.tokenizer) {
    // The shares depend on the context alone, so that the other files keep their place in the cache as the user types.
    const size_t context = visit.served.generator.context();
    const size_t room = context - std::min(kReplyRoom, context / 4);
    const size_t near_room = std::min(kMaxNearTokens, room / 2);
    const Tokens nearby = around_cursor(near_room);
    add_start();
    add_other_files(room - near_room);
    if (token_for(tokenizer_, "fim_sep")) append(tokens_, file_header("filename"));
    append(tokens_, nearby);
  }

  const Tokens& tokens() const { return tokens_; }
  bool is_truncated() const { return is_truncated_; }

 private:
  Token marker(std::string_view role) const {
    if (const std::optional<Token> token = token_for(tokenizer_, role)) return *token;
    throw Refusal(501, fmt::format("this model cannot fill in the middle: its vocabulary has no {} token", role));
  }

  Tokens encode(std::string_view text) const {
    expect_prompt_size(text.size());
    return tokenizer_.encode(text, kPlainText);
  }

  Tokens read_text(const Field& text) const {
    return text.required().json().is_string() ? encode(text.text()) : read_prompt(visit_.served, text, kPlainText);
  }

  // The prefix may take three quarters of the room. The current line and the suffix share the rest.
  Tokens around_cursor(size_t room) {
    const Token prefix_marker = marker("fim_pre"), suffix_marker = marker("fim_suf"), middle_marker = marker("fim_mid");
    const Tokens prefix = read_text(visit_.body["input_prefix"]);
    const Tokens suffix = read_text(visit_.body["input_suffix"]);
    const Tokens line = encode(visit_.body["prompt"].string().value_or(""));
    const size_t quarter = room / 4;
    const auto kept_prefix = std::span(prefix).last(std::min(prefix.size(), 3 * quarter));
    const auto kept_suffix =
        std::span(suffix).first(std::min(suffix.size(), quarter - std::min(quarter, line.size() + 2)));
    is_truncated_ |= kept_prefix.size() < prefix.size() || kept_suffix.size() < suffix.size();

    Tokens tokens = {prefix_marker};
    append(tokens, kept_prefix);
    append(tokens, line);
    tokens.push_back(suffix_marker);
    append(tokens, kept_suffix);
    tokens.push_back(middle_marker);
    return tokens;
  }

  void add_start() {
    const Tokens specials = tokenizer_.encode("");
    if (!specials.empty() && specials.front() == token_for(tokenizer_, "bos")) tokens_.push_back(specials.front());
    if (const std::optional<Token> repository = token_for(tokenizer_, "fim_rep")) {
      tokens_.push_back(*repository);
      append(tokens_, encode("myproject\n"));
    }
  }

  Tokens file_header(const std::string& name) const {
    const std::optional<Token> separator = token_for(tokenizer_, "fim_sep");
    if (!separator) return encode("\n\n--- snippet ---\n\n");
    Tokens tokens = {*separator};
    append(tokens, encode(name + '\n'));
    return tokens;
  }

  // Whole chunks, and the latest ones if not all fit.
  void add_other_files(size_t room) {
    const std::vector<Field> chunks = visit_.body["input_extra"].items();
    std::vector<Tokens> kept;
    for (auto chunk = chunks.rbegin(); chunk != chunks.rend(); ++chunk) {
      Tokens tokens = file_header((*chunk)["filename"].string().value_or("tmp"));
      append(tokens, encode((*chunk)["text"].text()));
      if (tokens.size() > room) break;
      room -= tokens.size();
      kept.push_back(std::move(tokens));
    }
    is_truncated_ |= kept.size() < chunks.size();
    for (auto chunk = kept.rbegin(); chunk != kept.rend(); ++chunk) append(tokens_, *chunk);
  }

  const Visit& visit_;
  const Tokenizer& tokenizer_;
  Tokens tokens_;
  bool is_truncated_ = false;
};

}  // namespace

void infill(const Visit& visit) {
  const InfillPrompt prompt(visit);
  answer_completion(
      visit, 1, [&](size_t /*only*/) { return prompt.tokens(); }, prompt.is_truncated());
}

}  // namespace hunch::server
