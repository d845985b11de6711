#include "cli/terminal/json_output.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/utf8.h"
#include "cli/flag_names.h"
#include "cli/speculation.h"
#include "cli/terminal/modelfile_output.h"

namespace hunch::cli {
namespace {

using Json = nlohmann::ordered_json;

void add_phase(Json& json, const std::string& name, int tokens, double milliseconds) {
  json[name + "_n"] = tokens;
  json[name + "_ms"] = milliseconds;
  json[name + "_per_token_ms"] = tokens > 0 ? milliseconds / tokens : 0;
  json[name + "_per_second"] = milliseconds > 0 ? tokens / milliseconds * 1000 : 0;
}

Json timings_json(const Timings& timings) {
  Json json = {{"cache_n", timings.cache_n}};
  add_phase(json, "prompt", timings.prompt_n, timings.prompt_ms);
  if (timings.encoded_n > 0) json["encoded_n"] = timings.encoded_n;
  add_phase(json, "predicted", timings.predicted_n, timings.predicted_ms);
  if (timings.draft_n > 0) {
    json["draft_n"] = timings.draft_n;
    json["draft_n_accepted"] = timings.draft_n_accepted;
  }
  json["passes"] = timings.passes;
  json["estimated_speedup"] = timings.estimated_speedup;
  if (!timings.speculation_off.empty()) json["speculation_off"] = timings.speculation_off;
  if (!timings.missing_drafter.empty()) json["missing_drafter"] = utf8::repair(timings.missing_drafter);
  for (const auto& [name, drafted, accepted] : timings.drafters) {
    json["drafters"][name] = {{"draft_n", drafted},
                              {"draft_n_accepted", accepted},
                              {"share", static_cast<double>(accepted) / std::max(timings.predicted_n, 1)}};
  }
  return json;
}

const char* name_of(Purpose purpose) {
  return purpose == Purpose::generation ? "generation" : purpose == Purpose::embedding ? "embedding" : "reranking";
}

Json embedding_json(const Model& model) {
  if (model.purpose() == Purpose::generation) return nullptr;
  const EmbeddingInfo& info = embedding_info(model);
  Json prompts = Json::object();
  for (const auto& [name, prompt] : info.prompts) prompts[utf8::repair(name)] = utf8::repair(prompt);
  return {{"dimensions", info.dimensions},
          {"pooling", info.pooling},
          {"normalizes", info.normalizes},
          {"max_tokens", model.default_context()},
          {"prompts", prompts},
          {"default_prompt", info.default_prompt.empty() ? Json() : Json(utf8::repair(info.default_prompt))}};
}

const char* name_of(FinishReason reason) {
  switch (reason) {
    case FinishReason::stop:
      return "stop";
    case FinishReason::length:
      return "length";
    case FinishReason::loop:
      return "loop";
    case FinishReason::cancelled:
      break;
  }
  return "cancelled";
}

// In the shape that a later line can have in its `messages`.
Json parsed_message(std::span<const ReplyDelta> parts) {
  Json message = {{"role", "assistant"}, {"content", ""}};
  const auto append = [](Json& text, const std::string& more) {
    if (text.is_null()) text = "";
    text.get_ref<std::string&>() += more;
  };
  for (const auto& [kind, text, call] : parts) {
    if (kind == ReplyDelta::Kind::call) {
      message["tool_calls"].push_back({{"id", fmt::format("call_{}", call)},
                                       {"type", "function"},
                                       {"function", {{"name", text}, {"arguments", ""}}}});
    } else if (kind == ReplyDelta::Kind::arguments) {
      append(message["tool_calls"][call]["function"]["arguments"], text);
    } else {
      append(message[kind == ReplyDelta::Kind::content ? "content" : "reasoning_content"], text);
    }
  }
  return message;
}

Json exchange_json(const Exchange& exchange) {
  const Reply& reply = exchange.reply;
  Json json = {{"prompt_ids", exchange.prompt},
               {"ids", reply.tokens},
               {"text", exchange.text},
               {"seed", reply.seed},
               {"finish_reason", name_of(reply.finish_reason)},
               {"timings", timings_json(reply.timings)}};
  if (!exchange.reasoning.empty()) json["reasoning"] = exchange.reasoning;
  if (exchange.has_tools) json["message"] = parsed_message(exchange.parts);
  if (exchange.has_log_probs) json["logprobs"] = reply.log_probs;
  if (!exchange.has_alternatives) return json;
  Json& steps = json["top_logprobs"] = Json::array();
  for (const auto& alternatives : reply.top_logprobs) {
    Json& pairs = steps.emplace_back(Json::array());
    for (const auto& [token, log_prob] : alternatives) pairs.push_back({token, log_prob});
  }
  return json;
}

Json turns_json(std::span<const Exchange> turns) {
  Json json = exchange_json(turns[0]);
  for (const Exchange& later : turns.subspan(1)) json["later_turns"].push_back(exchange_json(later));
  return json;
}

// OpenAI's batches name an error by a word.
const char* openai_error_code(ErrorKind kind) {
  if (kind == ErrorKind::context_overflow) return "context_length_exceeded";
  return kind == ErrorKind::io || kind == ErrorKind::network ? "server_error" : "invalid_request";
}

// ASCII alone, so that no character of a reply can act on a terminal or end a line.
std::string line(const Json& json) { return json.dump(-1, ' ', true) + "\n"; }

}  // namespace

std::string to_json(std::span<const Exchange> turns) { return line(turns_json(turns)); }

std::string to_json(const BatchLine& asked, const std::string& hash, std::span<const Exchange> turns,
                    const std::string& body) {
  Json json = {{"line", asked.number}};
  if (!hash.empty()) json["request_hash"] = hash;
  if (!asked.url.empty()) json["id"] = fmt::format("batch_req_{}", asked.number);
  json.update(Json::parse(asked.ids));
  json.update(turns_json(turns));
  if (!asked.url.empty()) {
    json["response"] = {{"status_code", 200}, {"body", Json::parse(body)}};
    json["error"] = nullptr;
  }
  return line(json);
}

std::string to_json(const BatchLine& asked, const Error& error) {
  Json json = {{"line", asked.number}};
  if (!asked.url.empty()) json["id"] = fmt::format("batch_req_{}", asked.number);
  json.update(Json::parse(asked.ids));
  if (!asked.url.empty()) json["response"] = nullptr;
  json["error"] = {{"code", exit_code(error.kind())}, {"message", utf8::repair(with_flag_names(error.what()))}};
  if (!asked.url.empty()) json["error"]["code"] = openai_error_code(error.kind());
  return line(json);
}

std::string to_json(const StepBenchResult& result, int context) {
  Json steps = Json::array();
  for (const StepTime& step : result.steps) {
    steps.push_back({{"rows", step.rows}, {"ms", step.milliseconds}, {"gb_per_second", step.gigabytes_per_second}});
  }
  return line({{"isa", isa_name(result.isa)},
               {"device", result.device},
               {"threads", result.threads},
               {"context", context},
               {"steps", steps},
               {"prefill_per_second", result.prefill_tokens_per_second},
               {"prefill_giga_multiply_adds", result.prefill_giga_multiply_adds},
               {"peak_giga_multiply_adds", result.peak_giga_multiply_adds},
               {"memory_gb_per_second", result.memory_gigabytes_per_second},
               {"logits_hash", fmt::format("{:016x}", result.logits_hash)}});
}

std::string to_json(const ModelInfo& info, const std::string& trial, const std::vector<DraftChoice>& choices,
                    const Model& model) {
  Json types = Json::object();
  for (const TensorTypeUse& use : info.types) types[use.type] = {{"tensors", use.tensors}, {"bytes", use.bytes}};
  const auto text_or_null = [](const std::string& text) { return text.empty() ? Json() : Json(utf8::repair(text)); };
  const auto fields_of = [&](const DraftChoice& choice) {
    return Json{{"kind", text_or_null(choice.drafter)},
                {"name", text_or_null(choice.name)},
                {"reason", choice.reason},
                {"download_bytes", choice.download_bytes},
                {"trouble", text_or_null(choice.trouble)}};
  };
  Json drafter = fields_of(best_of(choices));
  drafter["choices"] = Json::array();
  for (const DraftChoice& choice : choices) drafter["choices"].push_back(fields_of(choice));
  const Json memory = {{"weights", info.memory.weights},
                       {"cache", info.memory.cache},
                       {"working", info.memory.working},
                       {"total", info.memory.total()},
                       {"experts", info.expert_bytes},
                       {"experts_a_token", info.expert_bytes_a_token},
                       {"expert_cache", info.expert_cache_bytes ? Json(*info.expert_cache_bytes) : Json()},
                       {"available", info.available_memory ? Json(*info.available_memory) : Json()}};
  return line({{"name", utf8::repair(info.name)},
               {"architecture", info.architecture},
               {"purpose", name_of(info.purpose)},
               {"sees_images", model.sees_images()},
               {"embedding", embedding_json(model)},
               {"parameters", info.parameters},
               {"layers", info.layers},
               {"width", info.width},
               {"vocabulary", info.vocabulary},
               {"trained_context", info.trained_context},
               {"types", types},
               {"isa", isa_name(info.isa)},
               {"threads", info.threads},
               {"context", info.context},
               {"memory", memory},
               {"placement", utf8::repair(info.placement)},
               {"trial", utf8::repair(trial)},
               {"drafter", drafter},
               {"modelfile", modelfile_json(model)}});
}

std::string to_json(const std::vector<StoredModel>& models) {
  Json list = Json::array();
  for (const StoredModel& model : models) {
    const auto describe_files = [](const std::vector<StoredModel::File>& files) {
      Json described = Json::array();
      for (const StoredModel::File& file : files)
        described.push_back({{"path", utf8::repair(file.path.string())},
                             {"bytes", file.bytes},
                             {"own", file.is_own},
                             {"converted", file.is_converted}});
      return described;
    };
    list.push_back({{"name", utf8::repair(model.name)},
                    {"keeper", model.keeper},
                    {"bytes", model.bytes()},
                    {"trouble", utf8::repair(model.trouble)},
                    {"files", describe_files(model.files)},
                    {"shared_files", describe_files(model.shared_files)}});
  }
  return line({{"models", list}});
}

std::string to_json(const DeviceList& list) {
  const std::optional<Device> best = best_device(list.devices);
  Json devices = Json::array();
  for (const Device& device : list.devices) {
    devices.push_back({{"name", device.name},
                       {"description", utf8::repair(device.description)},
                       {"kind", kind_name(device.kind)},
                       {"free", device.free_bytes},
                       {"total", device.total_bytes}});
  }
  return line({{"auto", best ? best->name : "cpu"}, {"devices", devices}, {"trouble", utf8::repair(list.trouble)}});
}

std::string_view kind_name(Device::Kind kind) {
  return std::array{"GPU", "integrated GPU", "software rasteriser", "CPU"}[static_cast<int>(kind)];
}

std::string to_json(const Perplexity& result, int context) {
  return line({{"perplexity", result.value},
               {"standard_error", result.standard_error},
               {"scored_tokens", result.scored_tokens},
               {"chunks", result.chunks},
               {"context", context}});
}

}  // namespace hunch::cli
