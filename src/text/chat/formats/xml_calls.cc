// Qwen's calls with XML parameters, each tag and value on a line of its own:
// <tool_call> <function=tide_times> <parameter=port> Brest </parameter> </function> </tool_call>

#include "base/error.h"
#include "text/chat/call_reader.h"
#include "text/chat/call_rules.h"

namespace hunch::text {
namespace {

using enum Progress;
using enum Parameter::Type;
using grammar::gbnf_literal;

constexpr std::string_view kFunction = "<function=";
constexpr std::string_view kParameterEnd = "</parameter>";
// The last of these ends a value whose own end was forgotten.
constexpr std::string_view kValueEnds[] = {"\n</parameter>", kParameterEnd, "\n</function>\n</tool_call>"};
constexpr std::string_view kNameEnds = "<>\n";
constexpr size_t kNullLength = 4;  // of "null" and "None"

uint8_t type_of_json(std::string_view json) {
  constexpr std::pair<char, uint8_t> kStarts[] = {{'"', kString}, {'t', kBoolean}, {'f', kBoolean},
                                                  {'n', kNull},   {'[', kArray},   {'{', kObject}};
  for (const auto& [start, type] : kStarts) {
    if (json.starts_with(start)) return type;
  }
  return kNumber;
}

// A value has no quotes, so only the schema tells the string "1" from the number.
std::string typed_json(std::string_view text, const Parameter& parameter) {
  const std::optional<std::string> json = mend_json(text);
  const uint8_t types = parameter.is_text() ? parameter.types & kNull : parameter.types;
  if (json && ((type_of_json(*json) & types) != 0 || (parameter.types & kString) == 0)) return *json;
  return '"' + json_escaped(text) + '"';
}

class XmlCallReader : public CallReader {
 public:
  XmlCallReader(ReplyStream& stream, bool is_bare) : CallReader(stream), is_bare_(is_bare) {}

 private:
  enum class Next { function, name, tag, key, line_end, value, ending };

  Progress step() override {
    switch (next_) {
      case Next::function:
        return go_after(progress_of(accept(kFunction)), Next::name);
      case Next::name:
        return read_name();
      case Next::tag:
        return read_tag();
      case Next::key:
        return read_key();
      case Next::line_end:
        return go_after(in_.accept("\n") == Match::maybe ? waiting : done, Next::value);
      case Next::value:
        return read_value();
      case Next::ending:
        break;
    }
    return end_call();
  }

  Progress go_after(Progress progress, Next next) {
    if (progress == done) next_ = next;
    return progress;
  }

  // The rest of a tag, after its "=".
  Progress read_label(std::string& label) {
    const auto word = in_.peek_word(kNameEnds);
    if (!word) return waiting;
    if (word->empty() || in_.rest()[word->size()] != '>') return broken;
    label = *word;
    in_.take(word->size() + 1);
    return done;
  }

  Progress read_name() {
    const Progress progress = read_label(name_);
    return progress == done && !may_call(name_, is_bare_) ? broken : go_after(progress, Next::tag);
  }

  Progress read_tag() {
    const Match parameter = accept("<parameter=");
    if (parameter != Match::no) return go_after(progress_of(parameter), Next::key);
    const Match end = accept("</function>");
    if (end == Match::maybe) return waiting;
    return end == Match::yes || has_call() ? end_arguments() : broken;
  }

  Progress end_arguments() {
    write_arguments(name_, has_call() ? "}" : "{}");
    return go_after(done, Next::ending);
  }

  Progress read_key() {
    std::string key;
    const Progress progress = read_label(key);
    if (progress != done) return progress == broken && has_call() ? end_arguments() : progress;
    write_arguments(name_, fmt::format(R"({}"{}": )", has_call() ? ", " : "{", json_escaped(key)));
    parameter_ = {};
    if (const Tool* tool = plan_.find_tool(name_)) {
      const auto found = std::ranges::find(tool->parameters, key, &Parameter::name);
      if (found != tool->parameters.end()) parameter_ = *found;
    }
    return go_after(done, Next::line_end);
  }

  // Text streams once it cannot be null. Any other value waits for its end, which decides its type.
  Progress read_value() {
    const auto [text, end] = in_.take_until(kValueEnds);
    value_ += text;
    if (!streams_ && parameter_.is_text() && value_.size() > kNullLength) {
      streams_ = true;
      write_arguments(name_, "\"");
    }
    if (streams_) write_arguments(name_, json_escaped(std::exchange(value_, {})));
    if (end.empty()) return waiting;
    write_arguments(name_, std::exchange(streams_, false) ? "\"" : typed_json(std::exchange(value_, {}), parameter_));
    if (end.ends_with(kParameterEnd)) in_.take(end.size());
    return go_after(done, Next::tag);
  }

  bool is_bare_;
  Next next_ = Next::function;
  std::string name_;
  Parameter parameter_;
  std::string value_;
  bool streams_ = false;
};

std::unique_ptr<CallReader> read_xml_call(ReplyStream& stream, bool is_bare) {
  return std::make_unique<XmlCallReader>(stream, is_bare);
}

// From the end of a parameter's opening tag through its closing one.
std::string value_rule(const Tool& tool, const Parameter& parameter, CallRules& rules) {
  if (parameter.is_plain && (parameter.is_text() || parameter.types == kAny))
    return R"("\n" )" + rules.through(kParameterEnd);
  if (!parameter.is_text()) return fmt::format(R"("\n" {} "\n</parameter>")", rules.value(tool, parameter));
  // The line ends around the text serve as its quotes.
  const std::string_view null = (parameter.types & kNull) != 0 ? R"( | "\nnull\n")" : "";
  return fmt::format(R"(({}{}) "</parameter>")", rules.value(tool, parameter, "\n"), null);
}

std::string parameters_rule(const Tool& tool, CallRules& rules) {
  if (!rules.enforces_schemas())
    return fmt::format(R"(("<parameter=" [^<>\n]+ ">\n" {} "\n")*)", rules.through(kParameterEnd));
  if (!tool.other_keyword.empty()) {
    fail(ErrorKind::invalid_argument, "a call of '{}' cannot be forced: XML parameters cannot follow the keyword '{}'",
         tool.name, tool.other_keyword);
  }
  std::string rule;
  for (const Parameter& parameter : tool.parameters) {
    const std::string& key = parameter.name;
    if (key.empty() || key.size() >= Scanner::kMaxWordBytes || key.find_first_of(kNameEnds) != key.npos)
      fail(ErrorKind::invalid_argument, "a call of '{}' cannot be forced: no XML tag can name '{}'", tool.name, key);
    rule += fmt::format(R"( ({} {} "\n"){})", gbnf_literal("<parameter=" + key + ">"),
                        value_rule(tool, parameter, rules), parameter.is_required ? "" : "?");
  }
  return rule;
}

std::string xml_rule(const Tool& tool, CallRules& rules) {
  return fmt::format(R"({} {} "</function>\n</tool_call>")",
                     gbnf_literal("<tool_call>\n<function=" + tool.name + ">\n"), parameters_rule(tool, rules));
}

}  // namespace

const ToolFormat kQwenXmlFormat = {.name = "qwen-xml",
                                   .opener = "<tool_call>",
                                   .closer = "</tool_call>",
                                   .call_start = "<tool_call>\n",
                                   .bare_start = kFunction,  // Qwen3-Coder often leaves out the opener
                                   .read_call = read_xml_call,
                                   .call_rule = xml_rule};

}  // namespace hunch::text
