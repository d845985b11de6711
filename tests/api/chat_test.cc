#include "hunch/chat.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <sstream>

#include "base/file.h"
#include "hunch/engine.h"
#include "hunch/tokenizer.h"
#include "support/files.h"
#include "support/random_model.h"
#include "text/reply_sum.h"
#include "text/tiny_vocabulary.h"

namespace hunch::test {
namespace {

using nlohmann::json;
using testing::HasSubstr;
using testing::Not;
using Choice = ToolChoice::Kind;
using Output = OutputFormat::Kind;

constexpr char kHello[] = R"([{"role": "user", "content": "hi"}])";
constexpr char kTools[] = R"([
  {"type": "function", "function": {"name": "tide", "parameters": {
    "type": "object", "required": ["port", "days"], "additionalProperties": false,
    "properties": {"port": {"$ref": "#/$defs/port"}, "days": {"type": "integer", "minimum": 1, "maximum": 7}},
    "$defs": {"port": {"type": "string", "enum": ["Brest", "12"]}}}}},
  {"type": "function", "function": {"name": "now"}}])";
constexpr char kTown[] =
    R"({"type": "object", "properties": {"town": {"enum": ["Brest"]}}, "required": ["town"], "additionalProperties": false})";
constexpr char kTwoCalls[] = R"([
  {"role": "user", "content": "hi"},
  {"role": "assistant", "content": "Both.", "reasoning_content": "Why not.", "tool_calls": [
    {"id": "1", "type": "function", "function": {"name": "tide", "arguments": "{\"port\": \"Brest\"}"}},
    {"id": "2", "type": "function", "function": {"name": "now", "arguments": ""}}]},
  {"role": "tool", "tool_call_id": "2", "content": "NOON"},
  {"role": "tool", "tool_call_id": "1", "content": "HIGH"},
  {"role": "user", "content": "thanks"}])";

// Each format by what its templates mention, and a call of `tide` in it.
struct Dialect {
  std::string name;
  std::string mentions;
  std::string call;
};

const Dialect kDialects[] = {
    {"generic", "", "<tool_call>\n{\"name\": \"tide\", \"arguments\": {\"port\": \"12\", \"days\": 2}}\n</tool_call>"},
    {"qwen-json", "<think> <tool_call> tool_calls",
     "<think>a</think>\n\n<tool_call>\n{\"name\": \"tide\", \"arguments\": {\"port\": \"12\", \"days\": "
     "2}}\n</tool_call>"},
    {"qwen-xml", "<tool_call> <function= <parameter=",
     "<tool_call>\n<function=tide>\n<parameter=port>\n12\n</parameter>\n<parameter=days>\n2\n</parameter>\n</"
     "function>\n"
     "</tool_call>"},
    {"llama-3", "<|start_header_id|> tool_calls \"parameters\"",
     R"(<|python_tag|>{"name": "tide", "parameters": {"port": "12", "days": 2}})"},
    {"gemma-4", "<|tool_call> <|channel>thought",
     "<|channel>thought\na<channel|><|tool_call>call:tide{days:2,port:<|\"|>12<|\"|>}<tool_call|>"},
    {"gpt-oss", "<|channel|> <|message|>",
     "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>commentary to=functions.tide "
     R"(<|constrain|>json<|message|>{"port": "12", "days": 2})"}};

// Random weights, with some of each format's markers as control tokens.
Model marker_model(bool has_template = true) {
  const auto edit = [&](gguf::Metadata& keys, std::vector<gguf::TensorInfo>& tensors) {
    std::vector<std::pair<std::string, text::TokenType>> extra;
    for (const char* marker : {"<|im_start|>", "<|im_end|>", "<think>", "</think>", "<|python_tag|>", "<|tool_call>",
                               "<tool_call|>", "<|\"|>", "<|channel>", "<channel|>", "<|channel|>", "<|message|>"}) {
      extra.emplace_back(marker, text::TokenType::control);
    }
    const gguf::Metadata vocabulary = tiny_vocabulary("smollm", {}, extra);
    for (const char* key : {"tokenizer.ggml.tokens", "tokenizer.ggml.token_type"})
      keys.set(key, vocabulary.entries().at(key));
    if (!has_template) keys.set_string("tokenizer.chat_template", "");
    for (gguf::TensorInfo& tensor : tensors) {
      if (tensor.name == "token_embd.weight") tensor.shape[1] = 256 + extra.size();
    }
  };
  const TempDir folder;
  RandomModel{.layers = 1, .context = 4096, .tied = true, .edit = edit}.write(folder / "m.gguf");
  return Model(folder / "m.gguf");
}

class ChatTest : public testing::Test {
 protected:
  ChatFormat format(const std::string& mentions, const std::string& ending = "") const {
    return ChatFormat(model_, "{# " + mentions + " #}{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}" +
                                  "{% if add_generation_prompt %}[assistant]" + ending + "{% endif %}");
  }

  // Null if the text is forbidden.
  std::shared_ptr<const Constraint> after(std::shared_ptr<const Constraint> place, const std::string& text) const {
    for (const Token token : model_.tokenize(text)) place = place ? place->after(token) : nullptr;
    return place;
  }

  bool allows(const ChatFormat& chat_format, const Chat& chat, const std::string& reply) const {
    return after(chat_format.prepare(chat).request.constraint, reply + "<|im_end|>") != nullptr;
  }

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

  Model model_ = marker_model();
};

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

TEST_F(ChatTest, ShowsTheMarkersThatTheParserNeeds) {
  const ChatFormat gemma = format("<|tool_call> <|channel>thought");
  EXPECT_EQ(gemma.prepare({kHello}).request.shown_markers, model_.tokenize("<|channel><channel|>"));
  EXPECT_EQ(gemma.prepare({kHello, kTools}).request.shown_markers,
            model_.tokenize("<|tool_call><tool_call|><|\"|><|channel><channel|>"));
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
NOON
</tool_response>
<tool_response>
HIGH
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

TEST_F(ChatTest, TheParserStartsWhereThePromptEnds) {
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

TEST_F(ChatTest, SchemasAreRefusedOnlyIfACallIsForced) {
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

TEST_F(ChatTest, AForcedCallFollowsItsSchemaInEachFormat) {
  for (const Dialect& dialect : kDialects) {
    SCOPED_TRACE(dialect.name);
    const ChatFormat chat_format = format(dialect.mentions);
    Chat chat{.messages_json = kHello, .tools_json = kTools, .tool_choice = {Choice::required}};
    std::string late = dialect.call;
    late[late.find(dialect.name == "gemma-4"      ? "2,"
                   : late.find("2}") != late.npos ? "2}"
                                                  : "2\n</parameter>\n</f")] = '9';
    EXPECT_TRUE(allows(chat_format, chat, dialect.call));
    EXPECT_TRUE(allows(chat_format, chat, dialect.call + "\n"));
    if (dialect.name == "generic" || dialect.name == "qwen-xml") {
      EXPECT_EQ(allows(chat_format, chat, fmt::format("{0}\n{0}", dialect.call)), dialect.name == "qwen-xml");
    }
    EXPECT_FALSE(allows(chat_format, chat, late));
    EXPECT_FALSE(allows(chat_format, chat, "No."));
    chat.tool_choice = {Choice::named, "now"};
    EXPECT_FALSE(allows(chat_format, chat, dialect.call));
  }
}

TEST_F(ChatTest, WhateverAGrammarAllowsParsesAsItsCalls) {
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

TEST_F(ChatTest, ForcedXmlTextIsFreeUnlessItsSchemaSaysMore) {
  const Chat chat{.messages_json = kHello,
                  .tools_json = R"([{"function": {"name": "f", "parameters": {"properties": {
                    "free": {"type": "string"}, "a/b": {"type": ["string", "null"], "pattern": "^x+$"}}}}}])",
                  .tool_choice = {Choice::required}};
  const auto takes = [&](const std::string& key, const std::string& value) {
    return allows(
        format(kDialects[2].mentions), chat,
        "<tool_call>\n<function=f>\n<parameter=" + key + ">\n" + value + "\n</parameter>\n</function>\n</tool_call>");
  };
  EXPECT_TRUE(takes("free", "two\n\"lines\""));
  EXPECT_TRUE(takes("a/b", "xx"));
  EXPECT_TRUE(takes("a/b", "null"));
  EXPECT_FALSE(takes("a/b", "y"));
  EXPECT_FALSE(takes("other", "y"));
}

TEST_F(ChatTest, AnOutputFormatBindsTheAnswerAndNotTheReasoning) {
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

TEST_F(ChatTest, WithToolsAndAFormatEitherIsAllowed) {
  const Chat chat{.messages_json = kHello, .tools_json = kTools, .output = {Output::json_schema, kTown}};
  for (const Dialect& dialect : kDialects) {
    SCOPED_TRACE(dialect.name);
    const ChatFormat chat_format = format(dialect.mentions);
    const std::string header = dialect.name == "gpt-oss" ? "<|channel|>final<|message|>" : "";
    const std::string town = R"({"town": "Brest"})";
    EXPECT_TRUE(allows(chat_format, chat, dialect.call));
    EXPECT_TRUE(allows(chat_format, chat, header + town));
    EXPECT_FALSE(allows(chat_format, chat, header + "No."));
    EXPECT_EQ(parse_reply(*chat_format.prepare(chat).parser, header + town).content, town);
    const ReplySum sum = parse_reply(*chat_format.prepare(chat).parser, dialect.call);
    EXPECT_EQ(json::parse(sum.calls.at(0).arguments), json::parse(R"({"port": "12", "days": 2})"));
  }
}

TEST_F(ChatTest, ABudgetClosesTheReasoning) {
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
  EXPECT_EQ(forced(qwen, "<think><tool_call>\n{\"name\": \"now\"}\n</tool_call>", 15, kTools), "</think>");
  EXPECT_EQ(forced(format("", "<think>"), "", 0), "</think>");
  EXPECT_EQ(forced(format(kDialects[5].mentions), "<|channel|>analysis<|message|>a", 1),
            "<|end|><|start|>assistant<|channel|>final<|message|>");
}

TEST_F(ChatTest, TheEngineWritesReasoningAndThenTheFormat) {
  PreparedChat prepared =
      format("", "<think>")
          .prepare({.messages_json = kHello, .output = {Output::json_schema, kTown}, .reasoning_budget = 8});
  prepared.request.seed = 1;
  prepared.request.max_tokens = 200;
  const ReplySum sum = parse_reply(*prepared.parser, Engine(model_, {.threads = 1}).generate(prepared.request).text);
  EXPECT_NE(sum.reasoning, "");
  EXPECT_EQ(json::parse(sum.content), json::parse(R"({"town": "Brest"})"));
}

class RealTemplates : public ChatTest {
 protected:
  void SetUp() override {
    const auto readme = shared_data("chat-templates/README.md");
    if (!readme) GTEST_SKIP() << "the real chat templates are absent";
    folder_ = readme->parent_path();
  }

  std::string read(const std::string& name) const { return read_file(folder_ / name, 16 << 20); }

  std::filesystem::path folder_;
};

TEST_F(RealTemplates, TheCallsThatTheyWriteParse) {
  // What comes before the assistant's turn, and what ends it.
  const std::map<std::string_view, std::pair<std::vector<std::string>, std::vector<std::string>>> edges = {
      {"qwen-json", {{"assistant\n", "assistant: "}, {"<|im_end|>", "\n\n<sep>"}}},
      {"qwen-xml", {{"assistant\n"}, {"\n<|im_end|>", "<|im_end|>"}}},
      {"llama-3", {{"assistant<|end_header_id|>\n\n"}, {"<|eot_id|>"}}},
      {"gemma-4", {{"<|turn>model\n"}, {"<turn|>", "<|tool_response>"}}},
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
    if (name == "generic") continue;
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
  const std::map<std::string, int> expected = {
      {"gemma-4", 4}, {"gpt-oss", 2}, {"llama-3", 6}, {"qwen-json", 12}, {"qwen-xml", 8}};
  EXPECT_EQ(counts, expected);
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
