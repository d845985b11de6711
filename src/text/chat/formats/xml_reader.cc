// Values are not escaped, so one may hold any of the format's own tags. A closing tag therefore ends its value only if
// the call goes on properly behind it, and a call that can be read in two ways is garbled.

#include "text/chat/formats/xml_reader.h"

#include <algorithm>
#include <set>
#include <utility>

#include "text/chat/formats/xml_arguments.h"

namespace hunch::text {
namespace {

using enum Progress;

constexpr std::string_view kFunctionEnd = "</function>";
constexpr std::string_view kAnyParameterTag = "<parameter";  // also that of another XML format
constexpr std::string_view kTagsInValues[] = {kParameterEnd, kAnyParameterTag, kFunctionTag, kFunctionEnd};
constexpr std::string_view kInnerTags[] = {kParameterEnd, kFunctionEnd};
constexpr size_t kMaxGapBytes = 256;  // between two tags

class XmlCallReader : public CallReader {
 public:
  using CallReader::CallReader;

 private:
  enum class Next { function, name, tag, key, line_end, value };

  struct Value {
    std::string text;
    bool has_own_lines = false;  // as the template writes it
    bool quotes_call = false;    // one of its lines opens a function
    bool has_tags = false;
    int open_parameters = 0;  // opened within it, and sure to be closed within it
    int open_mentions = 0;    // opened within it, perhaps without a closing tag
    size_t passed_end = 0;    // where text goes on behind a closing tag that could have ended it
  };

  // The tag that comes next, and the whitespace before it.
  struct Sequel {
    enum class Kind { text, parameter, parameter_end, call_end } kind = Kind::text;
    bool starts_line = false;
    bool ends_line = false;
    std::string key;
  };

  Progress step() override {
    switch (next_) {
      case Next::function:
        return go_after(progress_of(accept(kFunctionTag)), Next::name);
      case Next::name:
        return go_after(read_name(), Next::tag);
      case Next::tag:
        return read_first_tag();
      case Next::key:
        return go_after(read_key(), Next::line_end);
      case Next::line_end: {
        const Match line_end = in_.accept("\n");
        value_.has_own_lines = line_end == Match::yes;
        return go_after(line_end == Match::maybe ? waiting : done, Next::value);
      }
      case Next::value:
        break;
    }
    return read_value();
  }

  Progress go_after(Progress progress, Next next) { return advance(progress, next_, next); }

  // The rest of a tag, after its "=".
  Progress read_label(std::string& label) {
    const auto word = in_.peek_word(kLabelEnds);
    if (!word) return waiting;
    if (word->empty() || in_.rest()[word->size()] != '>') return broken;
    label = *word;
    in_.take(word->size() + 1);
    return done;
  }

  Progress read_name() {
    std::string name;
    const Progress progress = read_label(name);
    if (progress != done) return progress;
    if (!set_name(name)) return broken;
    arguments_ = XmlArguments(tool());
    return done;
  }

  Progress read_first_tag() {
    const Match parameter = accept(kParameterTag);
    if (parameter != Match::no) return go_after(progress_of(parameter), Next::key);
    const Match end = in_.accept(kFunctionEnd);
    return end == Match::yes ? end_body() : progress_of(end);
  }

  Progress read_key() {
    std::string key;
    if (const Progress progress = read_label(key); progress != done) return progress;
    if (!keys_.insert(key).second) return broken;
    write_arguments(arguments_.begin_value(key));
    value_ = {};
    return done;
  }

  bool is_declared(const std::string& key) const {
    return !tool() || tool()->parameters.empty() || tool()->find_parameter(key) != nullptr;
  }
  bool is_awaited(const std::string& key) const { return is_declared(key) && !keys_.contains(key); }
  bool is_at_line_start() const { return value_.has_own_lines && (value_.text.empty() || value_.text.ends_with('\n')); }

  // Without the line end that may belong to the closing tag.
  std::string_view value_text() const {
    return std::string_view(value_.text).substr(0, value_.text.size() - value_.text.ends_with('\n'));
  }

  Progress read_value() {
    const auto [text, tag] = in_.take_until(kTagsInValues);
    value_.text += text;
    write_arguments(arguments_.grow_value(value_text()));
    if (tag.empty()) return waiting;
    tag_start_ = in_.position();
    const Progress progress = tag == kParameterEnd      ? read_closing_tag()
                              : tag == kAnyParameterTag ? read_opening_tag()
                              : tag == kFunctionEnd     ? read_function_end()
                                                        : read_function_tag();
    if (progress == waiting) in_.rewind(tag_start_);
    return progress;
  }

  Progress keep_as_text(std::string_view tag) {
    in_.rewind(tag_start_);
    value_.text += in_.take(tag.size());
    value_.has_tags = true;
    return done;
  }

  Progress read_function_tag() {
    value_.quotes_call |= is_at_line_start();
    return keep_as_text(kFunctionTag);
  }

  // A tag that could start the next parameter means that the value quotes a whole one, or else has lost its own end.
  Progress read_opening_tag() {
    const std::optional<Sequel> tag = read_sequel_tag();
    if (!tag) return waiting;
    if (!value_.has_own_lines && value_.text.empty() && tag->kind == Sequel::Kind::parameter) return broken;
    const bool is_laid_out =
        !value_.has_own_lines || is_at_line_start() || tag->ends_line || value_.text.ends_with(kParameterEnd);
    const bool is_parameter = tag->kind == Sequel::Kind::parameter;
    const bool is_quoted = is_parameter && value_.quotes_call && is_at_line_start();
    const bool may_be_next = is_parameter && !is_quoted && is_awaited(tag->key) && is_laid_out;
    if (may_be_next) owed_keys_.insert(tag->key);
    ++(is_quoted || may_be_next ? value_.open_parameters : value_.open_mentions);
    return keep_as_text(kAnyParameterTag);
  }

  // Ends a value whose closing tag was forgotten, unless its last line looks like the remains of one.
  Progress read_function_end() {
    if (!is_at_line_start() || value_.has_tags) return keep_as_text(kFunctionEnd);
    const std::string_view last_line = value_text().substr(value_text().rfind('\n') + 1);
    const bool has_remains =
        last_line.empty() || last_line.find("param") != last_line.npos || last_line.find("eter>") != last_line.npos;
    const Match end = has_remains ? Match::no : in_.accept("</function>\n</tool_call>");
    if (end == Match::no) return keep_as_text(kFunctionEnd);
    if (end == Match::maybe) return waiting;
    in_.rewind(tag_start_);
    return end_last_value(kFunctionEnd);
  }

  Progress read_closing_tag() {
    if (value_.open_parameters > 0) {
      --value_.open_parameters;
      return keep_as_text(kParameterEnd);
    }
    in_.take(kParameterEnd.size());
    const std::optional<Sequel> next = read_sequel_tag();
    if (!next) return waiting;
    const bool is_inline = value_.has_own_lines && !is_at_line_start();
    const bool may_end = !is_inline || (next->starts_line && value_.open_mentions == 0);
    if (may_end && next->kind == Sequel::Kind::call_end) {
      in_.rewind(tag_start_ + kParameterEnd.size());
      return end_last_value(kParameterEnd);
    }
    if (may_end && next->kind == Sequel::Kind::parameter && is_sibling(*next)) return end_value();
    // A line that is only this tag may be the value's real end, with damage behind it.
    if (!is_inline && value_.open_mentions == 0) {
      const bool is_doubled = next->kind == Sequel::Kind::parameter_end && !value_.text.empty();
      const std::optional<bool> is_garbled = next->kind == Sequel::Kind::text ? is_at_garbled_tag() : false;
      if (!is_garbled) return waiting;
      if (is_doubled || *is_garbled) {
        in_.rewind(tag_start_);
        return broken;
      }
      if (next->kind == Sequel::Kind::text) value_.passed_end = value_.text.size() + kParameterEnd.size();
    }
    return keep_closing_tag();
  }

  Progress keep_closing_tag() {
    if (has_unsure_end_) return broken;
    value_.open_mentions -= value_.open_mentions > 0;
    return keep_as_text(kParameterEnd);
  }

  bool is_sibling(const Sequel& tag) const {
    if (!value_.has_own_lines) return true;
    const int line_ends = is_at_line_start() + tag.starts_line + tag.ends_line;
    return is_awaited(tag.key) ? line_ends >= 2 : line_ends == 3 && value_.open_mentions == 0;
  }

  // Nothing if that cannot be told yet.
  std::optional<bool> is_at_garbled_tag() const {
    const auto line = in_.peek_word("\n");
    if (!line) return std::nullopt;
    const auto has = [&](std::string_view part) { return line->find(part) != line->npos; };
    return (line->starts_with('<') || line->ends_with('>')) && (has("param") || has("eter=") || has("unction"));
  }

  // Nothing if more text is needed. It stops behind the whitespace.
  std::optional<Sequel> read_sequel_tag() {
    const std::string_view window = in_.rest().substr(0, kMaxGapBytes);
    const std::string_view gap = in_.take(std::min(window.find_first_not_of(kSpace), window.size()));
    Sequel next{.starts_line = gap.find('\n') != gap.npos};
    const Match parameter = in_.peek(kParameterTag), parameter_end = in_.peek(kParameterEnd);
    const Match call_end = std::max(in_.peek(kFunctionEnd), in_.peek(plan_.format->closer));
    if (std::max({parameter, parameter_end, call_end}) == Match::maybe) return std::nullopt;
    if (parameter_end == Match::yes) next.kind = Sequel::Kind::parameter_end;
    if (call_end == Match::yes) next.kind = Sequel::Kind::call_end;
    if (parameter != Match::yes) return next;

    const size_t start = in_.position();
    in_.take(kParameterTag.size());
    const Progress label = read_label(next.key);
    if (label == waiting || in_.rest().empty()) return std::nullopt;
    if (label == done) next.kind = Sequel::Kind::parameter;
    next.ends_line = in_.rest().starts_with('\n');
    in_.rewind(start);
    return next;
  }

  std::optional<std::string> value_json() {
    if (value_.passed_end > 0) {
      has_passed_end_ = true;
      has_json_past_end_ |= mend_json(std::string_view(value_.text).substr(value_.passed_end)).has_value();
    }
    return arguments_.end_value(value_text());
  }

  // The scanner is at the next parameter's tag.
  Progress end_value() {
    has_unsure_end_ |= value_.open_mentions > 0 && value_.text.find(kParameterTag) != value_.text.npos;
    const std::optional<std::string> json = value_json();
    if (!json) return broken;
    write_arguments(*json);
    in_.take(kParameterTag.size());
    return go_after(done, Next::key);
  }

  Progress end_last_value(std::string_view tag) {
    last_tag_ = tag;
    return end_body({kFunctionEnd, kFunctionEnd});
  }

  std::span<const std::string_view> inner_markup() const override { return kInnerTags; }

  Progress resume_body() override {
    if (last_tag_.empty()) return broken;
    return last_tag_ == kParameterEnd ? keep_closing_tag() : keep_as_text(last_tag_);
  }

  std::optional<std::string> rest_of_arguments() override {
    if (last_tag_.empty()) return "{}";
    if ((last_tag_ == kFunctionEnd && is_cut()) || !std::ranges::includes(keys_, owed_keys_)) return std::nullopt;
    const std::optional<std::string> json = value_json();
    // The text behind a closing tag may have been the value of a parameter that lost its opening tag.
    const auto may_be_lost = [&](const Parameter& each) {
      return !keys_.contains(each.name) && (has_json_past_end_ || (each.types & Parameter::kString) != 0);
    };
    if (!json || (has_passed_end_ && (!tool() || std::ranges::any_of(tool()->parameters, may_be_lost))))
      return std::nullopt;
    return *json + arguments_.end(arguments() + *json);
  }

  Next next_ = Next::function;
  XmlArguments arguments_{nullptr};
  std::set<std::string> keys_;
  std::set<std::string> owed_keys_;  // whose tags were taken for text, which is right only if they come again
  Value value_;
  size_t tag_start_ = 0;         // of the latest tag in the value
  std::string_view last_tag_;    // that seems to end the last value
  bool has_passed_end_ = false;  // in any value
  bool has_json_past_end_ = false;
  bool has_unsure_end_ = false;  // a value ended at a tag that may have closed one of its own
};

}  // namespace

std::unique_ptr<CallReader> read_xml_call(ReplyStream& stream, const CallStart& start) {
  return std::make_unique<XmlCallReader>(stream, start);
}

}  // namespace hunch::text
