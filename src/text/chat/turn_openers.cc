#include "text/chat/turn_openers.h"

namespace hunch::text {
namespace {

// gpt-oss's <|start|> is not among them: one reply is several of its messages.
constexpr std::string_view kTurnOpeners[] = {"<|im_start|>",
                                             "<|start_header_id|>",
                                             "<start_of_turn>",
                                             "<|turn>",
                                             "<|start_of_role|>",
                                             "<|user|>",
                                             "<|assistant|>",
                                             "<|system|>",
                                             "<|observation|>",
                                             "<|START_OF_TURN_TOKEN|>",
                                             "[INST]",
                                             "[SYSTEM_PROMPT]",
                                             "[TOOL_RESULTS]",
                                             "[AVAILABLE_TOOLS]",
                                             "<|tool_response|>",
                                             "<|im_user|>",
                                             "<|im_assistant|>",
                                             "<|im_system|>",
                                             "<|user_start|>",
                                             "<|assistant_start|>",
                                             "<|system_start|>",
                                             "<｜User｜>",
                                             "<｜Assistant｜>",
                                             "<｜tool▁outputs▁begin｜>",
                                             "<｜tool▁output▁begin｜>",
                                             "<|tool_response_start|>",
                                             "<SPECIAL_11>",
                                             "<|header_start|>"};

}  // namespace

std::vector<Token> find_turn_openers(std::string_view template_source, const Tokenizer& tokenizer) {
  std::vector<Token> openers;
  // Phi's templates build their markers from the role's name.
  const bool builds_markers = template_source.find("'<|' +") != std::string_view::npos;
  for (const std::string_view spelling : kTurnOpeners) {
    const std::vector<Token> tokens = tokenizer.encode(spelling, {.add_special = false});
    if (tokens.size() != 1 || tokenizer.ends_generation(tokens[0])) continue;
    // Any other token is text, unless this template gives it a meaning.
    const bool is_used = builds_markers || template_source.find(spelling) != std::string_view::npos;
    if (is_used || tokenizer.type(tokens[0]) == TokenType::control) openers.push_back(tokens[0]);
  }
  return openers;
}

}  // namespace hunch::text
