#include "server/route_table.h"

#include <fmt/core.h>

#include "server/routes.h"

namespace hunch::server {
namespace {

constexpr size_t kMaxQuotedPath = 200;

void metrics(Catalog& catalog, Exchange& exchange) {
  exchange.respond({.content_type = "text/plain; version=0.0.4; charset=utf-8", .body = catalog.metrics()});
}

// As in llama-server, /completions is its own route, and only /v1/completions is OpenAI's.
constexpr Route kRoutes[] = {
    {"POST", "/v1/chat/completions", chat_completions},
    {"POST", "/chat/completions", chat_completions},
    {"POST", "/v1/completions", completions},
    {"POST", "/v1/responses", responses},
    {"POST", "/responses", responses},
    {"POST", "/v1/embeddings", openai_embeddings, nullptr, nullptr, Purpose::embedding},
    {"POST", "/embedding", llama_embeddings, nullptr, nullptr, Purpose::embedding},
    {"POST", "/embeddings", llama_embeddings, nullptr, nullptr, Purpose::embedding},
    {"POST", "/v1/rerank", rerank, nullptr, nullptr, Purpose::reranking},
    {"POST", "/v2/rerank", rerank, nullptr, nullptr, Purpose::reranking},
    {"POST", "/rerank", rerank, nullptr, nullptr, Purpose::reranking},
    {"POST", "/v1/reranking", rerank, nullptr, nullptr, Purpose::reranking},
    {"POST", "/reranking", rerank, nullptr, nullptr, Purpose::reranking},
    {"GET", "/v1/models", nullptr, models},
    {"GET", "/v1/models/*", nullptr, models},
    {"GET", "/models", nullptr, models},
    {"POST", "/v1/messages", messages},
    {"POST", "/v1/messages/count_tokens", count_tokens},
    {"POST", "/completion", completion},
    {"POST", "/completions", completion},
    {"POST", "/infill", infill},
    {"POST", "/tokenize", tokenize, nullptr, nullptr, std::nullopt},
    {"POST", "/detokenize", detokenize, nullptr, nullptr, std::nullopt},
    {"POST", "/apply-template", apply_template},
    {"GET", "/props", props, nullptr, nullptr, std::nullopt},
    {"GET", "/slots", slots, nullptr, nullptr, std::nullopt},
    {"GET", "/metrics", nullptr, metrics},
    {"POST", "/api/chat", nullptr, nullptr, ollama_chat},
    {"POST", "/api/generate", nullptr, nullptr, ollama_generate},
    {"POST", "/api/embed", nullptr, nullptr, ollama_embed},
    {"POST", "/api/embeddings", nullptr, nullptr, ollama_embeddings},
    {"GET", "/api/tags", nullptr, ollama_tags},
    {"POST", "/api/show", nullptr, nullptr, ollama_show},
    {"GET", "/api/ps", nullptr, ollama_ps},
    {"GET", "/api/version", nullptr, ollama_version},
    {"POST", "/api/pull", nullptr, nullptr, ollama_pull},
    {"DELETE", "/api/delete", nullptr, nullptr, ollama_delete},
};

struct MissingRoute {
  std::string_view method;
  std::string_view path;  // with or without /v1 before it
  std::string_view feature;
};

constexpr MissingRoute kMissingRoutes[] = {
    {"POST", "/audio/*", "audio"},
    {"POST", "/images/*", "images"},
    {"GET", "/lora-adapters", "changing LoRA adapters while it runs: merge one with --lora"},
    {"POST", "/lora-adapters", "changing LoRA adapters while it runs: merge one with --lora"},
    {"POST", "/slots/*", "saving, restoring or erasing a slot"},
    {"POST", "/props", "changing its settings while it runs"},
    {"POST", "/models/load", "this way to switch models: name one in a request"},
    {"POST", "/models/unload", "this way to switch models: name one in a request"},
    {"POST", "/chat/completions/control", "steering a running reply"},
    {"POST", "/chat/completions/input_tokens", "this way to count tokens: use /apply-template and /tokenize"},
    {"POST", "/responses/input_tokens", "this way to count tokens: use /apply-template and /tokenize"},
    {"GET", "/responses/*", "stored responses"},
    {"POST", "/api/create", "creating models: use `hunch convert`"},
    {"POST", "/api/blobs/*", "creating models: use `hunch convert`"},
    {"POST", "/api/copy", "copying models: give the default one more names with --alias"},
    {"POST", "/api/push", "uploading models"},
};

bool matches(std::string_view pattern, std::string_view path) {
  return pattern.ends_with('*') ? path.starts_with(pattern.substr(0, pattern.size() - 1)) : path == pattern;
}

}  // namespace

const Route& find_route(std::string_view method, std::string_view path) {
  // A base URL that ends in a slash is a common slip.
  while (path.starts_with("//")) path.remove_prefix(1);
  if (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);

  for (const MissingRoute& missing : kMissingRoutes)
    if (missing.method == method && matches(missing.path, path.starts_with("/v1/") ? path.substr(3) : path))
      throw Refusal(501, fmt::format("hunch does not support {}", missing.feature));
  for (const Route& route : kRoutes)
    if (matches(route.path, path)) return route;
  throw Refusal(404, fmt::format("there is nothing at {}", path.substr(0, kMaxQuotedPath)));
}

}  // namespace hunch::server
