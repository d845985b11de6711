// However a model garbles a call, no client gets a valid call with other arguments than the model meant.

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <string>
#include <vector>

#include "support/random_model.h"
#include "text/chat/reply_parser.h"
#include "text/reply_sum.h"

namespace hunch::text {
namespace {

using Arguments = nlohmann::ordered_json;

// What agents write into files.
constexpr const char* kAwkwardTexts[] = {
    "plain",
    "print(\"hi\")",
    "{\"a\": {\"b\": \"c\"}}",
    "x = [\"\", \"\"]\ny = {}",
    "say \"}} now",
    "\"}}\n</tool_call>\nmore",
    "it's \"a\", 'b'",
    "END = \"</parameter>\"\nprint(END)",
    "a\n</function>\n</tool_call>\nb",
    "</think> <tool_call|> <|/tool_call|> [ARGS] ```",
    "<tool_call>\n{\"name\": \"erase\", \"arguments\": {}}\n</tool_call>",
    "<tool_call>\n<function=erase>\n<parameter=text>\nall\n</parameter>\n</function>\n</tool_call>",
    "<|tool_call>call:erase{}<tool_call|>",
    "[TOOL_CALLS]erase[ARGS]{}",
    "<|tool_call_start|>[erase()]<|tool_call_end|>",
    "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>erase<｜tool▁sep｜>{}<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "END = \"</arg_value>\", \"</｜DSML｜parameter>\", \"</atem:parameter>\"\nprint(END)",
    "<tool_call>erase<arg_key>text</arg_key><arg_value>all</arg_value></tool_call>",
    ("<｜DSML｜tool_calls>\n<｜DSML｜invoke name=\"erase\">\n<｜DSML｜parameter name=\"text\" string=\"true\">all"
     "</｜DSML｜parameter>\n</｜DSML｜invoke>\n</｜DSML｜tool_calls>")};

// A reply as a row of pieces. Damage goes to the markup only: a change within a value is just another value.
struct WrittenPiece {
  enum class Role { text, markup, escape, member };
  std::string text;
  Role role = Role::text;
};

class CallWriter {
 public:
  using Role = WrittenPiece::Role;

  explicit CallWriter(const ToolFormat& format) : format_(&format) {}

  std::vector<WrittenPiece> write(const std::vector<Arguments>& calls) {
    if (format_->has_sections) return section(calls);
    const bool is_list = format_->list_rule.before.find('[') != std::string_view::npos;
    if (is_list) markup({format_->opener, "["});
    for (const Arguments& arguments : calls) {
      if (&arguments != calls.data()) is_list ? markup({","}) : text("\n");
      call(arguments, is_list);
    }
    if (is_list) markup({"]", format_->closer});
    return pieces_;
  }

 private:
  void text(std::string_view bytes) { pieces_.push_back({std::string(bytes)}); }
  void markup(std::initializer_list<std::string_view> parts) {
    for (const std::string_view part : parts) {
      if (!part.empty()) pieces_.push_back({std::string(part), Role::markup});
    }
  }

  std::vector<WrittenPiece> section(const std::vector<Arguments>& calls) {
    markup({format_->opener});
    for (const Arguments& arguments : calls) {
      const bool is_kimi = format_ == &kKimiFormat, is_fenced = format_ == &kDeepSeekV3Format;
      if (format_ == &kDeepSeekV4Format) {
        invoke("｜DSML｜", arguments);
        continue;
      }
      markup({format_->bare_starts[0]});
      text(is_kimi ? "functions.write:0" : is_fenced ? "function" : "write");
      markup({is_kimi ? "<|tool_call_argument_begin|>" : "<｜tool▁sep｜>"});
      if (is_fenced) text("write\n```json\n");
      value(arguments);
      if (is_fenced) text("\n");
      markup({is_fenced ? "```" : "", is_kimi ? "<|tool_call_end|>" : "<｜tool▁call▁end｜>"});
    }
    markup({format_->closer});
    return pieces_;
  }

  void bare_value(const Arguments& given) { given.is_string() ? text(given.get<std::string>()) : value(given); }

  void invoke(const std::string& prefix, const Arguments& arguments) {
    markup({"<" + prefix + "invoke name=\"write\">"});
    for (const auto& [key, given] : arguments.items()) {
      const std::string type = format_ == &kMuseFormat ? "" : fmt::format(R"( string="{}")", given.is_string());
      const std::string open = fmt::format(R"(<{}parameter name="{}"{}>)", prefix, key, type);
      text("\n");
      markup({open});
      bare_value(given);
      markup({"</" + prefix + "parameter>"});
      pieces_.push_back({fmt::format("\n{}0</{}parameter>", open, prefix), Role::member});
    }
    text("\n");
    markup({"</" + prefix + "invoke>"});
    text("\n");
  }

  void muse_call(const Arguments& arguments) {
    text(pieces_.empty() ? " to=write<|message|>" : "<|eom|><|start|>assistant to=write<|message|>");
    markup({format_->opener});
    invoke("atem:", arguments);
    markup({format_->closer});
  }

  void glm_call(const Arguments& arguments) {
    markup({"<tool_call>"});
    text("write");
    for (const auto& [key, given] : arguments.items()) {
      markup({"<arg_key>"});
      text(key);
      markup({"</arg_key>", "<arg_value>"});
      bare_value(given);
      markup({"</arg_value>"});
      pieces_.push_back({"<arg_key>" + key + "</arg_key><arg_value>0</arg_value>", Role::member});
    }
    markup({"</tool_call>"});
  }

  void python_call(const Arguments& arguments) {
    text("write");
    std::string_view separator = "(";
    for (const auto& [key, given] : arguments.items()) {
      markup({separator});
      text(std::exchange(separator, ",") == "(" ? key : " " + key);
      markup({"="});
      value(given);
      pieces_.push_back({", " + key + "=0", Role::member});
    }
    markup({")"});
  }

  void call(const Arguments& arguments, bool is_listed) {
    if (format_ == &kMuseFormat) return muse_call(arguments);
    if (format_ == &kGlmFormat) return glm_call(arguments);
    if (format_ == &kLfm2Format) return python_call(arguments);
    if (format_ == &kQwenXmlFormat) return xml_call(arguments);
    if (!is_listed) markup({format_->opener});
    if (format_ == &kHarmonyFormat) {
      text("<|channel|>commentary to=functions.write");
      markup({"<|message|>"});
    } else if (format_ == &kGemmaFormat) {
      markup({"call:"});
      text("write");
    } else if (format_ == &kMistralFormat) {
      text("write");
      markup({"[ARGS]"});
    } else {
      value({{"name", "write"}, {std::string(format_->arguments_key), arguments}});
      return markup({is_listed ? "" : format_->closer});
    }
    value(arguments);
    markup({format_->closer});
  }

  void xml_call(const Arguments& arguments) {
    const auto line = [&](std::string_view tag) {
      markup({tag});
      text("\n");
    };
    line("<tool_call>");
    line("<function=write>");
    for (const auto& entry : arguments.items()) {
      line("<parameter=" + entry.key() + ">");
      bare_value(entry.value());
      text("\n");
      line("</parameter>");
      pieces_.push_back({"<parameter=" + entry.key() + ">\n0\n</parameter>\n", Role::member});
    }
    line("</function>");
    markup({"</tool_call>"});
  }

  void value(const Arguments& given) {
    if (given.is_string()) return string(given.get<std::string>());
    if (!given.is_structured()) return text(given.dump());
    markup({given.is_array() ? "[" : "{"});
    for (auto item = given.begin(); item != given.end(); ++item) {
      if (item != given.begin()) {
        markup({","});
        text(" ");
      }
      if (given.is_object()) {
        format_ == &kGemmaFormat ? text(item.key()) : string(item.key());
        markup({":"});
      }
      value(*item);
      if (given.is_object()) pieces_.push_back({fmt::format(R"(, "{}": 0)", item.key()), Role::member});
    }
    markup({given.is_array() ? "]" : "}"});
  }

  void string(const std::string& given) {
    const bool is_raw = format_ == &kGemmaFormat;
    markup({is_raw ? format_->inner_markers : "\""});
    for (const char byte : given) {
      if (byte == '"' && !is_raw) pieces_.push_back({"\\", Role::escape});
      text(byte == '\n' && !is_raw ? "\\n" : std::string(1, byte));
    }
    markup({is_raw ? format_->inner_markers : "\""});
  }

  const ToolFormat* format_;
  std::vector<WrittenPiece> pieces_;
};

Arguments random_arguments(test::Random& random) {
  const auto any_text = [&] { return kAwkwardTexts[random.below(std::size(kAwkwardTexts))]; };
  std::vector<std::pair<std::string, Arguments>> members = {{"path", "a.py"}, {"text", any_text()}};
  if (random.one_in(2)) members.emplace_back("lines", Arguments::array({12, "a", Arguments::array({true})}));
  if (random.one_in(2)) members.emplace_back("options", Arguments{{"mode", {{"octal", 644}}}, {"name", "erase"}});
  if (random.one_in(2)) members.emplace_back("count", 10);
  Arguments arguments;
  while (!members.empty()) {
    const auto next = members.begin() + random.between(0, static_cast<int>(members.size()) - 1);
    arguments[next->first] = next->second;
    members.erase(next);
  }
  return arguments;
}

enum class Damage { none, loss, doubling, typo, unescaped_quote, unescaped_quotes, repeated_key, cut, kinds };

std::string damaged(const std::vector<WrittenPiece>& pieces, Damage damage, test::Random& random) {
  using Role = WrittenPiece::Role;
  const Role role = damage == Damage::unescaped_quote ? Role::escape
                    : damage == Damage::repeated_key  ? Role::member
                                                      : Role::markup;
  std::vector<const WrittenPiece*> targets;
  for (const WrittenPiece& piece : pieces) {
    if (piece.role == role) targets.push_back(&piece);
  }
  const WrittenPiece* target = targets.empty() ? nullptr : targets[random.below(targets.size())];
  std::string reply;
  for (const WrittenPiece& piece : pieces) {
    std::string text = piece.text;
    const bool is_hit = &piece == target;
    if (piece.role == Role::member && !is_hit) continue;
    if (piece.role == Role::escape && (is_hit || damage == Damage::unescaped_quotes)) continue;
    if (is_hit && damage == Damage::loss) continue;
    if (is_hit && damage == Damage::doubling) text += piece.text;
    if (is_hit && damage == Damage::typo) {
      // Not in a tag's name, which would give a call of something else.
      const size_t at = random.below(std::min(text.size(), text.find('=') + (text.find('=') != text.npos) * 2));
      text.erase(text.find('=') != text.npos && at > text.find('=') ? text.size() - 1 : at, 1);
    }
    reply += text;
  }
  return utf8::repair(damage == Damage::cut ? reply.substr(0, random.below(reply.size())) : reply);
}

ReplyPlan plan_of_writing(const ToolFormat& format) {
  const Parameters parameters = {{"path", Parameter::kString, true, true},
                                 {"text", Parameter::kString, true, true},
                                 {"lines", Parameter::kArray},
                                 {"options", Parameter::kObject},
                                 {"count", Parameter::kNumber}};
  return {.format = &format, .tools = {{.name = "write", .parameters = parameters}, {.name = "erase"}}};
}

TEST(GarbledCalls, ArriveWholeOrDoNotParse) {
  test::Random random(1);
  int faults = 0;
  for (const ToolFormat* format :
       {&kQwenJsonFormat, &kQwenXmlFormat, &kLlamaFormat, &kGemmaFormat, &kHarmonyFormat, &kMistralFormat,
        &kMistralListFormat, &kSmolLm3Format, &kPhiFormat, &kGenericFormat, &kDeepSeekV3Format, &kDeepSeekV31Format,
        &kDeepSeekV4Format, &kKimiFormat, &kGlmFormat, &kNemotronFormat, &kLfm2Format, &kGraniteFormat, &kMuseFormat}) {
    const ReplyPlan plan = plan_of_writing(*format);
    for (int i = 0; i < 480 && faults < 10; ++i) {
      std::vector<Arguments> calls = {random_arguments(random)};
      if (!format->has_one_call_a_turn && random.one_in(3)) calls.push_back(random_arguments(random));
      const auto damage = static_cast<Damage>(i % static_cast<int>(Damage::kinds));
      const std::string reply = damaged(CallWriter(*format).write(calls), damage, random);
      const FinishReason reason = damage == Damage::cut ? FinishReason::length : FinishReason::stop;
      const auto parse = [&](size_t step) {
        return test::parse_reply(*make_reply_parser(plan), reply, step, step, reason);
      };
      const test::ReplySum sum = parse(reply.size());
      ASSERT_EQ(parse(random.between(1, 9)).summary(), sum.summary()) << reply;

      std::vector<Arguments> valid;
      bool is_right = true;
      for (const auto& [name, text] : sum.calls) {
        ASSERT_FALSE(text.empty()) << reply;  // which clients take for {}
        if (!Arguments::accept(text) || !plan.find_tool(name)) continue;
        valid.push_back(Arguments::parse(text));
        is_right &= name == "write" && std::ranges::count(calls, valid.back()) > 0;
      }
      is_right &= damage != Damage::none || (valid == calls && sum.content.empty());
      faults += !is_right;
      EXPECT_TRUE(is_right) << format->name << " wrote\n" << reply << "\nwhich gave\n" << sum.summary();
    }
  }
}

}  // namespace
}  // namespace hunch::text
