// What a template gets for the histories that clients really send.

#include <fmt/core.h>

#include "base/file.h"
#include "base/json_surrogates.h"
#include "support/files.h"
#include "text/chat/chat_template.h"
#include "text/tiny_vocabulary.h"

namespace hunch::text {
namespace {

using testing::HasSubstr;

// Shows no ids, as most do.
constexpr char kShowsCalls[] =
    "{# <tool_call> #}{% for m in messages %}{{ m.role[0] }}:{{ m.reasoning_content }}{{ m.content }}"
    "{% for c in m.tool_calls %}{{ c.function.name }}{{ c.function.arguments | tojson }}{% endfor %} {% endfor %}";

std::string said(std::string_view role, std::string_view content = "x") {
  return fmt::format(R"({{"role": "{}", "content": "{}"}})", role, content);
}

// One call for each letter, which is its id and its name.
std::string called(std::string_view letters) {
  std::string calls;
  for (const char letter : letters)
    calls += fmt::format(R"({0}{{"id": "{1}", "function": {{"name": "{1}"}}}})", calls.empty() ? "" : ",", letter);
  return fmt::format(R"({{"role": "assistant", "tool_calls": [{}]}})", calls);
}

std::string answered(std::string_view id, std::string_view content) {
  return fmt::format(R"({{"role": "tool", "tool_call_id": "{}", "content": "{}"}})", id, content);
}

Chat history(const std::vector<std::string>& messages, std::string tools = "") {
  std::string json;
  for (const std::string& message : messages) json += (json.empty() ? "[" : ",") + message;
  return {json + "]", std::move(tools)};
}

std::string tool_with(std::string_view parameter) {
  return fmt::format(
      R"([{{"type": "function", "function": {{"name": "tide", "parameters": {{"properties": {{"PLACE": {}}}}}}}}}])",
      parameter);
}

class HistoryTest : public testing::Test {
 protected:
  static gguf::Metadata make_metadata() {
    gguf::Metadata metadata =
        test::tiny_vocabulary("llama-bpe", {}, {{"<b>", TokenType::control}, {"<e>", TokenType::control}});
    metadata.set_u32("tokenizer.ggml.bos_token_id", 256);
    metadata.set_u32("tokenizer.ggml.eos_token_id", 257);
    return metadata;
  }

  ChatTemplate load(std::string_view source) const { return {metadata_, tokenizer_, source}; }
  std::string shown(const std::vector<std::string>& messages) const {
    return load(kShowsCalls).render(history(messages));
  }

  gguf::Metadata metadata_ = make_metadata();
  Tokenizer tokenizer_{metadata_};
};

TEST_F(HistoryTest, ResultsFollowTheirCallsInOrder) {
  const std::string a = answered("a", "A"), b = answered("b", "B"), c = answered("c", "C");
  EXPECT_EQ(shown({called("abc"), c, a, b}), "a:a{}b{}c{} t:A t:B t:C ");
  EXPECT_EQ(shown({called("a"), called("b"), b, said("user"), a}), "a:a{}b{} t:A t:B u:x ");
  EXPECT_EQ(shown({called("ab"), a, called("c"), c, b}), "a:a{}b{} t:A t:B a:c{} t:C ");
  EXPECT_EQ(shown({called("abc"), b}), "a:a{}b{}c{} t:[no result] t:B ");
  EXPECT_EQ(shown({called("ab"), a, b, answered("a", "more")}), "a:a{}b{} t:A\n\nmore t:B ");
}

TEST_F(HistoryTest, IdsMayBeReusedMissingOrUnknown) {
  const std::string a = answered("a", "A"), b = answered("b", "B");
  EXPECT_EQ(shown({called("ab"), b, a, called("ba"), a, b}), "a:a{}b{} t:A t:B a:b{}a{} t:B t:A ");
  EXPECT_EQ(shown({called("aa"), a, answered("a", "2")}), "a:a{}a{} t:A t:2 ");
  EXPECT_EQ(shown({called("ab"), answered("x", "1"), answered("y", "2")}), "a:a{}b{} t:1 t:2 ");
  EXPECT_EQ(shown({called("ab"), R"({"role": "function", "name": "b", "content": "B"})", said("tool", "A")}),
            "a:a{}b{} t:A t:B ");
  EXPECT_EQ(shown({called("ab"), answered("x", "X"), a}), "a:a{}b{} t:A u:The result of an earlier tool call:\nX ");
}

TEST_F(HistoryTest, ABrokenCallComesBackAsText) {
  const auto with = [&](std::string_view arguments) {
    return shown(
        {fmt::format(R"({{"role": "assistant", "function_call": {{"name": "f", "arguments": {}}}}})", arguments)});
  };
  EXPECT_EQ(with(R"("{\"a\": \"cu")"), R"(a:f{"input": "{\"a\": \"cu"} )");
  EXPECT_EQ(with(R"("[1]")"), R"(a:f{"input": "[1]"} )");
  EXPECT_EQ(with("7"), R"(a:f{"input": 7} )");
  EXPECT_EQ(with(R"("null")"), "a:f{} ");
  EXPECT_THAT(with('"' + std::string(1000, '[') + '"'), HasSubstr(R"({"input": "[[[)"));
  EXPECT_EQ(with(R"("{\"a\": \"\\ud83d\"}")"), "a:f{\"a\": \"\uFFFD\"} ");
}

TEST(LoneSurrogates, BecomeTheReplacementCharacter) {
  const auto repaired = [](std::string_view json) {
    std::string storage;
    return std::string(without_lone_surrogates(json, storage));
  };
  EXPECT_EQ(repaired(R"("\ud83d\uDE00 \\ud83d \u00e9")"), R"("\ud83d\uDE00 \\ud83d \u00e9")");
  EXPECT_EQ(repaired(R"("\uDE00\ud83d\ud83d\ude00\\\ud83d\n")"), R"("\ufffd\ufffd\ud83d\ude00\\\ufffd\n")");
  EXPECT_EQ(repaired(R"(\ud83d\ude)"), R"(\ufffd\ude)");
  EXPECT_EQ(repaired("\\"), "\\");
}

TEST_F(HistoryTest, ThinkingReachesATemplateInTheShapeThatItReads) {
  const std::string as_part = R"({"role": "assistant", "content": [
      {"type": "thinking", "thinking": [{"type": "text", "text": "R"}]}, {"type": "text", "text": "c"}]})";
  const std::string as_field = R"({"role": "assistant", "content": "c", "reasoning_content": "", "reasoning": "R"})";
  const ChatTemplate reads_parts = load(
      "{% for m in messages %}{% if m.content is string %}{{ m.content }}{% else %}{% for p in m.content %}"
      "{{ '[' + p['thinking'] + ']' if p.type == 'thinking' else p.text }}{% endfor %}{% endif %} {% endfor %}");
  for (const std::string& reply : {as_part, as_field}) {
    EXPECT_EQ(shown({reply, said("user")}), "a:Rc u:x ");
    EXPECT_EQ(reads_parts.render(history({reply, said("user")})), "[R]c x ");
    EXPECT_EQ(reads_parts.render(history({said("user"), reply})), "x [R]c");
  }
}

TEST_F(HistoryTest, PartsThatATemplateReadsReachIt) {
  const ChatTemplate only_parts = load(
      "{% for m in messages %}{% for p in m.content %}{{ p.text }}{{ p.language }}"
      "{% if p.type == 'table' %}{{ p.rows | sum }}{% endif %};{% endfor %}{% endfor %}");
  const auto with = [](std::string_view part) {
    return history({fmt::format(R"({{"role": "user", "content": ["a", {}]}})", part)});
  };
  EXPECT_EQ(only_parts.render(history({said("user")})), "x;");
  EXPECT_EQ(only_parts.render(with(R"({"type": "table", "rows": [1, 2]})")), "a;3;");
  EXPECT_EQ(only_parts.render(with(R"({"type": "text", "text": "b", "language": "fr"})")), "a;bfr;");
  EXPECT_THAT([&] { only_parts.render(with(R"({"type": "chart"})")); }, test::FailsWith("is 'chart'"));
  EXPECT_EQ(load("{% for m in messages %}{{ m.content.blocks[0] if m.content is mapping }}{% endfor %}")
                .render(history({R"({"role": "user", "content": {"blocks": ["b"]}})"})),
            "b");
}

TEST_F(HistoryTest, RolesAlternateOnlyForATemplateThatInsists) {
  const ChatTemplate strict = load(
      "{% for m in messages if m.role != 'tool' and not m.tool_calls %}"
      "{% if m.role != loop.cycle('user', 'assistant') or (m.role == 'assistant' and not m.content) %}"
      "{{ raise_exception('no') }}{% endif %}{% endfor %}" +
      std::string(kShowsCalls));
  const std::string user = said("user");
  EXPECT_EQ(shown({user, user}), "u:x u:x ");
  EXPECT_EQ(strict.render(history({user, said("assistant", ""), user})), "u:x\n\nx ");
  EXPECT_EQ(strict.render(history({said("assistant"), user})), "u: a:x u:x ");
  EXPECT_EQ(strict.render(history({user, called("a"), answered("a", "A"), user})), "u:x a:a{} t:A a:Done. u:x ");
}

TEST_F(HistoryTest, ATemplateThatSpellsOutSchemasTakesAny) {
  const ChatTemplate spells = load(
      "{# <tool_call> tool_calls #}{% for t in tools or [] %}{{ t.function.description }}"
      "{% for name, p in t.function.parameters.properties.items() %}{{ name + ':' + p.type }}"
      "{% if p.default is defined %}{{ '=' + p.default }}{% endif %}{% endfor %}{% endfor %}");
  EXPECT_EQ(spells.render(history({said("user")}, tool_with(R"({"type": "integer", "default": 1})"))),
            "PLACE:integer=1");
  EXPECT_EQ(spells.render(history({said("user")}, tool_with(R"({"const": 1})"))),
            R"(The JSON schema of its arguments: {"properties": {"PLACE": {"const": 1}}}PLACE:any)");
}

TEST_F(HistoryTest, RealTemplatesTakeWhatClientsSend) {
  const auto readme = test::shared_data("chat-templates/README.md");
  if (!readme) GTEST_SKIP() << "the real chat templates are absent";
  const std::string user = said("user"), last = said("user", "LAST");
  const std::vector<std::string> histories[] = {
      {user, last},
      {said("system"), said("assistant"), said("assistant"), last},
      {user, said("assistant", ""), last},
      {answered("a", "A"), last},
      {user, called("ab"), answered("b", "B"), last},
      {user, called("a"), last},
      {said("system"), called("a"), answered("a", "LAST")},
      {user, R"({"role": "assistant", "content": [{"type": "thinking", "thinking": "R"}]})", last}};
  const char* const schemas[] = {
      R"({"type": "integer", "enum": [1, 2], "default": 1})",
      R"({"oneOf": [{"type": "string", "description": null}, {"type": "null"}], "default": null})",
      R"({"anyOf": [{"$ref": "#/$defs/a"}, {"type": "null"}], "description": 5})",
      R"({"type": ["array", "null"], "items": [{"type": "integer"}, true], "enum": [[1], null], "default": [1]})",
      R"({"type": "array"})",
      R"({"type": ["string", "null"]})",
      R"({"type": "null"})",
      R"({"type": "array", "items": {"type": ["string", "null"], "required": true}})",
      R"({"type": "object", "properties": {"type": {}, "items": true}, "required": true, "additionalProperties": true})",
      R"({"type": "object", "properties": null, "required": null})",
      "{}",
      "true"};
  int checked = 0;
  for (const auto& entry : std::filesystem::directory_iterator(readme->parent_path())) {
    const std::string name = entry.path().filename();
    // Cohere's is made for tools alone, in a syntax of its own.
    if (!name.ends_with(".jinja") || name.starts_with("CohereForAI")) continue;
    SCOPED_TRACE(name);
    const ChatTemplate chat = load(read_file(entry.path(), 1 << 20));
    const auto render = [&](const Chat& request) -> std::string {
      try {
        return chat.render(request);
      } catch (const Error& error) {
        return error.what();
      }
    };
    for (const auto& messages : histories) {
      const Chat request = history(messages, tool_with(R"({"type": "string"})"));
      EXPECT_THAT(render(request), HasSubstr("LAST")) << request.messages_json;
    }
    for (const char* schema : schemas)
      EXPECT_THAT(render(history({last}, tool_with(schema))), testing::AllOf(HasSubstr("PLACE"), HasSubstr("LAST")))
          << schema;
    ++checked;
  }
  EXPECT_GT(checked, 0);
}

}  // namespace
}  // namespace hunch::text
