#include "cli/terminal/modelfile_output.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/utf8.h"
#include "hunch/chat.h"

namespace hunch::cli {
namespace {

// So that 0.7 does not show as 0.699999988079071.
nlohmann::ordered_json as_written(float number) { return nlohmann::ordered_json::parse(fmt::format("{}", number)); }

std::string template_trouble(const Model& model) {
  try {
    ChatFormat(model).render({R"([{"role": "user", "content": "Hello"}])"});
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace

nlohmann::ordered_json modelfile_json(const Model& model) {
  const Modelfile& modelfile = model.modelfile();
  if (modelfile.manifest.empty()) return nullptr;
  nlohmann::ordered_json json = {{"manifest", utf8::repair(modelfile.manifest.string())}};
  if (!modelfile.system.empty()) json["system"] = utf8::repair(modelfile.system);
  for (const auto& [role, content] : modelfile.messages)
    json["messages"].push_back({{"role", role}, {"content", content}});
  if (const std::optional<Sampling>& sampling = modelfile.sampling) {
    json.update({{"temperature", as_written(sampling->temperature)},
                 {"top_k", sampling->top_k},
                 {"top_p", as_written(sampling->top_p)},
                 {"min_p", as_written(sampling->min_p)},
                 {"repeat_penalty", as_written(sampling->repeat_penalty)},
                 {"presence_penalty", as_written(sampling->presence_penalty)},
                 {"frequency_penalty", as_written(sampling->frequency_penalty)},
                 {"repeat_last_n", sampling->penalty_window}});
  }
  if (modelfile.context) json["num_ctx"] = model.default_context();
  if (modelfile.max_tokens) json["num_predict"] = *modelfile.max_tokens;
  if (modelfile.seed) json["seed"] = *modelfile.seed;
  if (!modelfile.stop.empty()) json["stop"] = modelfile.stop;
  for (const std::filesystem::path& file : modelfile.adapters) json["adapters"].push_back(utf8::repair(file.string()));
  for (const std::string& setting : modelfile.unobeyed) json["not_obeyed"].push_back(utf8::repair(setting));
  if (const std::string trouble = template_trouble(model); !trouble.empty()) json["chat_error"] = utf8::repair(trouble);
  return json;
}

std::string modelfile_table(const Model& model) {
  constexpr int kMostShown = 240;  // a system message may take pages
  const nlohmann::ordered_json json = modelfile_json(model);
  std::string text = "\nOllama's Modelfile\n";
  for (const auto& [name, value] : json.items()) {
    const std::string whole = value.dump(), shown = fmt::format("{:.{}}", whole, kMostShown);
    text += fmt::format("  {:<17}  {}{}\n", name, shown, shown == whole ? "" : "...");
  }
  return text;
}

}  // namespace hunch::cli
