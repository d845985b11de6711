#include "server/routes.h"

namespace hunch::server {

// One list for OpenAI's clients, Anthropic's, and those that read llama.cpp's `meta` or its Ollama-style `models`.
// /v1/models/NAME gives the model alone, whatever the name.
void models(const Visit& visit) {
  static const int64_t created = unix_seconds();
  const Served& served = visit.served;
  const std::string& name = served.settings.name;
  const Json model = {{"id", name},
                      {"object", "model"},
                      {"created", created},
                      {"owned_by", "hunch"},
                      {"type", "model"},
                      {"display_name", name},
                      {"meta",
                       {{"n_vocab", served.tokenizer.size()},
                        {"n_ctx", served.generator.context()},
                        {"n_ctx_train", served.model.context_length()}}}};
  const std::string& path = visit.exchange->request().path;
  if (path.find("/models/") != std::string::npos && !path.ends_with("/models/")) return respond(visit, model);
  const Json tag = {{"name", name}, {"model", name}, {"capabilities", Json::array({"completion"})}};
  respond(visit,
          {{"object", "list"}, {"data", Json::array({model})}, {"has_more", false}, {"models", Json::array({tag})}});
}

}  // namespace hunch::server
