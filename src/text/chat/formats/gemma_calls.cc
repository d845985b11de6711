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
  enum class Next { call, name, arguments, ending };

  Progress step() override {
    if (next_ == Next::ending) return end_call();
    Progress progress = next_ == Next::call   ? progress_of(accept("call:"))
                        : next_ == Next::name ? read_name()
                                              : copy_arguments(name_, copier_);
    if (progress == broken && has_call()) progress = done;
    if (progress == done) next_ = static_cast<Next>(static_cast<int>(next_) + 1);
    return progress;
  }

  Progress read_name() {
    const auto word = in_.peek_word("{<\n");
    if (!word) return waiting;
    if (!is_tool_name(*word) || in_.rest()[word->size()] != '{') return broken;
    name_ = in_.take(word->size());
    return done;
  }

  Next next_ = Next::call;
  std::string name_;
  JsonCopier copier_{kQuote};
};

std::unique_ptr<CallReader> read_gemma_call(ReplyStream& stream, bool /*is_bare*/) {
  return std::make_unique<GemmaCallReader>(stream);
}

std::string gemma_rule(const Tool& tool, CallRules& rules) {
  return fmt::format(R"({} {} "<tool_call|>")", grammar::gbnf_literal("<|tool_call>call:" + tool.name),
                     rules.arguments(tool, kQuote));
}

}  // namespace

const ToolFormat kGemmaFormat = {.name = "gemma-4",
                                 .opener = "<|tool_call>",
                                 .closer = "<tool_call|>",
                                 .call_start = "<|tool_call>call:",
                                 .raw_quote = kQuote,
                                 .sorts_keys = true,  // as the template does, so the model expects that order
                                 .read_call = read_gemma_call,
                                 .call_rule = gemma_rule};

}  // namespace hunch::text
