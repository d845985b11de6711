#pragma once

#include <ctime>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hunch/constraint.h"
#include "hunch/model.h"
#include "hunch/request.h"

namespace hunch {

// The shape that an answer must have. docs/structured-output.md lists what schemas and grammars may hold.
struct OutputFormat {
  enum class Kind { text, json_object, json_schema, gbnf, regex };
  Kind kind = Kind::text;
  std::string source;  // the schema, the grammar, or the pattern that the whole answer must match
};

// For Request::constraint, after a raw prompt. Null for free text. Throws for a format that cannot be enforced.
std::shared_ptr<const Constraint> constrain(const Model& model, const OutputFormat& format);

struct ToolChoice {
  enum class Kind { automatic, none, required, named };
  Kind kind = Kind::automatic;
  std::string name;  // for `named`
};

// A conversation in OpenAI's shapes. The JSON texts are untrusted, and an empty one is absent. They are text so
// that the public API needs no JSON library, and reading them costs far less than tokenizing.
struct Chat {
  std::string messages_json;  // an image is an `image_url` part with a data URL; docs/images.md has the limits
  std::string tools_json;
  std::string template_kwargs_json;  // more variables for the template, such as enable_thinking
  std::string documents_json;        // for a template that reads `documents`
  std::optional<std::tm> now;        // for a template that writes the date; the local time if empty
  bool add_generation_prompt = true;
  // Whether the reply goes on from the last message, which must be the assistant's. By default it does if that calls
  // no tool, `add_generation_prompt` is on, and there is neither an output format nor a forced call.
  std::optional<bool> continue_final_message;
  ToolChoice tool_choice;
  bool parallel_tool_calls = true;
  OutputFormat output;        // binds the answer, not the reasoning before it
  int reasoning_budget = -1;  // tokens, after which reasoning is closed; -1 for no limit
};

// A part of a reply, as it streams. A call begins with its name, and its arguments follow in pieces.
struct ReplyDelta {
  enum class Kind { content, reasoning, call, arguments };
  Kind kind;
  std::string text;  // not empty; for `call`, the function's name
  int call = 0;      // the index of the call, from 0

  bool operator==(const ReplyDelta&) const = default;
};

// Splits a growing reply into reasoning, content and tool calls. It never throws for what a model wrote: text that does
// not parse is content. A call's arguments add up to a JSON object only if the call is whole: never run one whose
// arguments do not parse. How the text is cut into pieces does not change what the deltas add up to.
class ReplyParser {
 public:
  virtual ~ReplyParser() = default;

  // Takes whole UTF-8 characters.
  virtual std::vector<ReplyDelta> feed(std::string_view text) = 0;
  // Releases what was held back. `reason` tells a reply that the model ended from one that was cut off.
  virtual std::vector<ReplyDelta> finish(FinishReason reason = FinishReason::stop) = 0;
};

struct PreparedChat {
  Request request;  // with the prompt, the constraint and the markers to show
  std::unique_ptr<ReplyParser> parser;
};

// A model's way to write conversations, tool calls and reasoning. Immutable, thread-safe and cheap to copy.
class ChatFormat {
 public:
  // `source`, if given, replaces the model's Jinja template, and must parse. If the model's own is missing or broken,
  // `render` and `prepare` throw.
  explicit ChatFormat(const Model& model, const std::optional<std::string>& source = std::nullopt);

  const std::string& source() const;  // empty if there is none
  // Of the format of tool calls, such as "qwen-json" or "generic". docs/tool-calling.md lists them.
  std::string_view name() const;

  std::string render(const Chat& chat) const;
  PreparedChat prepare(const Chat& chat) const;

 private:
  struct Impl;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace hunch
