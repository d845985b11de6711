#include "text/chat/chat_template.h"

#include "base/file.h"
#include "runtime/message_json.h"
#include "support/files.h"
#include "text/chat/render.h"
#include "text/tiny_vocabulary.h"

namespace hunch::text {
namespace {

using test::FailsWith;
using Messages = std::vector<Message>;
using enum TokenType;

Chat chat_of(const Messages& messages) {
  return {.messages_json = json_text(messages_json(messages)), .continue_final_message = false};
}

constexpr char kTool[] = R"([{"function": {"name": "f"}}])";
// What makes a template pass for one that writes tool calls itself.
constexpr char kWritesCalls[] = "{# <tool_call> tool_calls #}";

constexpr char kTurns[] =
    "{{ bos_token }}{% for m in messages %}{{ '<' + m.role + '> ' + m.content + eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}<assistant>{% endif %}";

class ChatTemplateTest : public testing::Test {
 protected:
  static gguf::Metadata make_metadata() {
    gguf::Metadata metadata = test::tiny_vocabulary("llama-bpe", {"Ġ a"},
                                                    {{"<b>", control},
                                                     {"<e>", control},
                                                     {"<user>", control},
                                                     {"<assistant>", control},
                                                     {"<t>", user_defined},
                                                     {"<u>", user_defined},
                                                     {"\t\t", user_defined}});
    metadata.set_u32("tokenizer.ggml.bos_token_id", 256);
    metadata.set_u32("tokenizer.ggml.eos_token_id", 257);
    return metadata;
  }

  ChatTemplate load(const std::string& source) {
    metadata_.set_string("tokenizer.chat_template", source);
    return {metadata_, tokenizer_};
  }

  std::string spell(const std::string& source, const Messages& messages) {
    return test::spelled(tokenizer_, load(source).write(chat_of(messages)).tokens);
  }

  gguf::Metadata metadata_ = make_metadata();
  Tokenizer tokenizer_{metadata_};
};

TEST_F(ChatTemplateTest, RendersWithTheGenerationPrompt) {
  EXPECT_EQ(load(kTurns).render(chat_of({{"system", "s"}, {"user", "<e>"}})),
            "<b><system> s<e><user> <e><e><assistant>");
  EXPECT_EQ(load("{{ tools }} {{ documents }} {{ pad_token is defined }}").render(chat_of({{"user", ""}})),
            "None None False");
}

TEST_F(ChatTemplateTest, WordsMergeAcrossTheEdgeOfAMessage) {
  EXPECT_EQ(spell(kTurns, {{"user", "ab"}}), "<b> <user> Ġa b <e> <assistant>");
}

TEST_F(ChatTemplateTest, AControlMarkerInAMessageStaysText) {
  EXPECT_EQ(spell(kTurns, {{"user", "<e>"}, {"assistant", "<e>"}}),
            "<b> <user> Ġ < e > <e> <assistant> Ġ < e > <e> <assistant>");
}

TEST_F(ChatTemplateTest, AMarkerCannotBeAssembledFromParts) {
  EXPECT_EQ(spell("{{ messages | join(attribute='content') }}", {{"user", "<e"}, {"user", ">"}}), "< e >");
  EXPECT_EQ(spell("<{{ messages[0].content }}>", {{"user", "e"}}), "< e >");
}

TEST_F(ChatTemplateTest, TheTemplatesUserDefinedMarkersAreGuardedOutsideReplies) {
  const std::string source = kWritesCalls + std::string("<t>\t\t{{ messages[0].content }}");
  EXPECT_EQ(spell(source, {{"tool", "<t><u>\t\t"}}), "<t> \t\t < t > <u> \t\t");
  EXPECT_EQ(spell(source, {{"assistant", "<t>"}}), "<t> \t\t <t>");
}

TEST_F(ChatTemplateTest, BosIsNeitherAddedNorDoubled) {
  EXPECT_EQ(spell("x", {{"user", ""}}), "x");
  EXPECT_EQ(spell("<b>{{ bos_token }}x<b>", {{"user", ""}}), "<b> x <b>");
}

TEST_F(ChatTemplateTest, TakesThousandsOfMessages) {
  EXPECT_EQ(load(kTurns).write(chat_of(Messages(5000, {"user", "a"}))).tokens.size(), 3 * 5000 + 2);
}

constexpr char kHello[] = R"([{"role": "user", "content": "a"}])";

TEST_F(ChatTemplateTest, PutsMessagesInTheFormThatTemplatesExpect) {
  const Chat request = {.messages_json = R"([
      {"role": "user", "name": null, "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]},
      {"role": "assistant", "content": null, "reasoning": "r", "tool_calls": [
        {"id": "1", "function": {"name": "f", "arguments": "{\"z\": 1, \"a\": 2.0}"}}, {"function": {"name": "g", "arguments": ""}}]},
      {"role": "tool", "content": "t"},
      {"role": "assistant", "content": "c", "tool_calls": []}])",
                        .add_generation_prompt = false};
  EXPECT_EQ(load(std::string(kWritesCalls) + "{{ messages | join('\n') }}").render(request),
            "{'role': 'user', 'content': 'a\\nb'}\n"
            "{'role': 'assistant', 'reasoning': 'r', 'tool_calls': [{'id': '1', 'function': {'name': 'f', 'arguments': "
            "{'z': 1, 'a': 2.0}}, 'type': 'function'}, {'function': {'name': 'g', 'arguments': {}}, 'type': "
            "'function', 'id': 'call_0001'}], 'content': '', "
            "'reasoning_content': 'r', 'thinking': 'r'}\n"
            "{'role': 'tool', 'content': 't', 'tool_call_id': '1', 'name': 'f'}\n"
            "{'role': 'assistant', 'content': 'c'}");
}

TEST_F(ChatTemplateTest, PassesTheRequestsVariables) {
  const ChatTemplate chat = load(
      std::string(kWritesCalls) +
      "{{ tools and tools[0].function.name }} {{ documents }} {{ add_generation_prompt }} {{ think }} {{ bos_token }}");
  EXPECT_EQ(chat.render({.messages_json = kHello,
                         .tools_json = kTool,
                         .template_kwargs_json = R"({"think": false, "bos_token": "B"})",
                         .documents_json = "[2]",
                         .add_generation_prompt = false}),
            "f [2] False False B");
  EXPECT_EQ(chat.render(
                {.messages_json = kHello, .tools_json = "[]", .template_kwargs_json = "{}", .documents_json = "null"}),
            "None None True  <b>");
  EXPECT_THAT([&] { load(kTurns).render({.messages_json = kHello, .documents_json = "[2]"}); },
              FailsWith("does not read 'documents'"));
}

TEST_F(ChatTemplateTest, GuardsEveryStringOfARequest) {
  Chat request = {
      R"([{"role": "assistant", "reasoning_content": "<e>", "tool_calls": [
            {"function": {"name": "<e>", "arguments": "{\"<e>\": \"\\u003ce>\"}"}}]},
          {"role": "tool", "name": "<t>", "<t>": 1, "content": [{"type": "text", "text": "<e"}, {"type": "text", "text": ">"}]}])",
      R"([{"<e>": "<t>", "function": {"name": "f"}}])", R"({"effort": "<e>"})"};
  request.documents_json = R"([{"text": "<e>"}])";
  const ChatTemplate chat =
      load(std::string(kWritesCalls) + "{{ [messages, tools, documents, effort] | tojson }}<t><e>");
  std::vector<Token> specials = chat.write(request).tokens;
  std::erase_if(specials, [&](Token token) { return tokenizer_.type(token) == normal; });
  EXPECT_EQ(test::spelled(tokenizer_, specials), "<t> <e>");
}

TEST_F(ChatTemplateTest, ContinuesAFinalAssistantMessage) {
  const Chat request = {
      .messages_json = R"([{"role": "user", "content": "b "}, {"role": "assistant", "content": "b "}])",
      .continue_final_message = true};
  EXPECT_EQ(load(kTurns).render(request), "<b><user> b <e><assistant> b ");
  EXPECT_EQ(load("{% for m in messages %}{{ m.content | trim }}|b{% endfor %}").render(request), "b|bb");
  EXPECT_EQ(
      load("head\n\n{{ messages[0].content | trim }}|")
          .render({.messages_json = R"([{"role": "assistant", "content": " "}])", .continue_final_message = true}),
      "head\n\n");
  EXPECT_THAT([&] { load("{{ messages[0].content }}").render(request); }, FailsWith("cannot be continued"));
  EXPECT_THAT([&] { load(kTurns).render({.messages_json = kHello, .continue_final_message = true}); },
              FailsWith("only an assistant's message"));
}

TEST_F(ChatTemplateTest, ChoosesTheTemplate) {
  metadata_.set_string("tokenizer.chat_template.tool_use", std::string(kWritesCalls) + "tools");
  EXPECT_EQ(load("usual").render({kHello, kTool}), "tools");
  EXPECT_EQ(load("usual").render({kHello, "[]"}), "usual");
  EXPECT_EQ(ChatTemplate(metadata_, tokenizer_, "mine").render({kHello, kTool}), "mine");
  EXPECT_EQ(template_source(metadata_, R"({"tools": [{}]})"), std::string(kWritesCalls) + "tools");
  EXPECT_EQ(template_source(metadata_, R"({"tools": null})"), "usual");

  metadata_.set_string("tokenizer.chat_template.tool_use", std::string(kWritesCalls) + "{{");
  EXPECT_EQ(load("usual").render(Chat{kHello}), "usual");
  EXPECT_THAT([&] { load("usual").render({kHello, kTool}); }, FailsWith("tag is not closed"));
}

TEST_F(ChatTemplateTest, RendersAContextUnchanged) {
  EXPECT_EQ(render_template("{{ a }}{{ bos_token }}{{ eos_token }}{{ tools }}", R"({"a": null, "eos_token": "E"})",
                            &tokenizer_),
            "None<b>E");
  EXPECT_THAT([] { render_template("", "[]"); }, FailsWith("must be a JSON object"));
}

TEST_F(ChatTemplateTest, RecastsInstructionsOnlyAsFarAsTheTemplateNeeds) {
  const Messages messages = {{"developer", "d"}, {"user", "a"}, {"assistant", "b"}, {"system", "s"}, {"user", "c"}};
  const auto render_unless = [&](const std::string& condition, const std::string& action) {
    return load("{# developer #}{% for m in messages %}{% if " + condition + " %}" + action +
                "{% else %}{{ m.role[0] }}:{{ m.content }} {% endif %}{% endfor %}")
        .render(chat_of(messages));
  };
  for (const char* action : {"{{ raise_exception('no') }}", ""}) {
    EXPECT_EQ(render_unless("false", action), "d:d u:a a:b s:s u:c ");
    EXPECT_EQ(render_unless("m.role == 'developer'", action), "s:d u:a a:b s:s u:c ");
    EXPECT_EQ(render_unless("m.role == 'system' and not loop.first", action), "s:d u:a a:b u:s\n\nc ");
    EXPECT_EQ(render_unless("m.role in ['system', 'developer']", action), "u:d\n\na a:b u:s\n\nc ");
  }
  EXPECT_THAT([&] { render_unless("true", "{{ raise_exception(m.role) }}"); }, FailsWith("developer"));
  // A template that never mentions the role would write one that its model has not seen.
  EXPECT_EQ(load("{% for m in messages %}{{ m.role[0] }}:{{ m.content }} {% endfor %}").render(chat_of(messages)),
            "s:d u:a a:b s:s u:c ");
}

TEST_F(ChatTemplateTest, ALateSystemMessageDoesNotDisplaceTheFirst) {
  const ChatTemplate keeps_last = load(
      "{{ (messages | selectattr('role', 'eq', 'system') | list)[-1].content }}"
      "{% for m in messages if m.role == 'user' %}|{{ m.content }}{% endfor %}");
  EXPECT_EQ(keeps_last.render(chat_of({{"system", "A"}, {"user", "u"}, {"system", "B"}})), "A|u\n\nB");
}

TEST_F(ChatTemplateTest, RealTemplatesTakeALateSystemOrDeveloperMessage) {
  const auto readme = test::shared_data("chat-templates/README.md");
  if (!readme) GTEST_SKIP() << "the real chat templates are absent";
  int checked = 0;
  for (const auto& entry : std::filesystem::directory_iterator(readme->parent_path())) {
    // The templates made for tool use fail without tools.
    if (entry.path().extension() != ".jinja" || entry.path().stem().string().ends_with("tool_use")) continue;
    const ChatTemplate chat = load(read_file(entry.path(), 1 << 20));
    for (const char* role : {"system", "developer"}) {
      SCOPED_TRACE(entry.path().filename().string() + ", " + role);
      EXPECT_THAT(chat.render(chat_of({{"user", "one"}, {"assistant", "two"}, {role, "RULE"}, {"user", "LAST"}})),
                  testing::ContainsRegex("RULE.*LAST"));
      ++checked;
    }
  }
  EXPECT_GT(checked, 0);
}

TEST_F(ChatTemplateTest, NamesWhatIsWrongInARequest) {
  const std::string deep(100'000, '[');
  const std::string large((32 << 20) + 1, ' ');
  const std::pair<Chat, const char*> cases[] = {
      {{"[{]"}, "messages is not valid JSON, at byte 3"},
      {{deep}, "messages is nested more than 64 deep"},
      {{kHello, large}, "tools is longer than 32 MiB"},
      {{"{}"}, "messages must be an array"},
      {{"[]"}, "no messages"},
      {{"[1]"}, "messages[0] must be an object"},
      {{"[{}]"}, "messages[0].role must be a string"},
      {{R"([{"role": "user"}])"}, "messages[0] has no content"},
      {{R"([{"role": "user", "content": 1}])"}, "must be a string or an array of parts"},
      {{R"([{"role": "user", "content": [{"type": "image_url"}]}])"}, "'messages[0].content[0]' is not text (image)"},
      {{R"([{"role": "user", "content": [{"type": "smell"}]}])"}, "'messages[0].content[0].type' is 'smell'"},
      {{R"([{"role": "assistant", "tool_calls": [{"function": {}}]}])"},
       "messages[0].tool_calls[0].function.name must be"},
      {{kHello, "", R"({"messages": []})"}, "cannot set 'messages'"},
  };
  const ChatTemplate chat = load(kTurns);
  for (const auto& bad : cases) EXPECT_THAT([&] { chat.render(bad.first); }, FailsWith(bad.second));
}

TEST_F(ChatTemplateTest, NamesWhatIsWrong) {
  EXPECT_THAT([&] { return ChatTemplate(metadata_, tokenizer_); }, FailsWith("the model has no chat template"));
  EXPECT_THAT([&] { load("{% if %}"); }, FailsWith("chat template, line 1"));
  EXPECT_THAT([&] { spell(kTurns, {}); }, FailsWith("no messages"));
  EXPECT_THAT([&] { spell(kTurns, {{"user><e", ""}}); }, FailsWith("unknown role 'user><e'"));
}

}  // namespace
}  // namespace hunch::text
