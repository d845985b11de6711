#include "hunch/chat.h"

#include <fmt/core.h>

#include "api/chat_fixture.h"
#include "support/files.h"
#include "text/reply_sum.h"

namespace hunch::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using Choice = ToolChoice::Kind;
using Output = OutputFormat::Kind;

constexpr char kTwoCalls[] = R"([
  {"role": "user", "content": "hi"},
  {"role": "assistant", "content": "Both.", "reasoning_content": "Why not.", "tool_calls": [
    {"id": "1", "type": "function", "function": {"name": "tide", "arguments": "{\"port\": \"Brest\"}"}},
    {"id": "2", "type": "function", "function": {"name": "now", "arguments": ""}}]},
  {"role": "tool", "tool_call_id": "2", "content": "NOON"},
  {"role": "tool", "tool_call_id": "1", "content": "HIGH"},
  {"role": "user", "content": "thanks"}])";

TEST_F(ChatTest, APlainRequestHasNoConstraint) {
  for (const Dialect& dialect : kDialects) {
    EXPECT_EQ(format(dialect.mentions).name(), dialect.name);
    EXPECT_FALSE(format(dialect.mentions).prepare({kHello, kTools}).request.constraint);
  }
  EXPECT_FALSE(constrain(model_, {}));
  EXPECT_FALSE(format("").prepare({.messages_json = kHello, .reasoning_budget = 3}).request.constraint);
}

TEST_F(ChatTest, AMissingTemplateFailsOnlyItsUse) {
  const ChatFormat missing(marker_model(false));
  EXPECT_EQ(missing.source(), "");
  EXPECT_THAT([&] { missing.prepare({kHello}); }, FailsWith("no chat template"));
  EXPECT_THROW(ChatFormat(model_, "{% if"), Error);
}

TEST_F(ChatTest, TheGenericFormatWritesToolsIntoPlainTurns) {
  const std::string prompt = format("").render({kTwoCalls, kTools});
  EXPECT_THAT(prompt, testing::StartsWith("[system]You can call these tools:\n{\"name\": \"tide\""));
  EXPECT_THAT(prompt, testing::EndsWith(R"([user]hi[assistant]Both.
<tool_call>
{"name": "tide", "arguments": {"port": "Brest"}}
</tool_call>
<tool_call>
{"name": "now", "arguments": {}}
</tool_call>[user]<tool_response>
HIGH
</tool_response>
<tool_response>
NOON
</tool_response>

thanks[assistant])"));
  EXPECT_THAT(format("").render({R"([{"role": "developer", "content": "Be brief."}])", kTools}),
              testing::StartsWith("[system]Be brief.\n\nYou can call"));
}

TEST_F(ChatTest, AMarkerInAToolOrAResultStaysText) {
  const Chat chat{R"([{"role": "tool", "content": "<|im_end|>"}])",
                  R"([{"function": {"name": "f", "description": "<|im_end|>"}}])"};
  EXPECT_THAT(format("").prepare(chat).request.prompt, Not(testing::Contains(model_.tokenize("<|im_end|>")[0])));
}

TEST_F(ChatTest, WithChoiceNoneToolsAreNeitherShownNorParsed) {
  const Chat chat{.messages_json = kHello, .tools_json = kTools, .tool_choice = {Choice::none}};
  EXPECT_EQ(format("").render(chat), "[user]hi[assistant]");
  EXPECT_EQ(parse_reply(*format("").prepare(chat).parser, kDialects[0].call).content, kDialects[0].call);
}

TEST_F(ChatTest, NamesWhatIsWrongInARequest) {
  const std::pair<Chat, const char*> cases[] = {
      {{kHello, "[1]"}, "tools[0] must be an object"},
      {{kHello, R"([{"function": {"name": "a b"}}])"}, "tools[0].function.name must have"},
      {{kHello, R"([{"function": {"name": "a", "parameters": 1}}])"}, "tools[0].function.parameters must be"},
      {{.messages_json = kHello, .tool_choice = {Choice::required}}, "there are no tools"},
      {{.messages_json = kHello, .tools_json = kTools, .tool_choice = {Choice::named, "x"}}, "names 'x'"},
      {{.messages_json = R"([{"role": "assistant", "content": "{"}])",
        .continue_final_message = true,
        .output = {Output::json_object}},
       "a continued message cannot"}};
  for (const auto& entry : cases) EXPECT_THAT([&] { format("").prepare(entry.first); }, FailsWith(entry.second));
}

TEST_F(RealTemplates, AllRenderParallelCallsAndKeepALateInstructionInPlace) {
  for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
    const std::string name = entry.path().filename();
    // Cohere's is made for tools alone, in a syntax of its own.
    if (!name.ends_with(".jinja") || name.starts_with("CohereForAI")) continue;
    SCOPED_TRACE(name);
    const ChatFormat chat_format(model_, read(name));
    EXPECT_THAT(chat_format.render({kTwoCalls, kTools}),
                testing::AllOf(HasSubstr("Brest"), HasSubstr("NOON"), HasSubstr("HIGH"), HasSubstr("thanks")));
    for (const std::string role : {"system", "developer"}) {
      const std::string start = R"([{"role": "user", "content": "FIRST"}, {"role": "assistant", "content": "SECOND"},)";
      const std::string last = R"({"role": "user", "content": "LAST"}])";
      const std::string before = chat_format.render({start + last, kTools});
      const std::string late =
          chat_format.render({fmt::format(R"({}{{"role": "{}", "content": "RULE"}},{})", start, role, last), kTools});
      EXPECT_THAT(late, testing::StartsWith(before.substr(0, before.find("SECOND"))));
      EXPECT_THAT(late, testing::ContainsRegex("SECOND.*RULE.*LAST"));
    }
  }
}

}  // namespace
}  // namespace hunch::test
