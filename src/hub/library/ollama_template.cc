// Which chat template an Ollama model gets. hunch does not run Go templates, and only checks that the Jinja one is of
// the same kind.

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "gguf/ollama/templates.h"
#include "hub/library/ollama.h"

namespace hunch::hub {
namespace {

constexpr const char* kJinjaKey = "tokenizer.chat_template";

// The model's own, and not one that the Reader added.
std::string_view own_template(const gguf::Metadata& keys) {
  return keys.entries().contains(gguf::ollama::kHasBuiltInTemplate) ? "" : keys.string(kJinjaKey).value_or("");
}

// The markers that a Go template writes, such as "<|im_end|>" and "[INST]", or without any its lines, such as "USER:".
std::vector<std::string_view> marks_of(std::string_view go) {
  constexpr size_t kShortest = 5, kLongest = 40, kMost = 64;  // "<s>" and "</s>" are in every kind
  std::vector<std::string_view> markers, lines;
  for (size_t at = 0; (at = go.find_first_of("<[", at)) != go.npos && markers.size() < kMost; ++at) {
    const std::string_view rest = go.substr(at, kLongest);
    const size_t end = rest.find_first_of("<>[]{ \n", 1);
    if (end != rest.npos && end + 1 >= kShortest && (rest[end] == '>' || rest[end] == ']'))
      markers.push_back(rest.substr(0, end + 1));
  }
  for (size_t at = 0; (at = go.find_first_not_of(" \t\r\n", at)) != go.npos && lines.size() < kMost;) {
    if (go.substr(at).starts_with("{{")) {
      at = std::min(go.find("}}", at), go.size()) + 2;
      continue;
    }
    std::string_view line = go.substr(at, kLongest);
    line = line.substr(0, std::min(line.find('\n'), line.find("{{")));
    at += line.size();
    line = line.substr(0, line.find_last_not_of(" \t\r") + 1);
    if (line.size() >= kShortest) lines.push_back(line);
  }
  return markers.empty() ? lines : markers;
}

bool has_any(std::string_view jinja, const std::vector<std::string_view>& marks) {
  return std::ranges::any_of(marks, [&](std::string_view mark) { return jinja.find(mark) != jinja.npos; });
}

}  // namespace

std::optional<std::string> template_for(const Modelfile& modelfile, const gguf::Metadata& keys) {
  constexpr std::string_view kAdvice = "use raw prompts, or serve it with its maker's Jinja template";
  if (modelfile.manifest.empty() || !own_template(keys).empty()) return std::nullopt;
  std::optional<std::string> source = gguf::ollama::built_in_template(keys, modelfile.renderer);
  if (!modelfile.renderer.empty()) {
    if (source) return source;
    fail(ErrorKind::unsupported, "the model has no chat template, and hunch has none like Ollama's RENDERER {:.64}; {}",
         modelfile.renderer, kAdvice);
  }
  const std::vector<std::string_view> marks = marks_of(modelfile.go_template);
  if (modelfile.go_template.empty() || (source && has_any(*source, marks))) return source;
  fail(ErrorKind::unsupported, "the model has no chat template, and Ollama's TEMPLATE for it {}; {}",
       marks.empty() ? "passes on the bare prompt" : "is in Go, which hunch does not read", kAdvice);
}

std::vector<std::string> warnings_about(const Modelfile& modelfile, const gguf::Metadata& keys) {
  std::vector<std::string> warnings;
  if (!modelfile.unobeyed.empty()) {
    warnings.push_back(
        fmt::format("hunch does not obey these settings of Ollama's model: {}", fmt::join(modelfile.unobeyed, ", ")));
  }
  const std::vector<std::string_view> marks = marks_of(modelfile.go_template);
  if (modelfile.renderer.empty() && !marks.empty() && !own_template(keys).empty() &&
      !has_any(own_template(keys), marks))
    warnings.emplace_back("chats use the Jinja template in the model's file, which is unlike Ollama's TEMPLATE for it");
  return warnings;
}

void carry_over(const Modelfile& modelfile, gguf::Metadata& keys, const Reporter& reporter) {
  try {
    if (std::optional<std::string> source = template_for(modelfile, keys))
      keys.set_string(kJinjaKey, std::move(*source));
  } catch (const Error& error) {
    keys.erase(kJinjaKey);
    reporter.notice(fmt::format("Warning: {}", error.what()));
  }
  if (!modelfile.system.empty() || !modelfile.messages.empty() || modelfile.sampling || !modelfile.stop.empty() ||
      modelfile.context || modelfile.seed || modelfile.max_tokens)
    reporter.notice("The file will not hold the messages and parameters that Ollama keeps beside the model");
}

}  // namespace hunch::hub
