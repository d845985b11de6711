#include "text/chat/prompt.h"

#include <algorithm>
#include <set>

#include "text/jinja/builtins.h"
#include "text/jinja/strings.h"

namespace hunch::text {
namespace {

using jinja::Text;
using jinja::Value;
using Turns = std::vector<Turn>;

// Added to a message to see where a template puts it. It counts only in trusted bytes, so a request cannot forge it.
constexpr std::string_view kTracer = "hunch-tracer-7f3a";
constexpr int kNumberWidth = 8;

// Each does what the one before it does, and more.
enum class Recast { nothing, developer_as_system, late_system_as_user, system_as_user };

bool is_instruction(const Turn& turn) { return turn.role() == "system" || turn.role() == "developer"; }

Turns recast(const Turns& turns, Recast how) {
  if (how == Recast::nothing) return turns;
  Turns result;
  std::vector<Text> additions;  // for each turn of the result, the texts that are joined to it
  bool is_late = how == Recast::system_as_user;
  bool follows_instruction = false;
  for (Turn turn : turns) {
    const bool instructs = is_instruction(turn);
    is_late |= !instructs;
    if (instructs) turn.set_role(is_late && how != Recast::developer_as_system ? "user" : "system");
    // Joining neighbours suits the templates that want one system message, or strictly alternating roles.
    if (how != Recast::developer_as_system && (instructs || follows_instruction) && !result.empty() &&
        result.back().role() == turn.role()) {
      additions.back().append("\n\n");
      additions.back().append(turn.content());
    } else {
      result.push_back(std::move(turn));
      additions.emplace_back();
    }
    follows_instruction = instructs;
  }
  for (size_t i = 0; i < result.size(); ++i) result[i].add_to_content(additions[i]);
  return result;
}

std::vector<size_t> find_tracers(const Text& text) {
  std::vector<size_t> offsets;
  for (size_t at = 0; (at = jinja::find(text.view(), kTracer, at)) != std::string_view::npos; at += kTracer.size()) {
    if (text.origin(at, kTracer.size()) == jinja::Origin::trusted) offsets.push_back(at);
  }
  return offsets;
}

class PromptWriter {
 public:
  PromptWriter(const jinja::Template& chat_template, const Conversation& conversation)
      : template_(chat_template), conversation_(conversation) {}

  // Whether the output has each system and developer message, and pinned ones after the first other message: one
  // that moved to the top would change the whole prompt. A template may ignore a lone opening system message.
  bool keeps_instructions(Recast how) const {
    Turns turns = conversation_.turns;
    if (turns[0].role() == "system" && std::ranges::count_if(turns, is_instruction) == 1) return true;
    const auto label = [](size_t index) { return fmt::format("{:0{}}", index, kNumberWidth); };
    const size_t first_other = std::ranges::find_if_not(turns, is_instruction) - turns.begin();
    std::set<std::string> missing;
    for (size_t i = 0; i < turns.size(); ++i) {
      if (is_instruction(turns[i])) missing.insert(label(i));
      if (is_instruction(turns[i]) || i == first_other) turns[i].add_to_content(Text(std::string(kTracer) + label(i)));
    }
    const Text text = render(recast(turns, how));
    bool has_late = false;
    for (const size_t at : find_tracers(text)) {
      const std::string found(text.view().substr(at + kTracer.size(), kNumberWidth));
      if (found == label(first_other) && has_late && conversation_.pins_late_instructions) return false;
      has_late |= found > label(first_other);
      missing.erase(found);
    }
    return missing.empty();
  }

  Text write(Recast how) const {
    Turns turns = recast(conversation_.turns, how);
    if (!conversation_.continues_last_turn) return render(turns);
    // The space shows whether the template trims the message.
    turns.back().add_to_content(Text(std::string(kTracer) + ' '));
    const Text text = render(turns);
    const std::vector<size_t> tracers = find_tracers(text);
    if (tracers.empty()) jinja::reject("the chat template leaves out the last message, so it cannot be continued");
    std::string_view kept = text.view().substr(0, tracers.back());
    if (!text.view().substr(tracers.back() + kTracer.size()).starts_with(' ')) {
      const size_t trimmed = jinja::strip(kept, jinja::Side::right).size();
      while (kept.size() > trimmed && text.origin(kept.size() - 1) != jinja::Origin::trusted) kept.remove_suffix(1);
    }
    return text.substr(0, kept.size());
  }

 private:
  Text render(const Turns& turns) const {
    jinja::Items messages;
    for (const Turn& turn : turns) messages.push_back(Value::dict(turn.fields()));
    jinja::Dict variables = conversation_.variables;
    variables.set(Value::string("messages"), Value::list(std::move(messages)));
    return template_.render(variables, {.now = conversation_.now});
  }

  const jinja::Template& template_;
  const Conversation& conversation_;
};

}  // namespace

Text write_prompt(const jinja::Template& chat_template, const Conversation& conversation) {
  using enum Recast;
  const PromptWriter writer(chat_template, conversation);
  if (std::none_of(conversation.turns.begin(), conversation.turns.end(), is_instruction)) return writer.write(nothing);
  for (const Recast how : {nothing, developer_as_system, late_system_as_user, system_as_user}) {
    try {
      if (writer.keeps_instructions(how)) return writer.write(how);
    } catch (const jinja::Refusal&) {
      continue;
    }
  }
  return writer.write(nothing);
}

}  // namespace hunch::text
