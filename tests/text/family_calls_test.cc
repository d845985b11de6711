// The replies of DeepSeek, Kimi, GLM, Nemotron, LFM2, Granite and Muse.

#include <fmt/core.h>

#include "support/random_model.h"
#include "text/reply_cases.h"

namespace hunch::text {
namespace {

using namespace reply_cases;

std::string deepseek_section(const std::string& calls) {
  return "<｜tool▁calls▁begin｜>" + calls + "<｜tool▁calls▁end｜>";
}
std::string deepseek_call(const std::string& head, const std::string& rest) {
  return "<｜tool▁call▁begin｜>" + head + "<｜tool▁sep｜>" + rest + "<｜tool▁call▁end｜>";
}

TEST(SectionCalls, EitherOfDeepSeeksFormsIsRead) {
  const std::string fenced = deepseek_call("function", "f\n```json\n{\"s\": \"```\"}\n```");
  const std::string plain = deepseek_call("g", "{}"), both = fenced + "\n" + plain;
  for (const ToolFormat* format : {&kDeepSeekV3Format, &kDeepSeekV31Format}) {
    check(plan_for(*format),
          {{"Wait." + deepseek_section(both), R"(|Wait.|f{"s": "```"}|g{})"},
           {deepseek_section(deepseek_call("function", "{\"n\": 1}")), R"(||function{"n": 1})"},
           {deepseek_section(deepseek_call("g", "")), "||g{}"},
           {plain + plain, "||g{}|g{}"},
           {deepseek_section(plain) + "<｜tool▁outputs▁begin｜>3", "||g{}"},
           {"<think>a" + deepseek_section(plain), "a||g{}"},
           {"<think>a" + deepseek_section(plain) + "</think>b", "a" + deepseek_section(plain) + "|b"},
           {deepseek_section(deepseek_call("f", "oops")), "|" + deepseek_section(deepseek_call("f", "oops"))},
           {deepseek_section(deepseek_call("f", R"({"n": 1, oops})")), R"(|oops}<｜tool▁call▁end｜>|f{"n": 1])"}});
  }
  check(plan_for(kDeepSeekV31Format),
        {{"<｜tool▁calls▁begin｜>" + plain + "<｜tool▁call▁begin｜>f<｜tool▁sep｜>{\"s\": \"a", R"(||g{}|f{"s": "a)"}},
        FinishReason::length);
}

TEST(SectionCalls, KimisIdGivesTheName) {
  const auto call = [](const std::string& id) {
    return "<|tool_call_begin|>" + id + R"(<|tool_call_argument_begin|>{"n": 1}<|tool_call_end|>)";
  };
  const auto section = [](const std::string& calls) {
    return "<|tool_calls_section_begin|>" + calls + "<|tool_calls_section_end|>";
  };
  check(plan_for(kKimiFormat), {{section(call("functions.f:0") + call("functions.g:12")), R"(||f{"n": 1}|g{"n": 1})"},
                                {section(" " + call(" f:3 ") + " "), R"(||f{"n": 1})"},
                                {section(call("functions.a.b:c:1")), R"(||a.b:c{"n": 1})"},
                                {call("functions.f:0"), R"(||f{"n": 1})"},
                                {call("functions.other:0"), "|" + call("functions.other:0")}});
}

std::string glm_value(const std::string& key, const std::string& value) {
  return "<arg_key>" + key + "</arg_key><arg_value>" + value + "</arg_value>";
}
std::string glm_call(const std::string& body) { return "<tool_call>" + body + "</tool_call>"; }

TEST(TaggedCalls, GlmsValuesHaveTheSchemasTypes) {
  check(plan_for(kGlmFormat),
        {{glm_call("f" + glm_value("s", "12") + glm_value("n", "12") + glm_value("l", "[1]")) + glm_call("g"),
          R"(||f{"s": "12", "n": 12, "l": [1]}|g{})"},
         {"\n<think>a</think>\nb\n" + glm_call("f\n<arg_key>s</arg_key>\n<arg_value>\n x \n</arg_value>\n"),
          R"(a|b|f{"s": "\n x \n"})"},
         {glm_call("f" + glm_value("s", "") + glm_value("o", "null")), R"(||f{"s": "", "o": null})"},
         {glm_call("f<arg_key>s</arg_key>no opening tag</arg_value>"), R"(||f{"s": "no opening tag"})"},
         {glm_call("f\n{\"n\": 1}\n"), R"(||f{"n": 1})"},
         {"<tool_call>f" + glm_value("n", "1"), R"(||f{"n": 1})"},
         {glm_call("fs</arg_key><arg_value>a</arg_value>"), "|" + glm_call("fs</arg_key><arg_value>a</arg_value>")}});
  check(plan_for(kGlmFormat), {{"<tool_call>f" + glm_value("s", "a text"), R"(||f{"s": "a text)"}},
        FinishReason::length);
}

TEST(TaggedCalls, AValueMayHoldTheTags) {
  ReplyPlan plan = plan_for(kGlmFormat);
  plan.tools[0].parameters = {{"s", Parameter::kString}, {"count", Parameter::kNumber}};
  for (const std::string& text :
       {std::string("a</arg_value>b"), std::string("a</arg_value></tool_call>b"),
        std::string("<arg_key> and <arg_value>"), glm_call("g" + glm_value("x", "1")), glm_value("x", "1")}) {
    check(plan, {{glm_call("f" + glm_value("s", text)), R"(||f{"s": ")" + text + "\"}"}});
  }
  check(plan, {{glm_call("f" + glm_value("s", "a") + "count</arg_key><arg_value>1</arg_value>"),
                R"(||f{"s": "a</arg_value>count</arg_key><arg_value>1"])"}});
}

TEST(TaggedCalls, DsmlStatesWhichValuesAreStrings) {
  const auto value = [](const std::string& key, const std::string& attribute, const std::string& text) {
    return fmt::format("<｜DSML｜parameter name=\"{}\"{}>{}</｜DSML｜parameter>\n", key, attribute, text);
  };
  const auto call = [](const std::string& name, const std::string& values) {
    return "<｜DSML｜invoke name=\"" + name + "\">\n" + values + "</｜DSML｜invoke>\n";
  };
  const auto section = [](const std::string& calls) {
    return "\n\n<｜DSML｜tool_calls>\n" + calls + "</｜DSML｜tool_calls>";
  };
  const std::string yes = R"( string="true")", no = R"( string="false")";
  check(plan_for(kDeepSeekV4Format),
        {{"a" + section(call("f", value("m", yes, "1") + value("o", yes, "null")) + call("g", "\n")),
          R"(|a|f{"m": "1", "o": "null"}|g{})"},
         {section(call("other", value("a", yes, "[1]") + value("b", no, "[1]"))), R"(||other{"a": "[1]", "b": [1]})"},
         {section(call("f", value("m", no, "1") + value("o", no, "null"))), R"(||f{"m": 1, "o": null})"},
         {section(call("f", value("n", yes, "1") + value("s", no, "1") + value("b", "", "true"))),
          R"(||f{"n": 1, "s": "1", "b": true})"},
         {call("f", R"({"n": 1})"), R"(||f{"n": 1})"},
         {"<think>a" + section(call("g", "")), "a||g{}"},
         {section(call("g", "")) + "<tool_result>3</tool_result>", "||g{}"}});
}

std::string lfm2_calls(const std::string& calls) { return "<|tool_call_start|>[" + calls + "]<|tool_call_end|>"; }

TEST(PythonCalls, AreReadAsJson) {
  check(plan_for(kLfm2Format), {{lfm2_calls(R"x(f(s='a\'\x41\n', n=-1.5, b=True, o=None), g())x") + "Wait.",
                                 R"(|Wait.|f{"s": "a'\u0041\n", "n": -1.5, "b": true, "o": null}|g{})"},
                                {lfm2_calls(R"x(f( l = ['a', {"k": false}], s="""a "b" c""", ),)x"),
                                 R"(||f{"l": ["a", {"k": false}], "s": "a \"b\" c"})"},
                                {lfm2_calls("a.b-c(from=1)"), R"(||a.b-c{"from": 1})"},
                                {lfm2_calls(R"({"name": "f", "arguments": {"n": 1}})"), R"(||f{"n": 1})"},
                                {"<|tool_call_start|>f(n=1)<|tool_call_end|>", R"(||f{"n": 1})"},
                                {"[f(n=1)]", R"(||f{"n": 1})"},
                                {lfm2_calls("f(n=1)") + "\n[f(n=1)]<|tool_call_end|>Wait.", R"(|Wait.|f{"n": 1})"},
                                {lfm2_calls("f(n=1)") + "[f(n=2) next]", R"(|[f(n=2) next]|f{"n": 1})"},
                                {"[see](link) and\n[1, 2]", "|[see](link) and\n[1, 2]"},
                                {lfm2_calls("f(1)"), "|" + lfm2_calls("f(1)")},
                                {lfm2_calls("f(n=1, n=2)"), R"(|=2)]|f{"n": 1])"}});
}

TEST(PythonCalls, AQuoteThatIsNotEscapedStaysInItsText) {
  const ReplyPlan plan = {
      .format = &kLfm2Format,
      .tools = {{.name = "run", .parameters = {{"code", Parameter::kString}, {"folder", Parameter::kString}}}}};
  for (const std::string text : {"it's", "sed -n '1,9p' a.py", "f('a', b='c')", "echo 'it's'"})
    check(plan,
          {{lfm2_calls("run(code='" + text + "', folder='.')"), R"(||run{"code": ")" + text + R"(", "folder": "."})"}});
  check(plan, {{lfm2_calls("run(code='a' folder='b')"), R"(|)]|run{"code": "a' folder='b"])"}});
}

TEST(ListedCalls, NemotronAndGranite) {
  const std::string list = R"([{"name": "f", "arguments": "{\"n\": 1}"}, {"name": "g", "arguments": {}}])";
  check(plan_for(kNemotronFormat),
        {{"a\n<TOOLCALL>" + list + "</TOOLCALL>\n<TOOL_RESPONSE>[1]", R"(|a|f{"n": 1}|g{})"}});
  for (const std::string opener : {"<|tool_call|>", "<tool_call>", ""})
    check(plan_for(kGraniteFormat), {{opener + list, R"(||f{"n": 1}|g{})"}});
}

TEST(ListedCalls, GranitesAnswerLosesItsTags) {
  const auto markers = [](std::string_view source) { return find_reasoning_markers(source).value_or(kThinkTags); };
  check(plan_for(kGraniteFormat, markers("<think></think> and write your response between <response></response>")),
        {{"<think>a</think>\n<response> b </response>\n", "a|b"},
         {"<think>a</think><response>b</response> c</response>", "a|b</response> c"},
         {"<think>a</think><res", "a|<res"},
         {"<response>b</response>", "|<response>b</response>"}});
  check(plan_for(kGraniteFormat, markers("after 'Here is my thought process:'")),
        {{"Here is my thought process:\na\n\nHere is my response:\nb", "a|b"}, {"Here is b", "|Here is b"}});
}

std::string atem_call(const std::string& name) {
  return "<atem:function_calls>\n<atem:invoke name=\"" + name +
         "\">\n<atem:parameter name=\"s\">1<|eom|></atem:parameter>\n</atem:invoke>\n</atem:function_calls>";
}

TEST(MuseMessages, GoToTheirRecipients) {
  const std::string next = "<|eom|><|start|>assistant", call = R"(|f{"s": "1<|eom|>"})";
  check(plan_for(kMuseFormat),
        {{" to=self<|message|>a" + next + " to=user<|message|>b", "a|b"},
         {"<|message|> b", "| b"},
         {" to=user<|message|>b" + next + " to=f<|message|>" + atem_call("f") + next + " to=f<|message|>" +
              atem_call("f"),
          "|b" + call + call},
         {" to=f.f<|message|>" + atem_call("f.f"), "|" + call},
         {" to=user<|message|>" + atem_call("f"), "|" + call},
         {" to=self<|message|><atem:function_calls>" + next + " to=user<|message|>b", "<atem:function_calls>|b"},
         {" to=f<|message|>no call", "|no call"},
         {" to=f<|message|>" + atem_call("f") + "<|eom|><|start|>tool f<|message|>3", "|" + call}});
}

// In quadratic time, any of these would take minutes.
TEST(FamilyCalls, TakeLongReplies) {
  const std::string glm = "<tool_call>f<arg_key>s</arg_key><arg_value>", python = "<|tool_call_start|>[f(s='";
  const std::tuple<const ToolFormat*, std::string, std::string> replies[] = {
      {&kGlmFormat, glm, "</arg_value></tool_call>a"},
      {&kGlmFormat, glm + "</arg_value>", " "},
      {&kGlmFormat, "<think>", glm},
      {&kLfm2Format, python, "' a"},
      {&kLfm2Format, python + "')", " "},
      {&kKimiFormat, "<|tool_call_begin|>g<|tool_call_argument_begin|>{}", " "}};
  for (auto [format, reply, unit] : replies) {
    while (reply.size() < 100'000) reply += unit;
    EXPECT_TRUE(summary(plan_for(*format), reply, 3, 3) == summary(plan_for(*format), reply, reply.size())) << unit;
  }
}

TEST(FamilyCalls, TheCutsNeverMatterInRandomReplies) {
  const std::vector<std::string> common = {"<think>", "</think>", "<response>", "</response>", "{", "}", "\"", "'",
                                           ",",       " ",        "\n",         "f",           "1", "é", "<"};
  const std::vector<std::string> atem = {" to=f<|message|><atem:function_calls><atem:invoke name=\"f\">",
                                         "<atem:parameter name=\"s\">",
                                         "<atem:parameter name=\"n\">",
                                         "</atem:parameter>",
                                         "</atem:invoke>",
                                         "</atem:function_calls>",
                                         "<|eom|>",
                                         "<|start|>assistant",
                                         " to=self<|message|>"};
  const std::pair<const ToolFormat*, std::vector<std::string>> formats[] = {
      {&kDeepSeekV3Format,
       {"<｜tool▁calls▁begin｜>", "<｜tool▁call▁begin｜>f<｜tool▁sep｜>", "<｜tool▁call▁begin｜>function<｜tool▁sep｜>",
        "{\"n\": 1}", "```", "json", "<｜tool▁call▁end｜>", "<｜tool▁calls▁end｜>"}},
      {&kGlmFormat,
       {"<tool_call>f", "<arg_key>s</arg_key>", "<arg_key>n</arg_key><arg_value>", "<arg_value>", "</arg_value>",
        "</tool_call>", "<arg_key>"}},
      {&kDeepSeekV4Format,
       {"<｜DSML｜tool_calls>", "<｜DSML｜invoke name=\"f\">", "<｜DSML｜parameter name=\"s\" string=\"true\">",
        "<｜DSML｜parameter name=\"n\">", "</｜DSML｜parameter>", "</｜DSML｜invoke>", "</｜DSML｜tool_calls>"}},
      {&kLfm2Format,
       {"<|tool_call_start|>[f(", "[", "f(", "s='", "n=1", "')", ")", "]", "]<|tool_call_end|>", "\\x4", "'''"}},
      {&kMuseFormat, atem}};
  test::Random random(1);
  for (const auto& [format, own] : formats) {
    for (int i = 0; i < 2000; ++i) {
      ReplyPlan plan = plan_for(*format, {"<think>", "</think>", "<response>", "</response>"});
      plan.is_bound = random.one_in(4);
      std::string reply = random.one_in(2) ? own[0] : "";
      for (int n = random.between(1, 14); n > 0; --n) {
        const std::vector<std::string>& pieces = random.one_in(3) ? common : own;
        reply += pieces[random.below(pieces.size())];
      }
      const FinishReason reason = random.one_in(3) ? FinishReason::length : FinishReason::stop;
      ASSERT_EQ(summary(plan, reply, 1, 1, reason), summary(plan, reply, reply.size(), 1, reason)) << reply;
    }
  }
}

}  // namespace
}  // namespace hunch::text
