// Any model drafts for any other, and replies keep their bits.

#include <gmock/gmock.h>

#include "hunch/hunch.h"
#include "runtime/draft_transcript.h"
#include "runtime/model_parts.h"
#include "support/files.h"
#include "support/random_model.h"
#include "text/tiny_vocabulary.h"

namespace hunch::test {
namespace {

gguf::Metadata byte_level_with(const Strings& markers) {
  std::vector<std::pair<std::string, text::TokenType>> extra;
  for (const std::string& marker : markers) extra.emplace_back(marker, text::TokenType::control);
  return tiny_vocabulary("llama-bpe", {"1 2", "12 3", "Ġ a", "Ġa b", "a b"}, extra);
}

gguf::Metadata sentence_piece() {
  Strings tokens = {"<unk>", "<s>", "</s>"};
  std::vector<int64_t> types = {2, 3, 3};
  for (int byte = 0; byte < 256; ++byte) tokens.push_back(fmt::format("<0x{:02X}>", byte));
  types.resize(tokens.size(), 6);
  tokens.insert(tokens.end(), {"▁", "a", "b", "▁a", "ba", "▁ab"});
  types.resize(tokens.size(), 1);
  gguf::Metadata metadata;
  metadata.set_string("tokenizer.ggml.model", "llama");
  metadata.set_strings("tokenizer.ggml.tokens", tokens);
  metadata.set_i32s("tokenizer.ggml.token_type", types);
  return metadata;
}

class AnyVocabulary : public testing::Test {
 protected:
  Model model_with(const gguf::Metadata& vocabulary) {
    const std::filesystem::path file = folder_ / std::to_string(++files_);
    RandomModel{.width = 64,
                .hidden = 64,
                .tied = true,
                .edit =
                    [&](gguf::Metadata& metadata, std::vector<gguf::TensorInfo>& tensors) {
                      for (const auto& [key, value] : vocabulary.entries()) metadata.set(key, value);
                      std::ranges::find(tensors, "token_embd.weight", &gguf::TensorInfo::name)->shape[1] =
                          text::Tokenizer(vocabulary).size();
                    }}
        .write(file);
    return Model(file);
  }

  TempDir folder_;
  int files_ = 0;
};

TEST_F(AnyVocabulary, RepliesKeepTheirBitsTogetherFromTheCacheAndOverStages) {
  const Model byte_level = model_with(byte_level_with({"<|im_start|>", "<|im_end|>"}));
  const Model pieces = model_with(sentence_piece());
  for (const auto& [target, draft] : {std::pair(byte_level, pieces), std::pair(pieces, byte_level)}) {
    const EngineOptions options{
        .threads = 1, .prefix_cache_bytes = 1 << 24, .draft_model = draft, .tree_size = 6, .draft_passes = 3};
    Engine plain(target, {.threads = 1, .drafters = std::vector<std::string>()});
    Engine drafting(target, options);
    RingSimulator ring(target, {.threads = 1, .draft_model = draft},
                       {.machines = 3, .target = {{60, 5}}, .draft = {{2, 0.1}}, .delay = 20});
    std::vector<Request> requests;
    for (uint64_t seed = 0; seed < 4; ++seed) {
      requests.push_back({.prompt = target.tokenize("<|im_start|>user\nab 123 é<|im_end|>\n<|im_start|>assistant\n"),
                          .sampling = {.temperature = 0.5f * static_cast<float>(seed)},
                          .seed = seed,
                          .max_tokens = 40,
                          .top_logprobs = 2});
    }
    requests[1].constraint = constrain(target, {OutputFormat::Kind::gbnf, "root ::= [ab 1-3]{99}"});
    for (int turn = 0; turn < 2; ++turn) {
      std::vector<RequestId> ids;
      ids.reserve(requests.size());
      for (const Request& request : requests) ids.push_back(drafting.submit(request));
      while (drafting.step()) {
      }
      for (size_t i = 0; i < requests.size(); ++i) {
        const Reply expected = plain.generate(requests[i]);
        for (const Reply& reply : {drafting.take_reply(ids[i]).value(), ring.generate(requests[i])}) {
          EXPECT_EQ(reply.tokens, expected.tokens);
          EXPECT_TRUE(reply.top_logprobs == expected.top_logprobs);
        }
        std::ranges::copy(expected.tokens, std::back_inserter(requests[i].prompt));
      }
    }
    EXPECT_GT(drafting.drafter_statistics().at("model").at(0).value, 50);
  }
}

TEST_F(AnyVocabulary, ATextIsCutAsInTheMiddleOfAReply) {
  const Model byte_level = model_with(byte_level_with({"<|im_start|>", "<|im_end|>"}));
  const ByteDrafter::Vocabularies tables = vocabularies_of(byte_level, model_with(sentence_piece()));
  for (const TokenTable& table : {tables.target, tables.own}) {
    for (const std::string text : {"ab", " ab", "\nab  a", "\xa9 caf\xc3", "<s><|im_end|>"}) {
      std::string spelled;
      for (const Token token : table.encode(text)) spelled += table.piece(token);
      EXPECT_EQ(spelled, text);
    }
    EXPECT_EQ(table.piece(table.leading_token(" ab a")), " ab");
  }
}

TEST_F(AnyVocabulary, TheConversationIsReadBackFromEachFamilysMarkers) {
  const Model model = model_with(byte_level_with(
      {"<|im_start|>",      "<|im_end|>",      "<think>",          "</think>",        "<|start_header_id|>",
       "<|end_header_id|>", "<|eot_id|>",      "<|system|>",       "<|user|>",        "<|assistant|>",
       "<|end|>",           "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]", "[INST]",          "[/INST]",
       "<|start|>",         "<|message|>",     "<|channel|>",      "<start_of_turn>", "<end_of_turn>"}));
  const auto turns = [&](const std::string& prompt) {
    std::string text;
    for (const auto& [role, content] : turns_in(model, model.tokenize(prompt)))
      text += role + ": " + content.substr(0, content.find_last_not_of('\n') + 1) + ";";
    return text;
  };
  for (const char* prompt :
       {"<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nU<|im_end|>\n<|im_start|>assistant\n<think>\n</think>\nA",
        "<|start_header_id|>system<|end_header_id|>\n\nS<|eot_id|><|start_header_id|>user<|end_header_id|>\n\nU<|eot_"
        "id|>"
        "<|start_header_id|>assistant<|end_header_id|>\n\nA",
        "<|system|>\nS<|end|>\n<|user|>\nU<|end|>\n<|assistant|>\nA", "[SYSTEM_PROMPT]S[/SYSTEM_PROMPT][INST]U[/INST]A",
        "<|start|>developer<|message|>S<|end|><|start|>user<|message|>U<|end|><|start|>assistant<|channel|>final<|"
        "message|>A"})
    EXPECT_EQ(turns(prompt), "system: S;user: U;assistant: A;") << prompt;
  EXPECT_EQ(turns("<start_of_turn>user\nU<end_of_turn>\n<start_of_turn>model\nA"), "user: U;assistant: A;");
  EXPECT_EQ(turns("user\nOnce upon a time"), "");
}

}  // namespace
}  // namespace hunch::test
