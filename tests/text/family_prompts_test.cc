// What the templates of DeepSeek, Kimi, LFM2, Granite, Nemotron and Muse get. Each here keeps only what matters of one.

#include <fmt/core.h>

#include "hub/convert/deepseek_v4_template.h"
#include "support/files.h"
#include "text/chat/chat_template.h"
#include "text/tiny_vocabulary.h"

namespace hunch::text {
namespace {

constexpr char kOneTool[] = R"([{"function": {"name": "f"}}])";
constexpr char kTwoRounds[] = R"([{"role": "user", "content": "q"},
  {"role": "assistant", "content": "So.", "tool_calls": [{"id": "x", "function": {"name": "f", "arguments": {"s": "<m>", "b": true}}}, {"id": "y", "function": {"name": "g"}}]},
  {"role": "tool", "tool_call_id": "y", "content": "2"}, {"role": "tool", "tool_call_id": "x", "content": "1"},
  {"role": "assistant", "tool_calls": [{"id": "x", "function": {"name": "f"}}]}, {"role": "tool", "tool_call_id": "x", "content": "3"}])";

class FamilyPrompts : public testing::Test {
 protected:
  // Each message is its role and its content, and then `more`.
  ChatTemplate load(std::string_view mentions, std::string_view more = "") const {
    return from_source(fmt::format(
        "{{# {} #}}{{% for m in messages %}}[{{{{ m.role }}}}]{{{{ m.content }}}}{}{{% endfor %}}", mentions, more));
  }
  ChatTemplate from_source(std::string_view source) const { return {metadata_, tokenizer_, source}; }
  std::string with_variables(std::string_view source, const std::string& json) const {
    return from_source(source).render(
        {.messages_json = R"([{"role": "user", "content": "q"}])", .template_kwargs_json = json});
  }

  gguf::Metadata metadata_ =
      test::tiny_vocabulary("gpt-2", {}, {{"<m>", TokenType::control}, {"<｜tool▁calls▁begin｜>", TokenType::control}});
  Tokenizer tokenizer_{metadata_};
};

TEST_F(FamilyPrompts, DeepSeeksCallsAreTheSameWhoeverWritesThem) {
  const std::string calls =
      "{% for c in m.tool_calls %}{{ '<｜tool▁calls▁begin｜>' if loop.first }}{{ '<｜tool▁call▁begin｜>' + "
      "c.function.name + "
      "'<｜tool▁sep｜>' + c.function.arguments FILTER + '<｜tool▁call▁end｜>' }}{{ '<｜tool▁calls▁end｜>!' if "
      "loop.last }}{% endfor %}";
  const auto with = [&](std::string_view filter) {
    return std::string(calls).replace(calls.find("FILTER"), 6, filter);
  };
  const auto expected = [](std::string_view own) {
    return fmt::format(
        "[user]q[assistant]So.<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>f<｜tool▁sep｜>{{\"s\": \"<m>\", \"b\": "
        "true}}<｜tool▁call▁end｜>"
        "<｜tool▁call▁begin｜>g<｜tool▁sep｜>{{}}<｜tool▁call▁end｜><｜tool▁calls▁end｜>{0}[tool]1[tool]2[assistant]<"
        "｜tool▁calls▁begin｜>"
        "<｜tool▁call▁begin｜>f<｜tool▁sep｜>{{}}<｜tool▁call▁end｜><｜tool▁calls▁end｜>{0}[tool]3",
        own);
  };
  EXPECT_EQ(load("", with("| tojson")).render({kTwoRounds}), expected("!"));
  EXPECT_EQ(load("", with("")).render({kTwoRounds}), expected("!"));
  const ChatTemplate faulty = load("", "{% if m.content is none %}" + with("") + "{% endif %}");
  EXPECT_EQ(faulty.render({kTwoRounds}), expected(""));
  const std::vector<Token> tokens = faulty.write({kTwoRounds, kOneTool}).tokens;
  EXPECT_EQ(std::ranges::count(tokens, 256), 0) << "a marker in the arguments stays text";
  EXPECT_EQ(std::ranges::count(tokens, 257), 3) << "two rounds, and the instruction";
}

TEST_F(FamilyPrompts, DeepSeeksToolsAreDescribedUnlessItsTemplateDoesThat) {
  EXPECT_THAT(load("<｜tool▁calls▁begin｜>").render({kTwoRounds, kOneTool}),
              testing::AllOf(testing::StartsWith("[system]You can call these tools:\n{\"name\": \"f\""),
                             testing::HasSubstr("tool_name<｜tool▁sep｜>")));
  EXPECT_THAT(load("<｜tool▁calls▁begin｜> tools").render({kTwoRounds, kOneTool}), testing::StartsWith("[user]"));
  const gguf::Metadata distilled = test::tiny_vocabulary("qwen2");
  const Tokenizer without_markers(distilled);
  EXPECT_EQ(ChatTemplate(distilled, without_markers, "<｜tool▁calls▁begin｜>").tool_format().name, "generic");
}

TEST_F(FamilyPrompts, DeepSeekV4WithoutATemplateGetsItsTurnsOrTheReason) {
  const ChatTemplate own = from_source(hub::kDeepSeekV4Template);
  EXPECT_EQ(own.tool_format().name, "deepseek-v4");
  Chat chat{R"([{"role": "system", "content": "s"}, {"role": "user", "content": "a"},
    {"role": "assistant", "content": "b", "reasoning_content": "r"}, {"role": "system", "content": "late"}, {"role": "user", "content": "c"}])"};
  chat.template_kwargs_json = R"({"bos_token": "^"})";
  const std::string turns =
      "^s<｜User｜>a<｜Assistant｜></think>b<｜end▁of▁sentence｜><｜User｜>late\n\nc<｜Assistant｜>";
  EXPECT_EQ(own.render(chat), turns + "</think>");
  chat.template_kwargs_json = R"({"bos_token": "^", "enable_thinking": true})";
  EXPECT_EQ(own.render(chat), turns + "<think>");
  chat.template_kwargs_json = R"({"enable_thinking": true, "reasoning_effort": "max"})";
  EXPECT_THAT([&] { own.render(chat); }, test::FailsWith("has no reasoning effort 'max'"));
  EXPECT_THAT([&] { own.render({kTwoRounds, kOneTool}); }, test::FailsWith("has no tools. Use a full one"));
}

TEST_F(FamilyPrompts, KimisIdsNameTheirTools) {
  const std::string ids = "{{ m.tool_call_id }}{% for c in m.tool_calls %} {{ c.id }}{% endfor %}";
  const std::string first = "[user]q[assistant]So. functions.f:0 functions.g:1[tool]1functions.f:0[tool]2functions.g:1";
  EXPECT_EQ(load("<|tool_call_argument_begin|>", ids).render({kTwoRounds}),
            first + "[assistant] functions.f:2[tool]3functions.f:2");
  EXPECT_EQ(load("<|tool_call_argument_begin|> ':' + loop.index0", ids).render({kTwoRounds}),
            first + "[assistant] functions.f:0[tool]3functions.f:0");
}

TEST_F(FamilyPrompts, CallsThatATemplateLeavesOutAreWrittenInTheModelsSyntax) {
  EXPECT_THAT(load("<|im_start|> List of tools: ").render({kTwoRounds}),
              testing::HasSubstr(R"(So.<|tool_call_start|>[f(s="<m>", b=True), g()]<|tool_call_end|>[tool]1)"));
  EXPECT_THAT(load("<|start_of_role|> <|tool_call|> assistant_tool_call").render({kTwoRounds}),
              testing::EndsWith(R"([assistant]<|tool_call|>[{"name": "f", "arguments": {}}][tool_response]3)"));
}

TEST_F(FamilyPrompts, MusesTextBeforeCallsIsAMessageOfItsOwn) {
  EXPECT_EQ(
      load("<atem:function_calls> <|eom|>", "{{ m.end_turn }}{{ m.tool_calls | length or '' }}").render({kTwoRounds}),
      "[user]q[assistant]So.False[assistant]2[tool]1[tool]2[assistant]1[tool]3");
}

TEST_F(FamilyPrompts, ThinkingIsSteeredInTheTemplatesOwnTerms) {
  EXPECT_EQ(with_variables("{{ thinking }}", R"({"enable_thinking": true})"), "True");
  EXPECT_EQ(with_variables("{{ thinking }}", R"({"enable_thinking": true, "thinking": false})"), "False");
  EXPECT_EQ(with_variables("{{ reasoning_strength }}", R"({"reasoning_effort": "low"})"), "low");

  const std::string nemotron =
      "{% set c = messages[0].content %}{{ c.replace('/no_think', '').strip() }}<think>{{ '</think>' if '/no_think' in "
      "c }}";
  EXPECT_EQ(with_variables(nemotron, R"({"enable_thinking": false})"), "q<think></think>");
  EXPECT_EQ(with_variables(nemotron, R"({"enable_thinking": true})"), "q<think>");

  const std::string qwen =
      "{{ reasoning_effort if reasoning_effort | default('low') in ('low', 'medium', 'xhigh') else "
      "raise_exception('unknown') }}";
  for (const auto& [asked, given] :
       {std::pair{"minimal", "low"}, {"medium", "medium"}, {"high", "xhigh"}, {"max", "xhigh"}})
    EXPECT_EQ(with_variables(qwen, fmt::format(R"({{"reasoning_effort": "{}"}})", asked)), given);
  EXPECT_THAT([&] { with_variables(qwen, R"({"reasoning_effort": "other"})"); }, test::FailsWith("unknown"));
}

}  // namespace
}  // namespace hunch::text
