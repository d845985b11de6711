// Mistral's calls, in the three ways in which its templates write them:
// [TOOL_CALLS]tide_times[ARGS]{"port": "Brest"}
// [TOOL_CALLS]tide_times[CALL_ID]a1b2c3d4e[ARGS]{"port": "Brest"}
// [TOOL_CALLS][{"name": "tide_times", "arguments": {"port": "Brest"}, "id": "a1b2c3d4e"}]

#include <fmt/core.h>

#include "text/chat/call_rules.h"
#include "text/chat/formats/json_calls.h"

namespace hunch::text {
namespace {

using enum Progress;

// Reads each of the three, since a model does not always write the one that its template does.
class MistralCallReader : public JsonCallReader {
 public:
  using JsonCallReader::JsonCallReader;

 private:
  enum class Part { start, list, name, id_marker, id, arguments_marker, brace, arguments };

  Progress step() override {
    switch (part_) {
      case Part::start:
        if (!in_.skip_space()) return waiting;
        return pass(done, start_.is_bare || in_.rest()[0] == '[' || in_.rest()[0] == '{' ? Part::list : Part::name);
      case Part::list:
        return JsonCallReader::step();
      case Part::name:
        return pass(read_name(), Part::id_marker);
      case Part::id_marker: {
        const Match id = accept("[CALL_ID]");
        return id == Match::no ? pass(done, Part::arguments_marker) : pass(progress_of(id), Part::id);
      }
      case Part::id:
        return pass(skip_id(), Part::arguments_marker);
      case Part::arguments_marker:
        return pass(accept("[ARGS]") == Match::maybe ? waiting : done, Part::brace);
      case Part::brace:
        return pass(in_.skip_space() ? progress_of(in_.peek("{")) : waiting, Part::arguments);
      case Part::arguments:
        break;
    }
    const Progress progress = copy_arguments(arguments_copier_);
    return progress == done ? end_body({}, true) : progress;
  }

  Progress pass(Progress progress, Part next) { return advance(progress, part_, next); }

  Progress read_name() {
    const auto word = in_.peek_word("[]{ \n");
    if (!word) return waiting;
    // A word that is no tool's name and that a space follows is prose.
    const bool is_prose = !plan_.find_tool(*word) && kSpace.find(in_.rest()[word->size()]) != kSpace.npos;
    if (is_prose || !set_name(*word)) return broken;
    in_.take(word->size());
    return done;
  }

  Progress skip_id() {
    const auto word = in_.peek_word("[]{\"");
    if (word) in_.take(word->size());
    return word ? done : waiting;
  }

  Part part_ = Part::start;
  JsonCopier arguments_copier_;
};

std::unique_ptr<CallReader> read_mistral_call(ReplyStream& stream, const CallStart& start) {
  return std::make_unique<MistralCallReader>(stream, start);
}

std::string mistral_rule(const Tool& tool, CallRules& rules) {
  return fmt::format(R"({} ("[CALL_ID]" [a-zA-Z0-9]{{1,32}})? "[ARGS]" {})",
                     grammar::gbnf_literal("[TOOL_CALLS]" + tool.name), rules.arguments(tool));
}

std::string mistral_item_rule(const Tool& tool, CallRules& rules) {
  return open_object_rule(tool, "arguments", rules) + R"( (", \"id\": \"" [a-zA-Z0-9]{1,32} "\"")? "}")";
}

constexpr std::string_view kMistralCallStarts[] = {"{", "[", kCodeFence};

constexpr ToolFormat mistral_format(std::string_view name, CallIds ids, CallSpelling list_rule = {}) {
  return {.name = name,
          .opener = "[TOOL_CALLS]",
          .call_start = "[TOOL_CALLS]",
          .bare_starts = kMistralCallStarts,
          .result_opener = "[TOOL_RESULTS]",
          .inner_markers = "[CALL_ID][ARGS]",
          .arguments_key = "arguments",
          .ids = ids,
          .read_call = read_mistral_call,
          .call_rule = list_rule.before.empty() ? mistral_rule : mistral_item_rule,
          .list_rule = list_rule};
}

}  // namespace

const ToolFormat kMistralFormat = mistral_format("mistral", CallIds::any);
const ToolFormat kMistralIdFormat = mistral_format("mistral", CallIds::nine_symbols);
const ToolFormat kMistralListFormat =
    mistral_format("mistral-list", CallIds::nine_symbols, {R"("[TOOL_CALLS]" " "? "[")", R"("," " "?)", R"("]")"});

}  // namespace hunch::text
