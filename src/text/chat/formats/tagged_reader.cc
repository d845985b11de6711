// Values are not escaped, so one may hold any of the format's own tags. A closing tag therefore ends its value only if
// the call goes on properly behind it, and a call that may have lost a parameter inside a value is garbled.

#include "text/chat/formats/tagged_reader.h"

#include <algorithm>
#include <array>
#include <set>

#include "text/chat/formats/xml_arguments.h"

namespace hunch::text {
namespace {

using enum Progress;

constexpr size_t kMaxTagGap = 256;  // bytes of whitespace between two tags

class TaggedCallReader : public CallReader {
 public:
  TaggedCallReader(ReplyStream& stream, const CallStart& start, const TagSyntax& syntax)
      : CallReader(stream, start), syntax_(syntax), markup_{syntax.value_close, syntax.key_open, syntax.call_close} {}

 private:
  enum class Next { call, name, name_end, first_tag, json, json_end, value_start, value, call_end, next_call };

  struct Key {
    std::string name;
    uint8_t types = Parameter::kAny;
  };

  struct Value {
    std::string text;
    int open_values = 0;                   // that it quotes
    size_t first_tag = std::string::npos;  // from here on, it may be the remains of other parameters
  };

  struct Body {
    XmlArguments arguments{nullptr};
    std::set<std::string> keys;
    Value value;  // the latest
    bool is_json = false;
    std::string remains;           // of all values
    bool has_passed_line = false;  // that ends with a closing tag, as a parameter's does
  };

  Progress step() override {
    switch (next_) {
      case Next::call:
        return advance(progress_of(accept(syntax_.call_open)), next_, Next::name);
      case Next::name:
        return advance(read_name(), next_, Next::name_end);
      case Next::name_end:
        return advance(progress_of(in_.accept(syntax_.name_close)), next_, Next::first_tag);
      case Next::first_tag:
        return read_first_tag();
      case Next::json:
        return advance(copy_arguments(copier_), next_, Next::json_end);
      case Next::json_end:
        return in_.skip_space() || in_.has_ended() ? end_parameters(progress_of(peek_call_end())) : waiting;
      case Next::value_start:
        return advance(read_value_start(), next_, Next::value);
      case Next::value:
        return read_value();
      case Next::call_end:
        return advance(skip(syntax_.call_close), next_, Next::next_call);
      case Next::next_call:
        break;
    }
    return read_next_call();
  }

  Progress read_name() {
    const auto word = in_.peek_word("<>{\" \r\n");
    if (!word) return waiting;
    // Muse's template lists a tool `read` under the recipients "read.*".
    const std::string_view half = word->substr(0, word->size() / 2);
    const bool is_doubled = !plan_.find_tool(*word) && *word == std::string(half).append(".").append(half);
    if (!set_name(is_doubled ? half : *word)) return broken;
    in_.take(word->size());
    body_ = {XmlArguments(tool())};
    return done;
  }

  // The end of a reply that the model chose stands for the tags that it left out.
  Match peek_call_end() const {
    const Match match =
        std::max(syntax_.call_close.empty() ? Match::no : in_.peek(syntax_.call_close), in_.peek(plan_.format->closer));
    return match == Match::maybe && in_.has_ended() && !is_cut() ? Match::yes : match;
  }

  // Takes the tags around a key, if they are next.
  Match accept_key(Key& key) {
    const size_t start = in_.position();
    if (const Match open = in_.accept(syntax_.key_open); open != Match::yes) return open;
    const auto word = in_.peek_word(kKeyEnds);
    Match best = word ? Match::no : Match::maybe;
    if (word && !word->empty()) {
      key.name = in_.take(word->size());
      const std::pair<std::string_view, uint8_t> endings[] = {
          {syntax_.key_close, Parameter::kAny},
          {syntax_.before_text, Parameter::kString},
          {syntax_.before_json, Parameter::kAny & ~Parameter::kString}};
      for (const auto& [ending, types] : endings) {
        if (!ending.empty()) best = std::max(best, in_.accept(ending));
        key.types = types;
        if (best == Match::yes) return best;
      }
    }
    in_.rewind(start);
    return best;
  }

  Progress read_first_tag() {
    if (!in_.skip_space()) return waiting;
    Key key;
    if (const Match match = accept_key(key); match != Match::no)
      return match == Match::yes ? begin_value(key) : waiting;
    // Models also write all the arguments as one object.
    body_.is_json = in_.rest().starts_with('{');
    copier_ = JsonCopier();
    if (body_.is_json) return advance(done, next_, Next::json);
    return end_parameters(progress_of(peek_call_end()));
  }

  Progress begin_value(const Key& key) {
    if (!body_.keys.insert(key.name).second) return broken;
    write_arguments(body_.arguments.begin_value(key.name, key.types));
    body_.value = {};
    return advance(done, next_, syntax_.value_open.empty() ? Next::value : Next::value_start);
  }

  std::string_view take_gap() {
    return in_.take(std::min(in_.rest().substr(0, kMaxTagGap).find_first_not_of(kSpace), kMaxTagGap));
  }

  // GLM now and then leaves out this tag, which is harmless unless a part of it remains.
  Progress read_value_start() {
    const size_t start = in_.position();
    take_gap();
    Match match = in_.accept(syntax_.value_open);
    if (match == Match::yes) {
      match = in_.peek(syntax_.value_open);
      if (match != Match::maybe) return match == Match::no ? done : broken;
    }
    const auto word = in_.peek_word("<>\n");
    const bool is_unsure = word && (word->empty() || in_.rest()[word->size()] == '>');
    in_.rewind(start);
    if (match == Match::maybe || !word) return waiting;
    in_.accept("\n");
    return is_unsure ? broken : done;
  }

  Progress read_value() {
    const auto [text, tag] = in_.take_until(std::span(markup_).first(2));
    Value& value = body_.value;
    value.text += text;
    write_arguments(body_.arguments.grow_value(value.text));
    if (tag.empty()) return waiting;
    tag_start_ = in_.position();
    const Progress progress = tag == syntax_.value_close ? read_closing_tag() : read_quoted_key();
    if (progress == waiting) in_.rewind(tag_start_);
    return progress;
  }

  Progress read_quoted_key() {
    Key key;
    const Match match = accept_key(key);
    if (match == Match::maybe) return waiting;
    body_.value.open_values += match == Match::yes;
    return keep_as_text(syntax_.key_open);
  }

  Progress read_closing_tag() {
    in_.take(syntax_.value_close.size());
    const bool ends_line = take_gap().find('\n') != std::string_view::npos;
    const Match call_end = peek_call_end(), again = in_.peek(syntax_.value_close);
    Key key;
    const Match next = call_end == Match::yes ? call_end : std::max(accept_key(key), call_end);
    if (next == Match::maybe || (next == Match::no && again == Match::maybe)) return waiting;
    Value& value = body_.value;
    if (next == Match::yes && value.open_values == 0) {
      if (call_end == Match::yes) return end_parameters(done);
      const std::optional<std::string> json = end_value();
      if (json) write_arguments(*json);
      return json ? begin_value(key) : broken;
    }
    if (again == Match::yes && value.open_values == 0) {
      in_.rewind(tag_start_);
      return broken;
    }
    body_.has_passed_line |= ends_line && value.open_values == 0;
    value.open_values -= value.open_values > 0 && (next == Match::yes || again == Match::yes);
    return keep_as_text(syntax_.value_close);
  }

  Progress keep_as_text(std::string_view tag) {
    in_.rewind(tag_start_);
    Value& value = body_.value;
    value.first_tag = std::min(value.first_tag, value.text.size());
    value.text += in_.take(tag.size());
    return advance(done, next_, Next::value);
  }

  std::optional<std::string> end_value() {
    const Value& value = body_.value;
    if (value.first_tag != std::string::npos) body_.remains += value.text.substr(value.first_tag);
    return body_.arguments.end_value(value.text);
  }

  Progress end_parameters(Progress progress) {
    if (progress != done) return progress;
    body_end_ = in_.position();
    return syntax_.call_close.empty() ? end_body() : advance(done, next_, Next::call_end);
  }

  Progress read_next_call() {
    const Match next = in_.skip_space() ? in_.peek(syntax_.call_open) : Match::maybe;
    if (next == Match::maybe && !in_.has_ended()) return waiting;
    if (next == Match::yes) return advance(end_call(), next_, Next::call);
    in_.rewind(body_end_);
    return end_body({syntax_.call_close});
  }

  std::span<const std::string_view> inner_markup() const override { return markup_; }

  Progress resume_body() override { return body_.keys.empty() ? broken : keep_as_text(syntax_.value_close); }

  bool may_have_lost_a_parameter() const {
    if (body_.remains.empty()) return false;
    const auto may_be_lost = [&](const Parameter& each) {
      return !body_.keys.contains(each.name) &&
             (body_.has_passed_line || body_.remains.find(each.name) != std::string::npos);
    };
    return !tool() || tool()->parameters.empty() || std::ranges::any_of(tool()->parameters, may_be_lost);
  }

  std::optional<std::string> rest_of_arguments() override {
    if (body_.keys.empty()) return body_.is_json ? "}" : "{}";
    const std::optional<std::string> json = end_value();
    if (!json || may_have_lost_a_parameter()) return std::nullopt;
    return *json + body_.arguments.end(arguments() + *json);
  }

  const TagSyntax& syntax_;
  std::array<std::string_view, 3> markup_;  // the first two may come inside a value
  Next next_ = Next::call;
  Body body_;
  JsonCopier copier_;
  size_t tag_start_ = 0;  // of the latest tag in the value
  size_t body_end_ = 0;
};

}  // namespace

std::unique_ptr<CallReader> read_tagged_call(ReplyStream& stream, const CallStart& start, const TagSyntax& syntax) {
  return std::make_unique<TaggedCallReader>(stream, start, syntax);
}

}  // namespace hunch::text
