#include <algorithm>

#include "server/http/syntax.h"
#include "server/pool/purposes.h"
#include "server/routes.h"

namespace hunch::server {
namespace {

Json model_json(const Listing& model) {
  static const int64_t created = unix_seconds();
  Json json = {{"id", model.name},
               {"object", "model"},
               {"created", created},
               {"owned_by", "hunch"},
               {"type", "model"},
               {"display_name", model.name},
               {"created_at", "1970-01-01T00:00:00Z"},  // Anthropic's way to say "unknown"
               {"lifecycle", "active"},
               {"purpose", words_for(model.purpose).name},
               {"sees_images", model.sees_images},
               {"status", {{"value", model.is_loaded ? "loaded" : "unloaded"}}}};
  if (model.context == 0) return json;
  json["max_input_tokens"] = model.context;
  json["meta"] = {{"n_vocab", model.vocabulary}, {"n_ctx", model.context}, {"n_ctx_train", model.trained_context}};
  return json;
}

}  // namespace

// One list for OpenAI's clients, Anthropic's, and those that read llama.cpp's `meta` or its Ollama-style `models`.
// /v1/models/NAME gives the model that would answer to that name.
void models(Catalog& catalog, Exchange& exchange) {
  constexpr std::string_view kFolder = "/models/";
  const std::string& path = exchange.request().path;
  if (const size_t at = path.find(kFolder); at != std::string::npos && at + kFolder.size() < path.size()) {
    const std::string name = catalog.resolve(unescaped(path.substr(at + kFolder.size())), std::nullopt);
    const std::vector<Listing> all = catalog.list();
    const auto named = std::ranges::find(all, name, &Listing::name);
    if (named == all.end()) throw Refusal(404, "the model " + name + " did not load");
    return exchange.respond({.body = write_json(model_json(*named))});
  }
  Json data = Json::array(), tags = Json::array();
  for (const Listing& model : catalog.list()) {
    data.push_back(model_json(model));
    Json capabilities = Json::array({words_for(model.purpose).capability});
    if (model.sees_images) capabilities.push_back("multimodal");  // llama-server's word
    tags.push_back({{"name", model.name}, {"model", model.name}, {"capabilities", std::move(capabilities)}});
  }
  exchange.respond({.body = write_json({{"object", "list"}, {"data", data}, {"has_more", false}, {"models", tags}})});
}

}  // namespace hunch::server
