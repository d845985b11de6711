#include "text/chat/reply_parser.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "support/random_model.h"
#include "text/chat/json_copier.h"
#include "text/reply_cases.h"

namespace hunch::text {
namespace {

using namespace reply_cases;
using enum Parameter::Type;

ReplyPlan gemma_plan() { return plan_for(kGemmaFormat, {"<|channel>thought", "<channel|>"}); }

TEST(ReplyParser, WithoutToolsContentIsVerbatim) {
  const std::string call = "<tool_call>\n{\"name\": \"f\", \"arguments\": {}}\n</tool_call>";
  check({}, {{"", "|"},
             {" \n", "| \n"},
             {"\n a é \n", "|\n a é \n"},
             {" <thin", "| <thin"},
             {"a<think>b</think>", "|a<think>b</think>"},
             {call, "|" + call}});
}

TEST(ReplyParser, SplitsOffReasoning) {
  check({}, {{"<think>\na\n\nb\n</think>\n\nc\n", "a\n\nb|c\n"},
             {"\n<think></think>c</think>", "|c</think>"},
             {"<think>a</think>\n\n</think>\nb", "a|b"},
             {"<think>a </thi", "a </thi|"}});
  check({.start = ReplyStart::reasoning}, {{"a\n</think>\n\nb", "a|b"}, {"a", "a|"}, {"<think>a</think>b", "a|b"}});
  check({.start = ReplyStart::answer}, {{"\n\na", "|a"}});
  check({.start = ReplyStart::answer, .continues = true}, {{" a", "| a"}, {"<think>", "|<think>"}});
  check({.start = ReplyStart::reasoning, .continues = true}, {{" a</think> b", " a|b"}});
}

TEST(ReplyParser, ReadsJsonCalls) {
  const auto tagged = [](const std::string& body) { return "<tool_call>\n" + body + "\n</tool_call>"; };
  const std::string f = tagged(R"({"name": "f", "arguments": {"s": "水"}})");
  const std::string g = tagged(R"({"name": "g", "arguments": {}})");
  const std::string both = "Let me look.\n\n" + f + "\n" + g + "\n";
  const std::string made_up_result = g + "\n<tool_response>\n3\n</tool_response>\nIt is 3." + f;
  for (const ToolFormat* format : {&kQwenJsonFormat, &kGenericFormat}) {
    check(plan_for(*format),
          {{both, R"(|Let me look.|f{"s": "水"}|g{})"},
           {"a" + g + "b ", "|a\nb |g{}"},
           {made_up_result, "||g{}"},
           {"a <tool_response> b", "|a <tool_response> b"},
           {"no call \n", "|no call \n"},
           {"<think>use <tool_call> tags</think>b", "use <tool_call> tags|b"},
           {tagged(R"({"arguments": {"n": 1}, "name": "f"})"), R"(||f{"n": 1})"},
           {tagged(R"({"name": "f", "arguments": "{\"n\": 1}"})"), R"(||f{"n": 1})"},
           {tagged(R"({"id": 1, "name": "f", "arguments": {}})"), "||f{}"},
           {tagged(R"({"name": "f", "arguments": {"n": 1}}})"), R"(||f{"n": 1})"},
           {tagged(R"({"name": "f", "arguments": {"n": 1})"), R"(||f{"n": 1})"},
           {tagged(R"([{"name": "f", "arguments": null}, {"name": "g"}])"), "||f{}|g{}"},
           {tagged(R"({'name': 'unknown', 'arguments': {'b': True,}})"), R"(||unknown{"b": true})"},
           {tagged(R"({"name": "f", "arguments": {"s": "</tool_call>"}})"), R"(||f{"s": "</tool_call>"})"},
           {R"(<tool_call>{"name": "g", "arguments": {}})", "||g{}"},
           {g.substr(0, g.size() - 3), "||g{}"}});
  }
}

TEST(ReplyParser, WhatDoesNotParseIsContent) {
  for (const std::string reply :
       {"<tool_call>oops</tool_call>", "a <tool_call>\n{\"name\": \"f", "<tool_ca", "<tool_call>{broken}</tool_call>",
        R"(<tool_call>{"name": 3}</tool_call>)", R"(<tool_call>{"name": "f", "arguments": [1]}</tool_call>)",
        R"(<tool_call>{"name": "f", "arguments": {"n": oops}}</tool_call>)", "<tool_call><function=f>oops",
        "<function=unknown>\n</function>", "<|tool_call>call:f(1)<tool_call|>", "<|tool_call>call:f{n}",
        R"({"name": "Ada", "parameters": {}})", R"({"name": "f", "age": 3})", "if (a) { b(); }", "{{}}", "to=a"}) {
    for (const ToolFormat* format : {&kQwenJsonFormat, &kGenericFormat, &kQwenXmlFormat, &kGemmaFormat, &kLlamaFormat,
                                     &kHarmonyFormat, &kMistralFormat, &kPhiFormat}) {
      check(plan_for(*format), {{reply, "|" + reply}});
    }
  }
}

TEST(ReplyParser, GarbledArgumentsEndWithAWrongBracket) {
  const std::string start = R"(<tool_call>{"name": "f", "arguments": )";
  const std::string g = R"(<tool_call>{"name": "g"}</tool_call>)";
  check(plan_for(kQwenJsonFormat),
        {{start + R"j({"path": "a.py", "text": "print("hi")"}}</tool_call>)j",
          R"j(|hi")"}}|f{"path": "a.py", "text": "print("])j"},
         {start + R"({"l": [1, oops)", R"(||f{"l": [1})"},
         {start + "{\"n\": 1\n</tool_call>", R"(||f{"n": 1])"},
         {start + R"({"n": 1, "n": 2}}</tool_call>)" + g, R"(|: 2}}|f{"n": 1]|g{})"},
         {start + R"({"n": 1}, "s": "a"}</tool_call>)", R"(|}|f{"n": 1])"},
         {start + R"({"s": {"n": 1, "b": true}}</tool_call>)", R"(||f{"s": {"n": 1, "b": true}])"},
         {start + R"({"s": "a"b )" + g + "\"}}</tool_call>", "|b " + g + R"("}}|f{"s": "a"])"},
         {start + R"({"s": "a\u00)", R"(||f{"s": "a"])"}});
  for (const std::string body : {R"({"name": "f", "n": 1})", R"({"name": "f", "args": {"n": 1}})"})
    check(plan_for(kQwenJsonFormat), {{"<tool_call>" + body + "</tool_call>", "|<tool_call>" + body + "</tool_call>"}});
  check(plan_for(kQwenXmlFormat), {{"<function=f><parameter=l>[1, 2</parameter></function>", "||f{]"},
                                   {"<function=f><parameter=n>1</parameter><parameter=n>2</parameter></function>",
                                    R"(|2</parameter></function>|f{"n": 1])"}});
}

TEST(ReplyParser, ArgumentsThatWereCutOffStayUnfinished) {
  const std::string start = R"(<tool_call>{"name": "f", "arguments": )";
  check(plan_for(kQwenJsonFormat),
        {{start + R"({"s": "a\u00)", R"(||f{"s": "a)"},
         {start + R"({"s": "a"})", R"(||f{"s": "a")"},
         {start + R"({"s": "a"}}</tool_c)", R"(||f{"s": "a"})"},
         {start + "{}}</tool_call>\nAnd th", "|And th|f{}"}},
        FinishReason::length);
  check(plan_for(kQwenXmlFormat), {{"<function=f><parameter=s>a long</para", R"(||f{"s": "a long)"}},
        FinishReason::length);
}

TEST(ReplyParser, ACallInAThoughtCountsOnlyIfTheReplyEndsThere) {
  const auto call = [](const std::string& text) {
    return R"(<tool_call>{"name": "f", "arguments": {"s": ")" + text + "\"}}</tool_call>";
  };
  const std::string draft = "Perhaps " + call("old") + " No, wrong file.";
  const std::string broken = R"(Or <tool_call>{"name": "f", "arguments": {"s": "ol... no.)";
  check(plan_for(kQwenJsonFormat),
        {{"<think>" + draft + "</think>" + call("new"), draft + R"(||f{"s": "new"})"},
         {"<think>" + broken + "</think>" + call("new"), broken + R"(||f{"s": "new"})"},
         {"<think>" + draft + "</think>b", draft + "|b"},
         {"<think>a\n" + call("b") + call("</think>"), R"(a||f{"s": "b"}|f{"s": "</think>"})"}});
  check(plan_for(kQwenJsonFormat), {{"<think>" + draft, draft + "|"}}, FinishReason::length);

  const std::string xml = "<tool_call>\n<function=f>\n<parameter=s>\nolder";
  const std::string end = "\n</parameter>\n</function>\n</tool_call>";
  const std::string g = "<tool_call>\n<function=g>\n</function>\n</tool_call>";
  check(plan_for(kQwenXmlFormat), {{"<think>" + xml + end + " No.</think>" + g, xml + end + " No.||g{}"},
                                   {"<think>" + xml + "</think>\n" + xml + end, xml + R"(||f{"s": "older"})"}});
  check(gemma_plan(),
        {{"<|channel>thought\n<|tool_call>call:g{}<tool_call|><channel|>b", "<|tool_call>call:g{}<tool_call|>|b"}});
}

TEST(ReplyParser, AnXmlValueMayHoldTheFormatsOwnTags) {
  const std::string example =
      "<tool_call>\n<function=f>\n<parameter=s>\n1\n</parameter>\n<parameter=n>\n2\n</parameter>\n</function>\n</"
      "tool_call>";
  const std::string texts[] = {"END = \"</parameter>\"\nprint(END)",
                               "</parameter>",
                               "ends with </parameter>",
                               "a\n</parameter>\nb",
                               "a\n</function>\n</tool_call>\nb",
                               "a\n</parameter>\n</function>\n</tool_call>\nb",
                               "a\n<parameter=x>\nb",
                               "print('<parameter=n>')",
                               "<parameter=x>\n1\n</parameter>\n<parameter=y>\n2\n</parameter>",
                               "<parameter>\n<name>a</name>\n</parameter>\n<parameter name=\"b\">\n</parameter>",
                               "A = '</parameter></function></tool_call>'\nB = '<tool_call>'",
                               example,
                               "Like this:\n" + example + "\n" + example + "\nDone."};
  const std::string start = "<tool_call>\n<function=f>\n", end = "</function>\n</tool_call>";
  const std::string n = "<parameter=n>\n3\n</parameter>\n";
  ReplyPlan plan = plan_for(kQwenXmlFormat);
  plan.tools[0].parameters.resize(3);
  for (const std::string& text : texts) {
    const std::string s = "<parameter=s>\n" + text + "\n</parameter>\n", json = '"' + json_escaped(text) + '"';
    check(plan, {{fmt::format("{}{}{}{}", start, s, n, end), R"(||f{"s": )" + json + R"(, "n": 3})"},
                 {fmt::format("{}{}{}{}", start, n, s, end), R"(||f{"n": 3, "s": )" + json + "}"}});
  }
}

TEST(ReplyParser, ReadsMistralCalls) {
  for (const ToolFormat* format : {&kMistralFormat, &kMistralListFormat}) {
    check(plan_for(*format, {"[THINK]", "[/THINK]"}),
          {{R"([THINK]a[/THINK]Both.[TOOL_CALLS]f[ARGS]{"s": "a"}[TOOL_CALLS]g[ARGS]{})", R"(a|Both.|f{"s": "a"}|g{})"},
           {R"([TOOL_CALLS]f[CALL_ID]a1b2c3d4e[ARGS]{"s": "[TOOL_CALLS]"})", R"(||f{"s": "[TOOL_CALLS]"})"},
           {R"([TOOL_CALLS]f{"n": 1})", R"(||f{"n": 1})"},
           {R"([TOOL_CALLS] [{"name": "f", "arguments": {"n": 1}, "id": "a1b2c3d4e"}, {"name": "g", "arguments": {}}])",
            R"(||f{"n": 1}|g{})"},
           {R"([{"name": "g", "arguments": {}}])", "||g{}"},
           {"[TOOL_CALLS] starts a call [1].", "|[TOOL_CALLS] starts a call [1]."}});
  }
}

TEST(ReplyParser, ReadsPhiCalls) {
  const std::string list = R"([{"name": "f", "arguments": {"l": [1]}}, {"name": "g", "arguments": {}}])";
  for (const std::string& reply : {"<|tool_call|>" + list + "<|/tool_call|>", "functools" + list, list})
    check(plan_for(kPhiFormat), {{reply, R"(||f{"l": [1]}|g{})"}});
}

TEST(ReplyParser, ReadsCallsWithoutTagsButNotExamples) {
  const std::string f = R"({"name": "f", "arguments": {"n": 1}})", fenced = "```json\n" + f + "\n```";
  const std::string call = R"(|f{"n": 1})", two_calls = call + call;
  for (const ToolFormat* format : {&kQwenJsonFormat, &kSmolLm3Format, &kGenericFormat}) {
    check(plan_for(*format), {{f, "|" + call},
                              {fmt::format("{0}\n{0}", f), "|" + two_calls},
                              {"{\n  \"name\": \"f\",\n  \"arguments\": {\"n\": 1}\n}", "|" + call},
                              {fenced + "\nThat will do.", "|That will do." + call},
                              {fmt::format("Both.\n{0}\n{0}\n", fenced), "|Both." + two_calls},
                              {"```xml\n<tools>\n" + f + "\n</tools>\n```", "|" + call},
                              {"<function-call> " + f, "|" + call}});
    for (const std::string& reply : {"```python\nx = [\n" + f + "\n]\n```", "{\"steps\": [\n" + f + "\n]}"})
      check(plan_for(*format), {{reply, "|" + reply}});
  }
  for (const std::string& reply : {"Write " + f, "Like so:\n" + fenced + "\nShall I?", std::string(R"({"name": "f"})")})
    check(plan_for(kQwenJsonFormat), {{reply, "|" + reply}});
}

TEST(ReplyParser, AStrictToolsArgumentsAreWholeOnlyIfTheyFollowItsSchema) {
  ReplyPlan plan = plan_for(kLlamaFormat);
  plan.tools = {{"f", R"({"properties": {"n": {"maximum": 7}}})", true}};
  check(plan, {{R"({"arguments": {"n": 7}, "name": "f"})", R"(||f{"n": 7})"},
               {R"({"arguments": {"n": 8}, "name": "f"})", R"(||f{"n": 8])"}});
}

TEST(ReplyParser, TypesXmlValuesByTheSchema) {
  const auto call = [](const std::string& key, const std::string& value, const std::string& json) {
    return Case{
        "<tool_call>\n<function=f>\n<parameter=" + key + ">\n" + value + "\n</parameter>\n</function>\n</tool_call>",
        "||f{\"" + key + "\": " + json + "}"};
  };
  check(plan_for(kQwenXmlFormat),
        {call("s", "12", "\"12\""),
         call("s", "", "\"\""),
         call("s", "null", "\"null\""),
         call("s", "\"a\"", R"("\"a\"")"),
         call("s", "  \"é\"\n\\\x01\n", R"("  \"é\"\n\\\u0001\n")"),
         call("n", "-1.5e3", "-1.5e3"),
         call("n", "many", "\"many\""),
         call("b", "True", "true"),
         call("o", "None", "null"),
         call("o", "Nonesuch", "\"Nonesuch\""),
         call("l", "['a', {'b': 2}]", R"(["a", {"b": 2}])"),
         call("m", "3", "3"),
         call("m", "true", "\"true\""),
         call("unknown", "[1]", "[1]"),
         call("unknown", "1 2", "\"1 2\""),
         {"Two.\n<tool_call>\n<function=g>\n</function>\n</tool_call>\n<function=f><parameter=n>1</parameter>"
          "<parameter=s>x</parameter></function></tool_call>",
          R"(|Two.|g{}|f{"n": 1, "s": "x"})"},
         {"<think>a<tool_call>\n<function=f>\n<parameter=n>\n1\n</function>\n</tool_call>", R"(a||f{"n": 1})"}});
}

TEST(ReplyParser, ReadsLlamaCalls) {
  check(plan_for(kLlamaFormat),
        {{R"({"name": "f", "parameters": {"n": 1}})", R"(||f{"n": 1})"},
         {R"(<|python_tag|>{"type": "function", "name": "g", "parameters": {}})", "||g{}"},
         {R"(Both. {"name": "f", "parameters": {}}; {"name": "g", "parameters": {}})", "|Both.|f{}|g{}"},
         {"<|python_tag|>print(1)", "|print(1)"}});
}

TEST(ReplyParser, ReadsGemmaCalls) {
  const std::string g = "<|tool_call>call:g{}<tool_call|>";
  check(
      gemma_plan(),
      {{"<|channel>thought\na\n<channel|>Both.<|tool_call>call:f{l:[{a b:1},true],s:<|\"|>\"x\\\n}<|\"|>}<tool_call|>" +
            g,
        R"(a|Both.|f{"l":[{"a b":1},true],"s":"\"x\\\n}"}|g{})"},
       {"<|tool_call>call:f{<|\"|>s<|\"|>: \"x\"}<tool_call|>", R"(||f{"s": "x"})"},
       {"<|channel>thought\na" + g, "a||g{}"}});
}

TEST(ReplyParser, ReadsHarmonyChannels) {
  const std::string think = "<|channel|>analysis<|message|>a<|end|><|start|>assistant";
  const std::string f = R"(<|channel|>commentary to=functions.f <|constrain|>json<|message|>{"n": 1})";
  ReplyPlan plan = plan_for(kHarmonyFormat, kHarmonyFormat.messages->reasoning);
  check(plan, {{think + "<|channel|>final<|message|>b\n", "a|b\n"},
               {think + think + "<|channel|>final<|message|>b<|return|>", "a\na|b"},
               {think + f, R"(a||f{"n": 1})"},
               {"<|channel|>analysis<|message|>a" + f, R"(a||f{"n": 1})"},
               {"<|channel|>commentary<|message|>Both.<|end|><|start|>assistant" + f +
                    "<|call|><|start|>assistant to=functions.g<|channel|>commentary json<|message|>{}<|call|>",
                R"(|Both.|f{"n": 1}|g{})"},
               {" to=functions.g<|channel|>analysis<|message|>{}", "||g{}"},
               {"<|channel|>commentary to=functions.g<|message|>oops", "|oops"},
               {"<|channel|>analysis to=python<|message|>1 + 1", "1 + 1|"},
               {think + "<|channel|>fin", "a|"},
               {"<|channel|>final<|message|>b<|end|><|start|>user<|message|>c", "|b"},
               {"<|start|>" + std::string(400, 'a'), "|<|start|>" + std::string(400, 'a')}});
  plan.tools.clear();
  check(plan, {{f, R"(|{"n": 1})"}});
  plan.continues = true;
  check(plan, {{" to=b", "| to=b"}});
}

TEST(ReplyParser, KeepsOneCallIfCallsMayNotBeParallel) {
  ReplyPlan plan = plan_for(kQwenJsonFormat);
  plan.allows_parallel_calls = false;
  check(plan, {{R"(<tool_call>{"name": "f"}</tool_call><tool_call>{"name": "g"}</tool_call>)", "||f{}"}});
}

TEST(ReplyParser, UnderAGrammarCallsComeOnlyInPlaceOfTheAnswer) {
  const std::string g = "<tool_call>{'name': 'g'}</tool_call>";
  ReplyPlan plan = plan_for(kQwenJsonFormat);
  plan.is_bound = true;
  check(plan, {{'"' + g + '"', "|\"" + g + '"'}, {"<think>" + g + "</think>\n" + g + g, g + "||g{}|g{}"}});
  plan.format = &kGenericFormat;
  check(plan, {{R"({"name": "g"})", R"(|{"name": "g"})"}});
  plan.format = &kHarmonyFormat;
  check(plan, {{"<|channel|>final<|message|>\"<|end|>\"", "|\"<|end|>\""}});
}

TEST(ReplyParser, TextAndArgumentsStream) {
  const std::pair<ReplyPlan, std::string> starts[] = {
      {plan_for(kQwenJsonFormat), R"(<tool_call>{"name": "f", "arguments": {"s": ")"},
      {plan_for(kQwenXmlFormat), "<tool_call>\n<function=f>\n<parameter=o>\n"},
      {plan_for(kLlamaFormat), R"({"name": "f", "parameters": {"s": ")"},
      {gemma_plan(), "<|tool_call>call:f{s:<|\"|>"},
      {plan_for(kHarmonyFormat), R"( to=functions.f<|channel|>commentary<|message|>{"s": ")"},
      {plan_for(kLlamaFormat), R"({"other": ")"},
      {{}, "<think>"}};
  for (const auto& [plan, start] : starts) {
    const auto parser = make_reply_parser(plan);
    parser->feed(start + "first");
    const std::vector<ReplyDelta> deltas = parser->feed(" next");
    EXPECT_TRUE(deltas.size() == 1 && deltas[0].text == " next") << start;
  }
}

// In quadratic time, any of these would take minutes.
TEST(ReplyParser, TakesLongReplies) {
  const std::string call = R"(<tool_call>{"name": "f", "arguments": )";
  const std::pair<std::string, std::string> replies[] = {{"", " "},
                                                         {"a", "\n"},
                                                         {"<think>", "<"},
                                                         {call, " "},
                                                         {call + "{\"s\": \"", "\\n"},
                                                         {call + "{\"n\": ", "1"},
                                                         {"<think>", call + "{\"s\": '"},
                                                         {"", "a\n{\"name\": \"g\"}\n"},
                                                         {"", "<tool_call>{\"arguments\": {\"s\": \""}};
  for (auto [reply, unit] : replies) {
    while (reply.size() < 300'000) reply += unit;
    const ReplyPlan plan = plan_for(kGenericFormat);
    EXPECT_TRUE(summary(plan, reply, 1, 1) == summary(plan, reply, reply.size())) << unit;
  }
}

TEST(ReplyParser, TheCutsNeverMatterInRandomReplies) {
  const std::string pieces[] = {"<think>",
                                "</think>",
                                "<tool_call>",
                                "</tool_call>",
                                R"({"name": "f", "arguments": {)",
                                "<function=f>",
                                "<parameter=o>",
                                "<parameter=l>",
                                "</parameter>",
                                "</function>",
                                "<|tool_call>call:f{",
                                "<|\"|>",
                                "<|channel|>analysis",
                                " to=functions.f",
                                "<|message|>",
                                "<|end|>",
                                "[TOOL_CALLS]",
                                "f[ARGS]{",
                                "```",
                                "}}",
                                "\"a\": ",
                                "\"",
                                "\\",
                                "\\ud83d",
                                "{",
                                "}",
                                "[",
                                "]",
                                ",",
                                " ",
                                "\n",
                                "1",
                                "é"};
  test::Random random(1);
  for (const ToolFormat* format :
       {&kGenericFormat, &kQwenJsonFormat, &kQwenXmlFormat, &kGemmaFormat, &kHarmonyFormat, &kMistralFormat}) {
    for (int i = 0; i < 2000; ++i) {
      ReplyPlan plan = plan_for(*format);
      plan.is_bound = random.one_in(4);
      std::string reply;
      for (int n = random.between(1, 20); n > 0; --n) reply += pieces[random.below(std::size(pieces))];
      ASSERT_EQ(summary(plan, reply, 1, 1), summary(plan, reply, reply.size())) << reply;
    }
  }
}

TEST(JsonCopier, MendsSlipsAndRefusesTheRest) {
  const std::pair<std::string, std::string> cases[] = {
      {R"( {"a" : [0, -1.5E+3, {}, [], null]} )", R"({"a" : [0, -1.5E+3, {}, [], null]})"},
      {R"("\ud83d\ude00 \u00e9 \/")", R"("\ud83d\ude00 \u00e9 \/")"},
      {R"("\ud83d \ude00")", R"("\ufffd \ufffd")"},
      {"\"a\n\\d\\u1\"", R"("a\n\\d\\u1")"},
      {R"({a : 'it\'s "b"', c: [None, False,],})", R"({"a" : "it's \"b\"", "c": [null, false]})"}};
  for (const auto& [text, json] : cases) EXPECT_EQ(mend_json(text).value_or("refused"), json);
  for (const char* text :
       {"", "01", "1.", "+1", "1e", "nan", "[,]", "[1 2]", "[1}", "{\"a\"}", "{\"a\":}", "\"a", "1 1"})
    EXPECT_FALSE(mend_json(text)) << text;
  EXPECT_TRUE(mend_json(std::string(64, '[') + std::string(64, ']')));
  EXPECT_FALSE(mend_json(std::string(65, '[') + std::string(65, ']')));
}

}  // namespace
}  // namespace hunch::text
