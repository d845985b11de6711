// What a prepared chat lets the model write, and how that is read back.

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <cstdlib>
#include <map>
#include <set>
#include <sstream>

#include "api/chat_fixture.h"
#include "hunch/engine.h"
#include "hunch/tokenizer.h"
#include "text/chat/tool_format.h"
#include "text/reply_sum.h"

namespace hunch::test {
namespace {

using nlohmann::json;
using Choice = ToolChoice::Kind;
using Output = OutputFormat::Kind;

constexpr char kTown[] =
    R"({"type": "object", "properties": {"town": {"enum": ["Brest"]}}, "required": ["town"], "additionalProperties": false})";

std::string replaced(std::string text, std::string_view old, std::string_view with) {
  return text.replace(text.rfind(old), old.size(), with);
}

// A call of `tide` for nine days, which its schema forbids.
std::string too_late(const Dialect& dialect) {
  return dialect.name == "gemma-4" ? replaced(dialect.call, "2,", "9,") : replaced(dialect.call, "2", "9");
}

// The call of `tide` twice, without the reasoning before it.
std::string twice(const Dialect& dialect) {
  const std::string call = dialect.call.substr(dialect.name == "qwen-json" ? 18 : dialect.name == "gemma-4" ? 29 : 0);
  if (dialect.name == "muse") return call + "<|eom|><|start|>assistant" + call;
  if (dialect.name == "lfm2") return replaced(call, ")]", "), now()]");
  if (call.find("}]") != call.npos) return replaced(call, "}]", R"(}, {"name": "now", "arguments": {}}])");
  if (dialect.name.starts_with("deepseek") || dialect.name == "kimi-k2")
    return call.substr(0, call.rfind('<')) + call.substr(call.find('<', 1));
  return fmt::format("{0}\n{0}", call);
}

std::string one_tool(const std::string& parameters, bool is_strict = false) {
  return fmt::format(R"([{{"function": {{"name": "f", "strict": {}, "parameters": {}}}}}])", is_strict, parameters);
}

std::string xml_call(const std::vector<std::pair<std::string, std::string>>& values) {
  std::string call = "<tool_call>\n<function=f>\n";
  for (const auto& [key, value] : values) call += fmt::format("<parameter={}>\n{}\n</parameter>\n", key, value);
  return call + "</function>\n</tool_call>";
}

class ReplyTest : public ChatTest {
 protected:
  // The text of a reply that takes random allowed tokens, and prefers markers and the end.
  std::string walk(const Request& request, Random& random) const {
    const Tokenizer tokenizer(model_);
    std::string text;
    for (auto place = request.constraint; place;) {
      std::vector<float> logits = random.normals(tokenizer.size());
      for (Token token = 256; token < tokenizer.size(); ++token) logits[token] += 1;
      place->mask(logits);
      const Token token = std::ranges::max_element(logits) - logits.begin();
      if (!std::isfinite(logits[token])) break;
      if (tokenizer.piece(token) == "<|im_end|>") return utf8::repair(text);
      const bool is_shown = std::ranges::count(request.shown_markers, token) > 0;
      text += token < 256 || is_shown ? tokenizer.piece(token) : model_.detokenize({&token, 1});
      place = place->after(token);
    }
    ADD_FAILURE() << "a dead end after " << text;
    return text;
  }
};

TEST_F(ReplyTest, ShowsTheMarkersThatTheParserNeeds) {
  const ChatFormat gemma = format("<|tool_call> <|channel>thought");
  EXPECT_EQ(gemma.prepare({kHello}).request.shown_markers, model_.tokenize("<|channel><channel|>"));
  EXPECT_EQ(gemma.prepare({kHello, kTools}).request.shown_markers,
            model_.tokenize("<|tool_call><tool_call|><|\"|><|channel><channel|>"));
}

TEST_F(ReplyTest, TheParserStartsWhereThePromptEnds) {
  const auto parse = [&](const std::string& ending, const std::string& prefill) {
    Chat chat{kHello};
    if (!prefill.empty()) {
      chat = {.messages_json = R"([{"role": "assistant", "content": ")" + prefill + "\"}]",
              .continue_final_message = true};
    }
    return parse_reply(*format("<think>", ending).prepare(chat).parser, " a</think>b").summary();
  };
  EXPECT_EQ(parse("", ""), "| a</think>b");
  EXPECT_EQ(parse("<think>\n", ""), "a|b");
  EXPECT_EQ(parse("<think></think>\n", ""), "|a</think>b");
  EXPECT_EQ(parse("<think>\n", "So"), "| a</think>b");
  EXPECT_EQ(parse("", "<think>So"), " a|b");
}

TEST_F(ReplyTest, SchemasAreRefusedOnlyIfACallIsForced) {
  for (const Dialect& dialect : kDialects) {
    Chat chat{.messages_json = kHello,
              .tools_json = R"([{"function": {"name": "f", "parameters": {"properties": {
                "a": {"type": "array", "unevaluatedItems": {"type": "null"}}, "b": {"$ref": "#/properties/b"}}}}}])",
              .output = {Output::json_object}};
    EXPECT_TRUE(format(dialect.mentions).prepare(chat).request.constraint);
    chat.tool_choice = {Choice::required};
    EXPECT_THAT([&] { format(dialect.mentions).prepare(chat); }, FailsWith("a call of 'f' cannot be forced"));
  }
}

TEST_F(ReplyTest, AForcedCallFollowsItsSchemaInEachFormat) {
  for (const Dialect& dialect : kDialects) {
    SCOPED_TRACE(dialect.name);
    const ChatFormat chat_format = format(dialect.mentions);
    Chat chat{.messages_json = kHello, .tools_json = kTools, .tool_choice = {Choice::required}};
    const std::string late = too_late(dialect);
    EXPECT_TRUE(allows(chat_format, chat, dialect.call));
    EXPECT_TRUE(allows(chat_format, chat, dialect.call + "\n"));
    EXPECT_FALSE(allows(chat_format, chat, late));
    EXPECT_FALSE(allows(chat_format, chat, "No."));
    chat.tool_choice = {Choice::named, "now"};
    EXPECT_FALSE(allows(chat_format, chat, dialect.call));
  }
}

TEST_F(ReplyTest, WhateverAGrammarAllowsParsesAsItsCalls) {
  Random random(1);
  for (const Dialect& dialect : kDialects) {
    for (int i = 0; i < 20; ++i) {
      const bool is_parallel = i % 2 == 0;
      const PreparedChat prepared = format(dialect.mentions)
                                        .prepare({.messages_json = kHello,
                                                  .tools_json = kTools,
                                                  .tool_choice = {Choice::required},
                                                  .parallel_tool_calls = is_parallel,
                                                  .reasoning_budget = 10});
      const std::string reply = walk(prepared.request, random);
      SCOPED_TRACE(reply);
      const ReplySum sum = parse_reply(*prepared.parser, reply);
      EXPECT_EQ(sum.content, "");
      EXPECT_TRUE(sum.calls.size() == 1 || (is_parallel && sum.calls.size() > 1));
      for (const auto& [name, text] : sum.calls) {
        json arguments = json::parse(text);
        const bool is_tide = (arguments["port"] == "12" || arguments["port"] == "Brest") && arguments["days"] >= 1 &&
                             arguments["days"] <= 7;
        EXPECT_TRUE(name == "tide" ? is_tide : json::parse(text).empty());
      }
    }
  }
}

TEST_F(ReplyTest, ASetHasNoRepeatsInAnyFormat) {
  const std::string tools = one_tool(R"({"required": ["tags"], "properties": {"tags": {
    "type": "array", "items": {"enum": ["a", "a,", "]"]}, "uniqueItems": true, "minItems": 3}}})");
  Random random(2);
  for (const Dialect& dialect : kDialects) {
    for (int i = 0; i < 4; ++i) {
      const PreparedChat prepared = format(dialect.mentions)
                                        .prepare({.messages_json = kHello,
                                                  .tools_json = tools,
                                                  .tool_choice = {Choice::named, "f"},
                                                  .reasoning_budget = 0});
      const std::string reply = walk(prepared.request, random);
      const json tags = json::parse(parse_reply(*prepared.parser, reply).calls.at(0).arguments).at("tags");
      EXPECT_THAT(tags.get<std::vector<std::string>>(), testing::UnorderedElementsAre("a", "a,", "]")) << reply;
    }
  }
}

TEST_F(ReplyTest, ForcedXmlTextIsFreeUnlessItsSchemaSaysMore) {
  const Chat chat{.messages_json = kHello,
                  .tools_json = R"([{"function": {"name": "f", "parameters": {"properties": {
                    "free": {"type": "string"}, "long": {"type": "string", "minLength": 2},
                    "a/b": {"type": ["string", "null"], "pattern": "^x+$"}}}}}])",
                  .tool_choice = {Choice::required}};
  const auto takes = [&](const std::string& key, const std::string& value) {
    return allows(format(kDialects[2].mentions), chat, xml_call({{key, value}}));
  };
  EXPECT_TRUE(takes("free", "END = \"</parameter>\"\nprint(END)"));
  EXPECT_TRUE(takes("free", xml_call({{"a", "1"}, {"b", "2"}})));
  EXPECT_TRUE(takes("long", "two\nlines"));
  EXPECT_FALSE(takes("long", "a"));
  EXPECT_TRUE(takes("free", "two\n\"lines\""));
  EXPECT_TRUE(takes("a/b", "xx"));
  EXPECT_TRUE(takes("a/b", "null"));
  EXPECT_FALSE(takes("a/b", "y"));
  EXPECT_FALSE(takes("other", "y"));
}

TEST_F(ReplyTest, AValueOfSeveralTypesKeepsToThemWithoutQuotes) {
  const std::string tools = one_tool(R"({"required": ["a"], "properties": {"a": {"enum": ["x", 7, null, true]}}})");
  Random random(3);
  for (const Dialect& dialect : kDialects) {
    std::set<json> seen;
    for (int i = 0; i < 8; ++i) {
      const PreparedChat prepared = format(dialect.mentions)
                                        .prepare({.messages_json = kHello,
                                                  .tools_json = tools,
                                                  .tool_choice = {Choice::named, "f"},
                                                  .reasoning_budget = 0});
      const std::string reply = walk(prepared.request, random);
      seen.insert(json::parse(parse_reply(*prepared.parser, reply).calls.at(0).arguments).at("a"));
    }
    EXPECT_TRUE(std::ranges::includes(std::set<json>{"x", 7, nullptr, true}, seen)) << dialect.name << json(seen);
  }
}

TEST_F(ReplyTest, AForcedPythonCallHasEitherKindOfLiteral) {
  const Chat chat{.messages_json = kHello,
                  .tools_json = one_tool(R"({"required": ["c"], "properties": {
                    "a": {"type": "boolean"}, "b": {"enum": ["it's \"b\""]}, "c": {"type": "array", "uniqueItems": true}, "d": {"type": "string"}}})"),
                  .tool_choice = {Choice::required}};
  const auto takes = [&](const std::string& arguments) {
    return allows(format(dialect_named("lfm2").mentions), chat,
                  "<|tool_call_start|>[f(" + arguments + ")]<|tool_call_end|>");
  };
  for (const char* good :
       {"c=[]", "a=True, c=[None, {'k': 'v'}]", "a=false,c=[],d='\"\n\\'\\\\'", R"(b='it\'s "b"', c=['a,', "a"])"})
    EXPECT_TRUE(takes(good)) << good;
  for (const char* bad : {"", "a=True", ", c=[]", "a=Truec=[]", "a=None, c=[]", "c=['a', \"a\"]", "c=[None, null]",
                          "c=[True, true]", "c=[], d='it's'"})
    EXPECT_FALSE(takes(bad)) << bad;
}

TEST_F(ReplyTest, WithThinkingOffAThoughtClosesAtOnceIfTheTemplateCannotSeeToIt) {
  const Chat off{.messages_json = kHello, .template_kwargs_json = R"({"enable_thinking": false})"};
  EXPECT_EQ(format("", "<think>").prepare(off).request.constraint->forced(), "</think>");
  EXPECT_FALSE(format("", "<think>").prepare({kHello}).request.constraint);
  EXPECT_FALSE(format("<think>", "{{ 'a' if enable_thinking }}").prepare(off).request.constraint);
}

TEST_F(ReplyTest, AnOutputFormatBindsTheAnswerAndNotTheReasoning) {
  const Chat chat{.messages_json = kHello, .output = {Output::json_schema, kTown}};
  const std::string town = R"({"town": "Brest"})";
  EXPECT_TRUE(after(constrain(model_, chat.output), town + "<|im_end|>"));
  EXPECT_TRUE(allows(format("<think>"), chat, town));
  EXPECT_TRUE(allows(format("<think>"), chat, "<think>any {text</think>\n\n" + town));
  EXPECT_FALSE(allows(format("<think>"), chat, "<think>a</think>\n\n```json\n" + town));
  EXPECT_TRUE(allows(format("", "<think>\n"), chat, "a</think>" + town));
  EXPECT_FALSE(allows(format("", "<think>\n"), chat, town));
  EXPECT_FALSE(allows(format("", "<think></think>"), chat, "<think>a</think>" + town));
  EXPECT_FALSE(allows(format(""), chat, "<think>a</think>" + town));
  EXPECT_TRUE(allows(format(kDialects[5].mentions), chat, "<|channel|>final<|message|>" + town));
}

TEST_F(ReplyTest, WithToolsAndAFormatEitherIsAllowed) {
  const Chat chat{.messages_json = kHello, .tools_json = kTools, .output = {Output::json_schema, kTown}};
  for (const Dialect& dialect : kDialects) {
    SCOPED_TRACE(dialect.name);
    const ChatFormat chat_format = format(dialect.mentions);
    const std::string& header = dialect.answer_header;
    const std::string town = R"({"town": "Brest"})";
    EXPECT_TRUE(allows(chat_format, chat, dialect.call));
    EXPECT_TRUE(allows(chat_format, chat, header + town));
    EXPECT_FALSE(allows(chat_format, chat, header + "No."));
    EXPECT_EQ(parse_reply(*chat_format.prepare(chat).parser, header + town).content, town);
    const ReplySum sum = parse_reply(*chat_format.prepare(chat).parser, dialect.call);
    EXPECT_EQ(json::parse(sum.calls.at(0).arguments), json::parse(R"({"port": "12", "days": 2})"));
  }
}

TEST_F(ReplyTest, ABudgetClosesTheReasoning) {
  const auto forced = [&](const ChatFormat& chat_format, const std::string& reply, int budget, const char* tools = "") {
    const Chat chat{.messages_json = kHello, .tools_json = tools, .reasoning_budget = budget};
    const auto place = after(chat_format.prepare(chat).request.constraint, reply);
    return place ? place->forced() : "forbidden";
  };
  const ChatFormat qwen = format(kDialects[1].mentions);
  EXPECT_EQ(forced(qwen, "<think>ab", 3), "");
  EXPECT_EQ(forced(qwen, "<think>abc", 3), "</think>");
  EXPECT_EQ(forced(qwen, "<think>abcd", 3), "forbidden");
  EXPECT_EQ(forced(qwen, "<think>abc</think>a long answer", 3), "");
  EXPECT_EQ(forced(qwen, "<think>a</think>a long answer", 3), "");
  EXPECT_EQ(forced(qwen, "a long answer", 3), "");
  EXPECT_EQ(forced(qwen, "<think>ab水", 3), "</think>");
  const std::string call = "<tool_call>\n{\"name\": \"now\"}\n</tool_call>\n";
  EXPECT_EQ(forced(qwen, "<think>" + call, 15, kTools), "");
  EXPECT_EQ(forced(qwen, "<think>" + call + "N", 15, kTools), "</think>");
  EXPECT_EQ(forced(qwen, "<think>abc</think>and so</think>", 3), "forbidden");
  EXPECT_EQ(forced(format("", "<think>"), "", 0), "</think>");
  EXPECT_EQ(forced(format(kDialects[5].mentions), "<|channel|>analysis<|message|>a", 1),
            "<|end|><|start|>assistant<|channel|>final<|message|>");
  EXPECT_EQ(forced(format(dialect_named("muse").mentions), " to=self<|message|>a", 1),
            "<|eom|><|start|>assistant to=user<|message|>");
  EXPECT_EQ(forced(format("Here is my thought process:"), "Here is my thought process:a", 1), "\nHere is my response:");
}

TEST_F(ReplyTest, ABudgetClosesTheThoughtAsTheTemplateDoes) {
  const auto closing = [&](const std::string& source, const std::string& ending, const std::string& reply, int budget) {
    const Chat chat{.messages_json = kHello, .reasoning_budget = budget};
    return after(format(source, ending).prepare(chat).request.constraint, reply)->forced();
  };
  const std::string smollm3 = R"("<think>\n\n</think>\n")";
  EXPECT_EQ(closing(smollm3, "", "<think>\nab", 3), "\n</think>\n");
  EXPECT_EQ(closing(smollm3, "", "<think>\na\n", 3), "</think>\n");
  EXPECT_EQ(closing(smollm3, "", "<think>", 0), "\n\n</think>\n");
  EXPECT_EQ(closing("'<think>\n\n</think>\n\n'", "<think>\n", "", 0), "\n</think>\n\n");
  EXPECT_EQ(closing(R"('<think>\n' split('</think>'))", "", "<think>a", 1), "\n</think>\n\n");
  EXPECT_EQ(closing(R"('<|channel>thought\n' + text + '\n<channel|>')", "", "<|channel>thoughta", 1), "\n<channel|>");
  EXPECT_EQ(closing("'[THINK]' + text + '[/THINK]'", "", "[THINK]a", 1), "[/THINK]");
}

TEST_F(ReplyTest, ATokenThatOpensATurnEndsTheReply) {
  EXPECT_EQ(format("").prepare({kHello}).request.stop_tokens, model_.tokenize("<|im_start|>"));
}

TEST_F(ReplyTest, ARequiredCallMayBeSeveralWhereTheFormatAllows) {
  for (const Dialect& dialect : kDialects) {
    SCOPED_TRACE(dialect.name);
    const std::string both = twice(dialect);
    Chat chat{.messages_json = kHello, .tools_json = kTools, .tool_choice = {Choice::required}};
    EXPECT_EQ(allows(format(dialect.mentions), chat, both), dialect.name != "llama-3" && dialect.name != "gpt-oss");
    chat.parallel_tool_calls = false;
    EXPECT_FALSE(allows(format(dialect.mentions), chat, both));
  }
}

TEST_F(ReplyTest, AStrictToolsSchemaBindsFromTheCallsOpeningMarker) {
  for (const Dialect& dialect : kDialects) {
    SCOPED_TRACE(dialect.name);
    const ChatFormat chat_format = format(dialect.mentions);
    const std::string late = too_late(dialect);
    Chat chat{kHello, replaced(kTools, R"("name": "tide")", R"("name": "tide", "strict": true)")};
    EXPECT_TRUE(allows(chat_format, chat, R"(No call, <b>just</b> {"name": "Ada"}.)"));
    EXPECT_TRUE(allows(chat_format, chat, dialect.call));
    EXPECT_FALSE(allows(chat_format, chat, late));
    EXPECT_FALSE(allows(chat_format, chat, dialect.call.substr(0, dialect.call.find("12"))));
    chat.output = {Output::json_schema, kTown};
    EXPECT_TRUE(allows(chat_format, chat, dialect.call));
    EXPECT_FALSE(allows(chat_format, chat, late));
    chat.tools_json = replaced(kTools, R"("name": "now")", R"("name": "now", "strict": true)");
    chat.output = {};
    EXPECT_TRUE(allows(chat_format, chat, late));
  }
}

TEST_F(ReplyTest, AStrictToolBindsBareCallsAndThoseOfAnOpenThought) {
  const Chat chat{kHello, one_tool(R"({"properties": {"n": {"type": "integer", "maximum": 7}}})", true)};
  const ChatFormat qwen = format(kDialects[1].mentions);
  for (const std::string n : {"7", "8"}) {
    const std::string call = "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"n\": " + n + "}}\n</tool_call>";
    EXPECT_EQ(allows(qwen, chat, "So:\n" + call + "\nDone."), n == "7");
    EXPECT_EQ(allows(qwen, chat, "<think>" + call), n == "7");
    EXPECT_TRUE(allows(qwen, chat, "<think>" + call + " No.</think>Yes."));
    EXPECT_EQ(allows(qwen, chat, "```json\n{\n  \"name\": \"f\",\n  \"arguments\": {\"n\": " + n + "}\n}\n```"),
              n == "7");
    EXPECT_EQ(allows(format(kDialects[2].mentions), chat, xml_call({{"n", n}}).substr(12)), n == "7");
  }
  const Chat refused{kHello, one_tool(R"({"properties": {"a": {"unevaluatedItems": {"type": "null"}}}})", true)};
  EXPECT_THAT([&] { qwen.prepare(refused); }, FailsWith("a call of 'f' cannot be strict"));
}

TEST_F(ReplyTest, AnXmlValueHasItsTypeWhereverTheSchemaStatesIt) {
  const std::string zip = R"({"properties": {"zip": {"type": "string"}}})";
  const std::string tagged = R"({"oneOf": [
    {"properties": {"zip": {"type": "integer"}, "land": {"const": "us"}}, "required": ["land"]},
    {"properties": {"zip": {"type": "string"}, "land": {"const": "de"}}, "required": ["land"]}]})";
  const ChatFormat xml = format(kDialects[2].mentions);
  const auto read = [&](const std::string& schema, const std::string& land) {
    const ReplySum sum =
        parse_reply(*xml.prepare({kHello, one_tool(schema)}).parser, xml_call({{"zip", "10115"}, {"land", land}}));
    return json::parse(sum.calls.at(0).arguments).at("zip");
  };
  const std::string schemas[] = {
      R"({"$ref": "#/$defs/a", "$defs": {"a": )" + zip + "}}",
      R"({"$ref": "#/definitions/a~1b%20c/0", "definitions": {"a/b c": [)" + zip + "]}}",
      R"({"oneOf": [{"properties": {"town": {"type": "integer"}}}, )" + zip + "]}",
      R"({"allOf": [{"required": ["zip"]}, {"anyOf": [)" + zip + R"(, {"required": ["town"]}]}]})",
      R"({"if": {"required": ["land"]}, "then": )" + zip + "}",
      R"({"dependentSchemas": {"land": )" + zip + "}}",
      R"({"additionalProperties": {"type": "string"}})",
      R"({"patternProperties": {"^z": {"type": "string"}}})",
      R"({"properties": {"zip": {"pattern": "^[0-9]+$"}}})",
      R"({"properties": {"zip": {"type": "STRING"}}})",
      R"({"properties": {"zip": {"enum": ["10115", 0]}}})",
      tagged};
  for (const std::string& schema : schemas) EXPECT_EQ(read(schema, "de"), "10115") << schema;
  EXPECT_EQ(read(tagged, "us"), 10115);

  const Chat forced{.messages_json = kHello, .tools_json = one_tool(tagged), .tool_choice = {Choice::required}};
  EXPECT_TRUE(allows(xml, forced, xml_call({{"zip", "D-10115"}, {"land", "de"}})));
  EXPECT_FALSE(allows(xml, forced, xml_call({{"zip", "D-10115"}, {"land", "us"}})));
}

TEST_F(ReplyTest, TheEngineWritesReasoningAndThenTheFormat) {
  PreparedChat prepared =
      format("", "<think>")
          .prepare({.messages_json = kHello, .output = {Output::json_schema, kTown}, .reasoning_budget = 8});
  prepared.request.seed = 1;
  prepared.request.max_tokens = 200;
  const ReplySum sum = parse_reply(*prepared.parser, Engine(model_, {.threads = 1}).generate(prepared.request).text);
  EXPECT_NE(sum.reasoning, "");
  EXPECT_EQ(json::parse(sum.content), json::parse(R"({"town": "Brest"})"));
}

TEST_F(RealTemplates, TheCallsThatTheyWriteParse) {
  // What comes before the assistant's turn, and what ends it.
  const std::map<std::string_view, std::pair<std::vector<std::string>, std::vector<std::string>>> edges = {
      {"qwen-json", {{"assistant\n", "assistant: "}, {"<|im_end|>", "\n\n<sep>"}}},
      {"qwen-xml", {{"assistant\n"}, {"\n<|im_end|>", "<|im_end|>"}}},
      {"llama-3", {{"assistant<|end_header_id|>\n\n"}, {"<|eot_id|>"}}},
      {"gemma-4", {{"<|turn>model\n"}, {"<turn|>", "<|tool_response>"}}},
      {"mistral", {{"[/INST]"}, {"<EOS>"}}},
      {"gpt-oss", {{"<|end|><|start|>assistant"}, {"<|call|>"}}}};
  json contexts;
  const json conversations = json::parse(read("conversations.json"))["conversations"];
  for (const json& entry : conversations) contexts[entry["name"].get<std::string>()] = entry["context"];

  std::map<std::string, int> counts;
  std::istringstream lines(read("expected.jsonl"));
  for (std::string line; std::getline(lines, line);) {
    const json entry = json::parse(line);
    const std::string conversation = entry["conversation"];
    if (!conversation.ends_with("tool_call") || !entry.contains("text")) continue;
    const std::string source = read(entry["template"]);
    const std::string name(ChatFormat(model_, source).name());
    if (!edges.contains(name)) continue;
    SCOPED_TRACE(entry["template"].get<std::string>() + ", " + conversation);
    const json& context = contexts[conversation];
    std::string reply = entry["text"];
    reply.erase(0, reply.find(context["messages"][0]["content"].get<std::string>()));
    for (const std::string& start : edges.at(name).first) {
      if (const size_t at = reply.find(start); at != reply.npos) reply.erase(0, at + start.size());
    }
    for (const std::string& end : edges.at(name).second) reply = reply.substr(0, reply.find(end));

    // The same dialect, with a prompt that leaves the reasoning to the reply.
    const ChatFormat chat_format(model_, "{% if false %}" + source + "{% endif %}");
    const Chat chat{kHello, context["tools"].dump()};
    const json& message = context["messages"][1];
    const json& function = message["tool_calls"][0]["function"];
    for (size_t cut = 0; cut < reply.size(); cut += 7) {
      const ReplySum sum = parse_reply(*chat_format.prepare(chat).parser, reply, cut, 3);
      ASSERT_EQ(sum.calls.size(), 1) << reply;
      ASSERT_EQ(sum.calls[0].name, function["name"]);
      ASSERT_EQ(json::parse(sum.calls[0].arguments), function["arguments"]);
      ASSERT_EQ(sum.content, "");
      ASSERT_EQ(sum.reasoning, reply.find("Save it") == reply.npos ? "" : message["thinking"].get<std::string>());
    }
    ++counts[name];
  }
  const std::map<std::string, int> expected = {{"gemma-4", 4}, {"gpt-oss", 2},    {"llama-3", 6},
                                               {"mistral", 4}, {"qwen-json", 12}, {"qwen-xml", 8}};
  EXPECT_EQ(counts, expected);
}

// With LLAMA_CPP_MODELS set to the folder `models` of llama.cpp's source, its templates count too.
TEST_F(RealTemplates, TwoCallsInAHistoryParseAndAreAllowedWhenForced) {
  const std::string tools = one_tool(R"({"properties": {"text": {"type": "string"}, "code": {"type": "string"},
    "on": {"type": "boolean"}, "list": {"type": "array"}, "more": {"type": "object"}}})");
  const auto arguments = nlohmann::ordered_json::parse(
      R"({"text": "水\n<b> & c", "code": "12", "on": true, "list": ["a", 1.5], "more": {"k": null}})");
  const std::string history =
      fmt::format(R"([{{"role": "user", "content": "FIRST"}}, {{"role": "assistant", "tool_calls": [
    {{"id": "a", "function": {{"name": "f", "arguments": {}}}}}, {{"id": "b", "function": {{"name": "f"}}}}]}},
    {{"role": "tool", "tool_call_id": "a", "content": "RESULT"}}, {{"role": "tool", "tool_call_id": "b", "content": "3"}}])",
                  arguments.dump());
  std::vector<std::filesystem::path> files(std::filesystem::directory_iterator(folder_), {});
  if (const char* more = std::getenv("LLAMA_CPP_MODELS"))
    files.insert(files.end(), std::filesystem::directory_iterator(std::filesystem::path(more) / "templates"), {});
  std::set<std::string> names;
  for (const std::filesystem::path& file : files) {
    if (file.extension() != ".jinja") continue;
    const std::string source = read(file);
    const Dialect& dialect = dialect_named(text::find_tool_format(source).name);
    // The test above has the formats that come before these.
    if (dialect.name != "qwen-xml" && &dialect < &dialect_named("deepseek-v3")) continue;
    SCOPED_TRACE(file.filename().string());
    std::string reply = ChatFormat(model_, source).render({history, tools});
    reply = reply.substr(0, reply.find("RESULT")).substr(reply.find("FIRST"));
    const std::string last_tag = dialect.name == "granite-3" ? "}]" : dialect.call.substr(dialect.call.rfind('<'));
    const size_t start = reply.find(dialect.name == "muse" ? " to=f" : dialect.call.substr(0, dialect.call.find('>')));
    ASSERT_NE(start, reply.npos) << reply;
    reply = reply.substr(start, reply.rfind(last_tag) + last_tag.size() - start);

    const ChatFormat chat_format = format(dialect.mentions);
    const ReplySum sum = parse_reply(*chat_format.prepare({kHello, tools}).parser, reply, 1, 1);
    ASSERT_EQ(sum.calls.size(), 2) << reply;
    EXPECT_EQ(nlohmann::ordered_json::parse(sum.calls[0].arguments), arguments);
    EXPECT_EQ(sum.content + sum.calls[0].name + sum.calls[1].name + sum.calls[1].arguments, "ff{}");
    EXPECT_TRUE(
        allows(chat_format, {.messages_json = kHello, .tools_json = tools, .tool_choice = {Choice::required}}, reply))
        << reply;
    names.insert(dialect.name);
  }
  EXPECT_THAT(names, testing::IsSupersetOf(
                         {"deepseek-v3", "deepseek-v3.1", "deepseek-v4", "glm-4.5", "kimi-k2", "lfm2", "qwen-xml"}));
}

}  // namespace
}  // namespace hunch::test
