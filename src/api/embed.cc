#include "hunch/embed.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/exact_math.h"
#include "base/expect.h"
#include "gguf/embedding_keys.h"
#include "runtime/model_parts.h"

namespace hunch {
namespace {

using Tokens = std::vector<Token>;
using Truncation = PassageOptions::Truncation;
namespace embedding_keys = gguf::embedding_keys;

// The tokens that a model wants before and after every text, such as [CLS] and [SEP].
struct Frame {
  explicit Frame(const text::Tokenizer& tokenizer) : after(tokenizer.encode("")) {
    if (!tokenizer.added_bos()) return;
    before = {after.front()};
    after.erase(after.begin());
  }

  Tokens before;
  Tokens after;
};

Tokens joined(std::initializer_list<std::span<const Token>> parts) {
  Tokens all;
  for (const std::span<const Token> part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

std::string prompt_for(const Model& model, const PassageOptions& options) {
  const EmbeddingInfo& info = embedding_info(model);
  if (options.prompt && options.prompt_name)
    fail(ErrorKind::invalid_argument, "give a prompt or the name of one, not both");
  if (options.prompt) return *options.prompt;
  const std::string name = options.prompt_name.value_or(info.default_prompt);
  if (name.empty()) return {};
  if (const auto found = info.prompts.find(name); found != info.prompts.end()) return found->second;
  std::string known;
  for (const auto& [each, text] : info.prompts) known += (known.empty() ? "" : ", ") + each;
  fail(ErrorKind::invalid_argument, "the model has no prompt named '{}'; it has {}", name.substr(0, 100),
       known.empty() ? "none" : known);
}

void expect_short(std::string_view text) {
  if (text.size() > kMaxPassageBytes)
    fail(ErrorKind::context_overflow, "the text has {} bytes, and the limit is {}", text.size(), kMaxPassageBytes);
}

// How many of `count` tokens have to go. Throws unless the options allow that, and `removable` are more.
int excess_of(const Model& model, size_t count, size_t removable, const PassageOptions& options) {
  const size_t limit = options.max_tokens > 0 ? options.max_tokens : model.default_context();
  if (count <= limit) return 0;
  if (options.truncation == Truncation::none) {
    fail(ErrorKind::context_overflow, "the text has {} tokens, and the model takes {}; split it, or ask to truncate it",
         count, limit);
  }
  if (count - limit >= removable)
    fail(ErrorKind::context_overflow, "the prompt leaves no room for a text within {} tokens", limit);
  return static_cast<int>(count - limit);
}

// Takes `count` tokens from one end of those between the first `head` and the last `tail`.
void cut(Tokens& tokens, int head, int tail, int count, Truncation where) {
  const auto first = where == Truncation::start ? tokens.begin() + head : tokens.end() - tail - count;
  tokens.erase(first, first + count);
}

// The first `prompt` of the tokens are never cut.
Passage framed(const Model& model, Tokens tokens, int prompt, const PassageOptions& options) {
  const Frame frame(model.parts().tokenizer);
  if (tokens.empty() && frame.before.empty() && frame.after.empty())
    fail(ErrorKind::invalid_argument, "the text is empty");
  const int excess =
      excess_of(model, frame.before.size() + tokens.size() + frame.after.size(), tokens.size() - prompt, options);
  cut(tokens, prompt, 0, excess, options.truncation);
  Passage passage{.tokens = joined({frame.before, tokens, frame.after}), .truncated = excess};
  if (prompt > 0 && !model.parts().file.metadata().flag(embedding_keys::kPoolsPrompt).value_or(true))
    passage.unpooled = static_cast<int>(std::min(frame.before.size() + prompt, passage.tokens.size() - 1));
  return passage;
}

// The start of Qwen3-Reranker's template, up to the query, with another instruction.
std::string with_instruction(std::string_view opening, std::string_view instruction) {
  constexpr std::string_view kBefore = "<Instruct>: ", kAfter = "\n<Query>: ";
  const size_t start = opening.find(kBefore);
  if (start == std::string_view::npos || !opening.ends_with(kAfter))
    fail(ErrorKind::invalid_argument, "the model's template for reranking has no place for a prompt");
  return fmt::format("{}{}{}", opening.substr(0, start + kBefore.size()), instruction, kAfter);
}

// A decoder reads both texts within a prompt. Only the document is ever cut.
Passage pair_in_template(const Model& model, std::string_view form, std::string_view instruction,
                         std::string_view query, std::string_view document, const PassageOptions& options) {
  constexpr std::string_view kQuery = "{query}", kDocument = "{document}";
  const size_t query_at = form.find(kQuery), document_at = form.find(kDocument);
  if (document_at == std::string_view::npos || query_at > document_at)
    fail(ErrorKind::unsupported, "the model's template for reranking must have {} and then {}", kQuery, kDocument);
  const size_t middle = query_at + kQuery.size();
  const std::string opening = instruction.empty() ? std::string(form.substr(0, query_at))
                                                  : with_instruction(form.substr(0, query_at), instruction);
  // Only plain words lie between the instruction and the query.
  const size_t own_text = instruction.empty() ? query_at : opening.rfind(instruction);
  const std::string head = fmt::format("{}{}{}", opening, query, form.substr(middle, document_at - middle));
  const std::string_view tail = form.substr(document_at + kDocument.size());
  const text::SpecialVeto is_in_text = [&](Token /*token*/, size_t offset) {
    return (offset >= own_text && offset < opening.size() + query.size()) ||
           (offset >= head.size() && offset < head.size() + document.size());
  };
  const text::Tokenizer& tokenizer = model.parts().tokenizer;
  const auto encode = [&](std::string_view text) { return tokenizer.encode(text, {.add_special = false}, is_in_text); };
  Passage passage{encode(fmt::format("{}{}{}", head, document, tail))};
  const size_t head_size = encode(head).size(), tail_size = tokenizer.encode(tail, {.add_special = false}).size();
  const size_t size = passage.tokens.size();
  passage.truncated = excess_of(model, size, size - std::min(size, head_size + tail_size), options);
  if (passage.truncated > 0)
    cut(passage.tokens, static_cast<int>(head_size), static_cast<int>(tail_size), passage.truncated,
        options.truncation);
  return passage;
}

}  // namespace

const EmbeddingInfo& embedding_info(const Model& model) {
  if (model.purpose() == Purpose::generation) model.expect(Purpose::embedding);
  return model.parts().embedding;
}

Passage passage_of(const Model& model, std::string_view text, const PassageOptions& options) {
  model.expect(Purpose::embedding);
  const std::string prompt = prompt_for(model, options);
  const std::string whole = prompt + std::string(text);
  expect_short(whole);
  const text::Tokenizer& tokenizer = model.parts().tokenizer;
  Tokens tokens = tokenizer.encode(whole, {.add_special = false});
  // A prompt's last space may join the text's first word.
  const Tokens alone = tokenizer.encode(prompt, {.add_special = false});
  const auto shared = std::ranges::mismatch(alone, tokens).in1 - alone.begin();
  return framed(model, std::move(tokens), static_cast<int>(shared), options);
}

Passage passage_of(const Model& model, std::span<const Token> tokens, const PassageOptions& options) {
  model.expect(Purpose::embedding);
  for (const Token token : tokens) expect_token(token, model.vocabulary_size());
  const Frame frame(model.parts().tokenizer);
  if (!tokens.empty() && frame.before == Tokens{tokens.front()}) tokens = tokens.subspan(1);
  if (!tokens.empty() && frame.after == Tokens{tokens.back()}) tokens = tokens.first(tokens.size() - 1);
  return framed(model, {tokens.begin(), tokens.end()}, 0, options);
}

Passage passage_of_pair(const Model& model, std::string_view query, std::string_view document,
                        const PassageOptions& options) {
  model.expect(Purpose::reranking);
  const std::string prompt = prompt_for(model, options), asked = prompt + std::string(query);
  expect_short(asked);
  expect_short(document);
  const gguf::Metadata& keys = model.parts().file.metadata();
  if (const auto form = keys.string(embedding_keys::kRerankTemplate))
    return pair_in_template(model, *form, prompt, query, document, options);
  if (model.parts().architecture->shape().pooling->is_causal)
    fail(ErrorKind::bad_file, "the model lacks its template for reranking ({})", embedding_keys::kRerankTemplate);

  // BERT tells the texts apart by their token types, and RoBERTa by a doubled separator.
  const bool is_bert = keys.string("tokenizer.ggml.model") == "bert";
  const text::Tokenizer& tokenizer = model.parts().tokenizer;
  const Frame frame(tokenizer);
  const Tokens between = is_bert ? frame.after : joined({frame.after, frame.after});
  Tokens first = tokenizer.encode(asked, {.add_special = false, .parse_special = false});
  Tokens second = tokenizer.encode(document, {.add_special = false, .parse_special = false});
  const int texts = static_cast<int>(first.size() + second.size());
  const int excess =
      excess_of(model, frame.before.size() + between.size() + frame.after.size() + texts, texts, options);
  if (excess > 0) {  // the longer text loses first, as in transformers
    const bool second_is_longer = second.size() >= first.size();
    Tokens& longer = second_is_longer ? second : first;
    Tokens& shorter = second_is_longer ? first : second;
    const int from_shorter = std::max(static_cast<int>(shorter.size()) - (texts - excess) / 2, 0);
    cut(shorter, 0, 0, from_shorter, options.truncation);
    cut(longer, 0, 0, excess - from_shorter, options.truncation);
  }
  return {.tokens = joined({frame.before, first, between, second, frame.after}),
          .second_text = is_bert ? static_cast<int>(frame.before.size() + first.size() + between.size()) : 0,
          .truncated = excess};
}

float relevance_of(float logit) {
  return static_cast<float>(1 / (1 + exact::exp(-std::clamp(logit, -100.0f, 100.0f))));
}

}  // namespace hunch
