// LFM2's calls: <|tool_call_start|>[tide_times(port="Brest", days=2)]<|tool_call_end|>

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "text/chat/fields.h"
#include "text/chat/formats/json_calls.h"
#include "text/chat/formats/parameter_rules.h"

namespace hunch::text {
namespace {

using enum Progress;
using grammar::gbnf_literal;

constexpr std::string_view kPythonNameEnds = "(=<{\" \r\n";
constexpr std::string_view kKeywordEnds = "=()[]{},\"'< \t\r\n";
constexpr std::string_view kPythonCallStarts[] = {"[", "{", kCodeFence};

bool is_word_byte(char byte) {
  const int letter = byte | ('a' - 'A');
  return (letter >= 'a' && letter <= 'z') || (byte >= '0' && byte <= '9') || static_cast<unsigned char>(byte) > 0x7f;
}

// Whether the call goes on properly in `text`, which follows a value.
Match goes_on_properly(std::string_view text) {
  const Match at_end = text.size() < Scanner::kMaxWordBytes ? Match::maybe : Match::no;
  text = text.substr(0, Scanner::kMaxWordBytes);
  const auto take = [&](char sign) {
    text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
    const bool is_next = text.starts_with(sign);
    if (is_next) text.remove_prefix(1);
    return is_next;
  };
  const bool has_comma = take(',');
  if (take(')')) return take(']') || take(',') || take('<') ? Match::yes : text.empty() ? at_end : Match::no;
  const size_t keyword = has_comma ? std::min(text.find_first_of(kKeywordEnds), text.size()) : 0;
  text.remove_prefix(keyword);
  return keyword > 0 && take('=') ? Match::yes : text.empty() ? at_end : Match::no;
}

// Also reads calls in JSON, which the model writes if its system message asks for them.
class PythonCallReader : public JsonCallReader {
 public:
  PythonCallReader(ReplyStream& stream, const CallStart& start)
      : JsonCallReader(stream, start), text_start_(in_.position()) {}

 private:
  enum class Part {
    bracket,
    start,
    json,
    name,
    keyword,
    equals,
    value,
    quote,
    comma,
    call_comma,
    next_call,
    list_end,
    closer,
    echo
  };

  Progress step() override {
    switch (part_) {
      case Part::bracket:
        return advance(skip("["), part_, Part::start);
      case Part::start:
        return read_start();
      case Part::json:
        return JsonCallReader::step();
      case Part::name:
        return advance(read_name(), part_, Part::keyword);
      case Part::keyword:
        return read_keyword();
      case Part::equals:
        return advance(progress_of(accept("=")), part_, Part::value);
      case Part::value:
        return read_argument();
      case Part::quote:
        return read_quote();
      case Part::comma:
        return read_separator();
      case Part::call_comma:
        return read_call_comma();
      case Part::next_call:
        return read_next_call();
      case Part::list_end:
        return advance(skip("]"), part_, Part::closer);
      case Part::closer:
        return read_closer();
      case Part::echo:
        break;
    }
    return read_echo();
  }

  Progress read_start() {
    if (!in_.skip_space()) return waiting;
    if (std::string_view("{[`").find(in_.rest()[0]) == std::string_view::npos) {
      is_held_ |= start_.is_bare;  // it may well turn out to be prose
      return advance(done, part_, Part::name);
    }
    in_.rewind(text_start_);
    return advance(done, part_, Part::json);
  }

  // Gives the name if a parenthesis follows it, and otherwise an empty one.
  std::optional<std::string_view> peek_name() {
    const auto word = in_.skip_space() ? in_.peek_word(kPythonNameEnds) : std::nullopt;
    return word && in_.rest()[word->size()] != '(' ? std::string_view() : word;
  }

  Progress read_name() {
    const auto name = peek_name();
    if (!name) return waiting;
    if (!set_name(*name)) return broken;
    in_.take(name->size() + 1);
    keywords_.clear();
    return done;
  }

  Progress read_keyword() {
    const auto word = in_.skip_space() ? in_.peek_word(kKeywordEnds) : std::nullopt;
    if (!word) return waiting;
    if (word->empty()) return end_arguments();
    keyword_ = in_.take(word->size());
    lead_ = fmt::format(R"({}"{}": )", keywords_.empty() ? "{" : ", ", json_escaped(keyword_));
    value_copier_ = JsonCopier::for_python();
    value_start_ = in_.position();
    is_string_ = false;
    inner_quotes_ = 0;
    return advance(keywords_.insert(keyword_).second ? done : broken, part_, Part::equals);
  }

  Progress read_argument() {
    std::string json;
    const Progress progress = value_copier_.copy(in_, json);
    is_string_ |= !lead_.empty() && json.starts_with('"');
    if (!json.empty()) write_arguments(std::exchange(lead_, {}));
    if (progress == done && is_string_) json.pop_back();
    write_arguments(json);
    return advance(progress, part_, is_string_ ? Part::quote : Part::comma);
  }

  // The templates do not escape quotes, so the model may not either. A quote is a part of the text if it stands inside
  // a word, pairs with an earlier one, or is not where the call goes on.
  Progress read_quote() {
    const std::string_view quote = value_copier_.last_quote();
    const Parameter* declared = tool() ? tool()->find_parameter(keyword_) : nullptr;
    if (quote.size() == 1 && declared && (declared->types & Parameter::kString) != 0) {
      const Match proper = goes_on_properly(in_.rest());
      if (proper == Match::maybe && (!in_.has_ended() || in_.rest().empty())) return waiting;
      const std::string_view so_far = in_.since(value_start_);
      const bool is_apostrophe = quote == "'" && is_word_byte(so_far[so_far.size() - 2]) && is_word_byte(in_.rest()[0]);
      if (proper == Match::no || inner_quotes_ % 2 == 1) {
        inner_quotes_ += !is_apostrophe;
        write_arguments(json_escaped(quote));
        value_copier_.reopen_string();
        return advance(done, part_, Part::value);
      }
      if (inner_quotes_ > 0 && may_hold_more_of_the_call(so_far)) return broken;
    }
    write_arguments("\"");
    return advance(done, part_, Part::comma);
  }

  bool may_hold_more_of_the_call(std::string_view text) const {
    const auto has = [&](std::string_view part) { return text.find(part) != text.npos; };
    const auto is_swallowed = [&](const Parameter& each) { return !keywords_.contains(each.name) && has(each.name); };
    return has(plan_.format->closer) || std::ranges::any_of(tool()->parameters, is_swallowed) ||
           std::ranges::any_of(plan_.tools, [&](const Tool& each) { return has(each.name); });
  }

  Progress read_separator() {
    const Match comma = accept(",");
    return comma == Match::no ? end_arguments() : advance(progress_of(comma), part_, Part::keyword);
  }

  Progress end_arguments() {
    if (in_.accept(")") != Match::yes) return broken;
    if (keywords_.empty()) write_arguments("{");
    call_end_ = in_.position();
    return advance(done, part_, Part::call_comma);
  }

  Progress read_call_comma() {
    const Match comma = accept(",");
    if (comma == Match::maybe && !in_.has_ended()) return waiting;
    return advance(done, part_, comma == Match::yes ? Part::next_call : Part::list_end);
  }

  Progress read_next_call() {
    if (in_.skip_space() && in_.rest().starts_with(']')) {
      call_end_ = in_.position();
      return advance(done, part_, Part::list_end);
    }
    const auto name = peek_name();
    if (!name && !in_.has_ended()) return waiting;
    return name && !name->empty() ? advance(end_call(), part_, Part::name) : end_list();
  }

  Progress read_closer() {
    const Match closer = accept(plan_.format->closer);
    if (closer == Match::maybe && !in_.has_ended()) return waiting;
    if (closer != Match::yes) return end_list();
    echo_ = in_.since(text_start_);
    return advance(done, part_, Part::echo);
  }

  // The model may write its calls once more, up to a second closer.
  Progress read_echo() {
    if (echoed_ == 0 && echo_.starts_with('[')) in_.skip_space();
    const size_t length = std::min(in_.rest().size(), echo_.size() - echoed_);
    if (in_.take(length) != std::string_view(echo_).substr(echoed_, length)) return end_list();
    echoed_ += length;
    if (echoed_ < echo_.size()) return in_.has_ended() ? end_list() : waiting;
    in_.rewind(in_.position() - plan_.format->closer.size());
    return end_body();
  }

  Progress end_list() {
    in_.rewind(call_end_);
    return end_body({"]"});
  }

  const size_t text_start_;
  Part part_ = Part::bracket;
  std::set<std::string> keywords_;
  std::string keyword_;
  std::string lead_;  // the JSON before the value, until that begins
  JsonCopier value_copier_;
  size_t value_start_ = 0;
  bool is_string_ = false;
  int inner_quotes_ = 0;
  size_t call_end_ = 0;
  std::string echo_;
  size_t echoed_ = 0;
};

std::unique_ptr<CallReader> read_python_call(ReplyStream& stream, const CallStart& start) {
  return std::make_unique<PythonCallReader>(stream, start);
}

std::string python_rule(const Tool& tool, CallRules& rules) {
  if (tool.name.find_first_of(kPythonNameEnds) != std::string::npos || tool.name.find_first_of("[]`") == 0)
    rules.refuse(tool, ErrorKind::invalid_argument, "this model's calls cannot have that name");
  const grammar::JsonStyle style = {.allows_python = true};
  const auto declared = [&](const Parameter& parameter) {
    const bool is_free = parameter.is_plain && parameter.types == Parameter::kAny;
    return fmt::format("{} {}", gbnf_literal(parameter.name + '='),
                       is_free ? rules.any_value(style) : rules.value(tool, parameter, style));
  };
  const auto any = [&] { return fmt::format(R"([^=()\[\]{{}},"'< \t\r\n]+ "=" {})", rules.any_value(style)); };
  return fmt::format(R"x({} {} ")")x", gbnf_literal(tool.name + '('),
                     parameters_rule(tool, {kKeywordEnds, R"("," " "?)", declared, any}, rules));
}

void write_python_value(const jinja::Value& value, jinja::Text& text) {
  if (value.is_none()) return text.append("None");
  if (value.is(jinja::Value::Kind::boolean)) return text.append(value.is_true() ? "True" : "False");
  text.append(to_json(value));
}

void write_python_call(const jinja::Value& name, const jinja::Value& arguments, jinja::Text& text) {
  text.append(name.as_text());
  text.append("(");
  std::string_view separator;
  for (const auto& [key, value] : arguments.as_dict()) {
    text.append(std::exchange(separator, ", "));
    text.append(key.as_text());
    text.append("=");
    write_python_value(value, text);
  }
  text.append(")");
}

}  // namespace

const ToolFormat kLfm2Format = {.name = "lfm2",
                                .opener = "<|tool_call_start|>",
                                .closer = "<|tool_call_end|>",
                                .call_start = "<|tool_call_start|>",
                                .bare_starts = kPythonCallStarts,
                                .result_opener = "<|tool_response_start|>",
                                .arguments_key = "arguments",
                                .names_parameters = true,
                                .past_calls = {{"<|tool_call_start|>[", ", ", "]<|tool_call_end|>"}, write_python_call},
                                .read_call = read_python_call,
                                .call_rule = python_rule,
                                .list_rule = {R"("<|tool_call_start|>[")", R"("," " "?)", R"("]<|tool_call_end|>")"}};

}  // namespace hunch::text
