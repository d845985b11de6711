// Gemma 4's calls: <|tool_call>call:tide_times{port:<|"|>Brest<|"|>}<tool_call|>

#include <fmt/core.h>

#include "text/chat/call_reader.h"
#include "text/chat/call_rules.h"

namespace hunch::text {
namespace {

using enum Progress;

constexpr std::string_view kQuote = "<|\"|>";

class GemmaCallReader : public CallReader {
 public:
  using CallReader::CallReader;

 private:
  enum class Next { call, name, arguments };

  Progress step() override {
    const Progress progress = next_ == Next::call   ? progress_of(accept("call:"))
                              : next_ == Next::name ? read_name()
                                                    : copy_arguments(copier_);
    if (progress != done) return progress;
    if (next_ == Next::arguments) return end_body({}, true);
    next_ = next_ == Next::call ? Next::name : Next::arguments;
    return done;
  }

  Progress read_name() {
    const auto word = in_.peek_word("{<\n");
    if (!word) return waiting;
    if (in_.rest()[word->size()] != '{' || !set_name(*word)) return broken;
    in_.take(word->size());
    return done;
  }

  Next next_ = Next::call;
  JsonCopier copier_{kQuote};
};

std::unique_ptr<CallReader> read_gemma_call(ReplyStream& stream, const CallStart& start) {
  return std::make_unique<GemmaCallReader>(stream, start);
}

std::string gemma_rule(const Tool& tool, CallRules& rules) {
  return fmt::format(R"({} {} "<tool_call|>")", grammar::gbnf_literal("<|tool_call>call:" + tool.name),
                     rules.arguments(tool, {std::string(kQuote)}));
}

}  // namespace

const ToolFormat kGemmaFormat = {.name = "gemma-4",
                                 .opener = "<|tool_call>",
                                 .closer = "<tool_call|>",
                                 .call_start = "<|tool_call>call:",
                                 .inner_markers = kQuote,
                                 .sorts_keys = true,  // as the template does, so the model expects that order
                                 .read_call = read_gemma_call,
                                 .call_rule = gemma_rule};

}  // namespace hunch::text
