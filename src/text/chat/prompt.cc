#include "text/chat/prompt.h"

#include <algorithm>
#include <set>

#include "text/chat/roles.h"
#include "text/chat/tool_fitting.h"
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

// The forms that one conversation is tried in.
struct Form {
  Recast recast;
  Alternation alternation;

  Turns of(Turns turns) const { return alternate(text::recast(std::move(turns), recast), alternation); }
};

std::vector<size_t> find_tracers(const Text& text) {
  std::vector<size_t> offsets;
  for (size_t at = 0; (at = jinja::find(text.view(), kTracer, at)) != std::string_view::npos; at += kTracer.size()) {
    if (text.origin(at, kTracer.size()) == jinja::Origin::trusted) offsets.push_back(at);
  }
  return offsets;
}

class PromptWriter {
 public:
  PromptWriter(const jinja::Template& chat_template, const TemplateTraits& traits, const Conversation& conversation,
               bool adds_any_value)
      : template_(chat_template), traits_(traits), conversation_(conversation), adds_any_value_(adds_any_value) {}

  Text write() const {
    using enum Recast;
    using enum Alternation;
    const bool has_instructions = std::ranges::any_of(conversation_.turns, is_instruction);
    std::set<std::pair<Recast, std::string>> tried;
    for (const Alternation alternation : {as_given, joined, user_first, strict}) {
      for (const Recast how : {nothing, developer_as_system, late_system_as_user, system_as_user}) {
        if (how != nothing && !has_instructions) break;
        const Form form{how, alternation};
        Turns turns = form.of(conversation_.turns);
        std::string roles;
        for (const Turn& turn : turns) roles += turn.role()[0];
        if (!tried.emplace(how, roles).second) continue;
        try {
          if (!has_instructions || keeps_instructions(form)) return write(std::move(turns));
        } catch (const jinja::Refusal&) {
          continue;
        }
      }
    }
    return write(conversation_.turns);
  }

 private:
  // Whether the output has each system and developer message, and late ones after the first other message: one that
  // moved to the top would change the whole prompt. A template may ignore a lone opening system message.
  bool keeps_instructions(const Form& form) const {
    Turns turns = conversation_.turns;
    if (turns[0].role() == "system" && std::ranges::count_if(turns, is_instruction) == 1) return true;
    const auto label = [](size_t index) { return fmt::format("{:0{}}", index, kNumberWidth); };
    const size_t first_other = std::ranges::find_if_not(turns, is_instruction) - turns.begin();
    std::set<std::string> missing;
    for (size_t i = 0; i < turns.size(); ++i) {
      if (is_instruction(turns[i])) missing.insert(label(i));
      if (is_instruction(turns[i]) || i == first_other) turns[i].add_to_content(Text(std::string(kTracer) + label(i)));
    }
    const Text text = render(form.of(turns));
    bool has_late = false;
    for (const size_t at : find_tracers(text)) {
      const std::string found(text.view().substr(at + kTracer.size(), kNumberWidth));
      if (found == label(first_other) && has_late) return false;
      has_late |= found > label(first_other);
      missing.erase(found);
    }
    return missing.empty();
  }

  Text write(Turns turns) const {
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

  Text render(const Turns& turns) const {
    jinja::Items messages;
    for (const Turn& turn : turns) messages.push_back(turn.message(traits_));
    jinja::Dict variables = conversation_.variables;
    variables.set(Value::string("messages"), Value::list(std::move(messages)));
    return template_.render(variables, {.now = conversation_.now, .adds_any_value = adds_any_value_});
  }

  const jinja::Template& template_;
  const TemplateTraits& traits_;
  const Conversation& conversation_;
  bool adds_any_value_;
};

}  // namespace

Text write_prompt(const jinja::Template& chat_template, const TemplateTraits& traits, Conversation conversation) {
  // A template that takes any role would write one that its model has never seen.
  for (Turn& turn : conversation.turns) {
    if (!traits.knows_developer && turn.role() == "developer") turn.set_role("system");
  }
  try {
    return PromptWriter(chat_template, traits, conversation, false).write();
  } catch (const Error&) {
    if (!fit_tools(chat_template, traits, conversation.variables)) throw;
  }
  return PromptWriter(chat_template, traits, conversation, true).write();
}

}  // namespace hunch::text
