#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/chat/call_reader.h"

// Calls that are one JSON object: {"name": "tide_times", "arguments": {"port": "Brest"}}
namespace hunch::text {

inline constexpr std::string_view kCodeFence = "```";
// What models put before a call in place of the opener. Qwen2.5-Coder, which was not trained on its template's tags,
// writes most of these.
inline constexpr std::string_view kJsonCallStarts[] = {
    "{", "[", kCodeFence, "<tools>", "<tool>", "<function>", "<function_call>", "<function-call>", "<json>", "<xml>"};

// Also reads several calls in a row, or in a list.
class JsonCallReader : public CallReader {
 public:
  JsonCallReader(ReplyStream& stream, const CallStart& start);

 protected:
  Progress step() override;

 private:
  enum class Next {
    fence,
    language,
    wrapper,
    object,
    first_key,
    key,
    key_text,
    colon,
    value,
    value_text,
    arguments,
    comma,
    ending,
    next_key
  };

  Progress go(Next next);
  Progress go_after(Progress progress, Next next) { return progress == Progress::done ? go(next) : progress; }
  Progress go_after(std::string_view literal, Next next) { return go_after(progress_of(accept(literal)), next); }

  Progress read_fence();
  Progress read_language();
  Progress read_wrapper();
  Match peek_first_key();
  Progress begin_key();
  bool is_at_arguments() const;
  bool is_metadata() const;
  Progress begin_value();
  Progress read_value();
  Progress read_comma();
  Progress end_object();
  Progress read_ending();
  Progress read_next_key();

  struct Object {
    bool has_name = false;
    bool has_arguments = false;
    std::string early_arguments;          // that came before the name
    std::vector<std::string> other_keys;  // that came before the arguments
    bool has_late_key = false;            // after the arguments
  };

  Next next_;
  JsonCopier copier_;
  std::string key_;  // in JSON, as is the value
  std::string value_;
  Object object_;
  std::vector<std::string_view> closers_;  // of what surrounds the calls
  size_t body_end_ = 0;
};

// In GBNF, up to the brace that closes the object.
std::string open_object_rule(const Tool& tool, std::string_view arguments_key, CallRules& rules);

}  // namespace hunch::text
