// Ollama's routes that describe models: /api/tags, /api/show, /api/ps and /api/version.

#include <fmt/core.h>

#include <algorithm>

#include "base/hash.h"
#include "server/pool/purposes.h"
#include "server/protocols/ollama_fields.h"
#include "server/routes.h"

namespace hunch::server {
namespace {

// Clients turn features on by comparing versions, so this is the release of Ollama whose API is followed.
constexpr std::string_view kOllamaRelease = "0.33.0";

// As long as Ollama's SHA-256, and changes with the file, but costs no reading of the weights.
std::string digest_for(const std::string& name, const ModelCard& card) {
  const std::string version = fmt::format("{} {} {}", name, card.bytes, timestamp(card.modified_at));
  std::string digest;
  for (uint64_t part = 0; part < 4; ++part) digest += fmt::format("{:016x}", hash_bytes(version, part));
  return digest;
}

std::string parameter_size(uint64_t parameters) {
  const auto count = static_cast<double>(parameters);
  if (count >= 1e9) return fmt::format("{:.1f}B", count / 1e9);
  return count >= 1e6 ? fmt::format("{:.2f}M", count / 1e6) : fmt::format("{:.0f}K", count / 1e3);
}

Json details_of(const ModelCard& card) {
  const ModelInfo info = card.info.value_or(ModelInfo());
  Json json = {{"parent_model", ""},
               {"format", card.format},
               {"family", info.architecture},
               {"families", card.info ? Json::array({info.architecture}) : Json::array()},
               {"parameter_size", card.info ? parameter_size(info.parameters) : ""},
               {"quantization_level", info.types.empty() ? "" : info.types[0].type}};
  if (card.info) json.update({{"context_length", info.trained_context}, {"embedding_length", info.width}});
  return json;
}

Json capabilities_of(const ModelCard& card) {
  Json names = Json::array({words_for(card.purpose).capability});
  if (card.purpose != Purpose::generation) return names;
  if (card.info && card.info->sees_images) names.push_back("vision");
  if (!card.chat_template.empty()) names.push_back("tools");  // a template without them gets the generic format
  if (card.fills_in_the_middle) names.push_back("insert");
  if (knows_thinking(card.chat_template)) names.push_back("thinking");
  return names;
}

Json ollama_entry(const std::string& name, const ModelCard& card, uint64_t bytes) {
  return {{"name", name},
          {"model", name},
          {"size", bytes},
          {"digest", digest_for(name, card)},
          {"details", details_of(card)}};
}

Json model_info_of(const ModelInfo& info) {
  const std::string& family = info.architecture;
  return {{"general.architecture", family},
          {"general.name", info.name},
          {"general.parameter_count", info.parameters},
          {family + ".block_count", info.layers},
          {family + ".context_length", info.trained_context},
          {family + ".embedding_length", info.width},
          {family + ".vocab_size", info.vocabulary}};
}

// A line for each, as in a Modelfile. `context` is 0 if the model is not loaded.
std::string parameters_of(const ModelCard& card, int context) {
  if (card.purpose != Purpose::generation) return context > 0 ? fmt::format("num_ctx {}", context) : "";
  const Sampling& sampling = card.sampling;
  std::string text =
      fmt::format("temperature {}\ntop_k {}\ntop_p {}\nmin_p {}\nrepeat_penalty {}", sampling.temperature,
                  sampling.top_k, sampling.top_p, sampling.min_p, sampling.repeat_penalty);
  if (context > 0) text += fmt::format("\nnum_ctx {}", context);
  for (const std::string& stop : card.stop) text += "\nstop " + write_json(stop);
  return text;
}

}  // namespace

void ollama_tags(Catalog& catalog, Exchange& exchange) {
  Json entries = Json::array();
  for (const Listing& model : catalog.list()) {
    const std::shared_ptr<const ModelCard> card = catalog.card(model.name);
    Json& entry = entries.emplace_back(ollama_entry(model.name, *card, card->bytes));
    entry["modified_at"] = timestamp(card->modified_at);
    entry["capabilities"] = capabilities_of(*card);
  }
  exchange.respond({.body = write_json({{"models", std::move(entries)}})});
}

void ollama_show(const Arrival& arrival) {
  const std::string model = find_ollama_model(arrival, std::nullopt);
  const std::shared_ptr<const ModelCard> card = arrival.catalog.card(model);
  const std::vector<RunningModel> running = arrival.catalog.running();
  const auto loaded = std::ranges::find(running, model, &RunningModel::name);
  Json json = {{"details", details_of(*card)},
               {"model_info", Json::object()},
               {"capabilities", capabilities_of(*card)},
               {"modified_at", timestamp(card->modified_at)}};
  if (const std::optional<ModelInfo>& info = card->info) {
    json["model_info"] = model_info_of(*info);
    json["parameters"] = parameters_of(*card, loaded == running.end() ? 0 : loaded->context);
    json["template"] = card->chat_template;
  }
  if (!card->system.empty()) json["system"] = card->system;
  arrival.exchange->respond({.body = write_json(json)});
}

void ollama_ps(Catalog& catalog, Exchange& exchange) {
  std::vector<RunningModel> running = catalog.running();
  std::ranges::stable_sort(running, std::greater(), &RunningModel::time_left);
  Json entries = Json::array();
  for (const RunningModel& model : running) {
    Json& entry = entries.emplace_back(ollama_entry(model.name, *model.card, model.host_bytes + model.device_bytes));
    entry["expires_at"] = timestamp(std::chrono::system_clock::now() + model.time_left);
    entry["size_vram"] = model.device_bytes;
    entry["context_length"] = model.context;
    entry["device"] = model.device;
  }
  exchange.respond({.body = write_json({{"models", std::move(entries)}})});
}

void ollama_version(Catalog& /*catalog*/, Exchange& exchange) {
  exchange.respond({.body = write_json({{"version", kOllamaRelease}, {"hunch", HUNCH_VERSION}})});
}

}  // namespace hunch::server
