#include "text/chat/template_traits.h"

#include "text/chat/fields.h"
#include "text/jinja/json_reader.h"

namespace hunch::text {
namespace {

constexpr std::string_view kNameBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

// A template that reads a shape writes PROBE. One that merely prints the list of parts writes DECOY too.
bool shows_probe(const jinja::Template& parsed, const jinja::Dict& variables, std::string_view messages) {
  const std::string text = trial_render(parsed, variables, messages).value_or("");
  return text.find("PROBE") != text.npos && text.find("DECOY") == text.npos;
}

}  // namespace

std::optional<std::string> trial_render(const jinja::Template& parsed, jinja::Dict variables,
                                        std::string_view messages) {
  set_field(variables, "messages", jinja::read_json(messages, jinja::Origin::request, "a trial"));
  try {
    // At a fixed time, so that two trials can be compared.
    return std::string(
        parsed.render(variables, {.now = std::tm{.tm_mday = 1}, .max_steps = jinja::kMaxTrialSteps}).view());
  } catch (const Error&) {
    return std::nullopt;
  }
}

TemplateTraits::TemplateTraits(std::string_view source, const jinja::Template& parsed, const jinja::Dict& variables,
                               std::optional<ImageStyle> style)
    : image_style(style) {
  for (size_t at = 0; (at = source.find_first_of("'\".", at)) != std::string_view::npos;) {
    ++at;
    names_.emplace(source.substr(at, source.find_first_not_of(kNameBytes, at) - at));
  }
  names_.erase("");
  const auto has = [&](std::string_view text) { return source.find(text) != std::string_view::npos; };
  knows_developer = has("developer");
  reads_documents = has("documents");
  takes_objects = has("is mapping");

  const auto shows = [&](std::string_view messages) { return shows_probe(parsed, variables, messages); };
  takes_text = shows(R"([{"role": "user", "content": "PROBE"}])");
  takes_parts = shows(R"([{"role": "user", "content": [{"type": "text", "text": "PROBE", "x": "DECOY"}]}])");
  takes_reasoning_as_part = names("thinking") &&
                            shows(R"([{"role": "user", "content": "a"}, {"role": "assistant", "content": [
                {"type": "thinking", "thinking": "PROBE", "x": "DECOY"}, {"type": "text", "text": "b"}]}])") &&
                            !shows(R"([{"role": "user", "content": "a"},
                 {"role": "assistant", "content": "b", "reasoning_content": "PROBE", "thinking": "PROBE"}])");
  if (style) try_images(parsed, variables, style->marker);
}

void TemplateTraits::try_images(const jinja::Template& parsed, const jinja::Dict& variables, std::string_view marker) {
  constexpr std::string_view kText = R"({"type": "text", "text": "PROBE", "x": "DECOY"})";
  constexpr std::string_view kAsk = R"({"role": "user", "content": [{"type": "text", "text": "a"}]})";
  constexpr std::string_view kCall = R"({"role": "assistant", "content": "", "tool_calls": [
      {"id": "123456789", "type": "function", "function": {"name": "f", "arguments": {}}}]})";
  const auto chat = [&](std::string_view role, std::string_view more_parts) {
    const std::string message =
        fmt::format(R"({{"role": "{}", "tool_call_id": "123456789", "content": [{}{}]}})", role, kText, more_parts);
    if (role == "system") return fmt::format("[{}, {}]", message, kAsk);
    if (role == "user") return fmt::format("[{}]", message);
    return role == "tool" ? fmt::format("[{}, {}, {}]", kAsk, kCall, message) : fmt::format("[{}, {}]", kAsk, message);
  };
  for (const std::string_view role : {"system", "user", "assistant", "tool"}) {
    if (!shows_probe(parsed, variables, chat(role, ""))) continue;
    const std::optional<std::string> text = trial_render(parsed, variables, chat(role, R"(, {"type": "image"})"));
    if (text && text->find(marker) != std::string::npos) image_roles.emplace(role);
    if (role == "user") refuses_system_images &= image_roles.contains(role);
    if (role == "system") refuses_system_images = !text;
  }
}

}  // namespace hunch::text
