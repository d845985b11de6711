// llama.cpp's /completion and its utilities.

#include <fmt/core.h>

#include <algorithm>

#include "base/utf8.h"
#include "hunch/embed.h"
#include "server/choices.h"
#include "server/common_fields.h"
#include "server/pool/purposes.h"
#include "server/protocols/llama_wire.h"
#include "server/routes.h"

namespace hunch::server {
namespace {

// An answer that spells tokens out can take a hundred times the memory of its request.
constexpr size_t kMaxPieces = 1'000'000;

Json piece_json(const Tokenizer& tokenizer, Token token) {
  const std::string_view piece = tokenizer.piece(token);
  return {{"id", token}, {"piece", utf8::repair(piece) == piece ? Json(piece) : byte_values(piece)}};
}

std::string_view role_spelling(const Tokenizer& tokenizer, std::string_view role) {
  const std::optional<Token> token = token_for(tokenizer, role);
  return token ? tokenizer.piece(*token) : "";
}

Json progress_json(const RequestStatus& request) {
  using Phase = RequestStatus::Phase;
  const Json next_token = {{"has_next_token", true}, {"n_decoded", request.reply_tokens}};
  return {{"speculative", request.speculates},
          {"phase", request.phase == Phase::prompt  ? "prompt"
                    : request.phase == Phase::reply ? "reply"
                                                    : "paused"},
          {"n_prompt_tokens", request.prompt_tokens},
          {"n_prompt_tokens_cache", request.cached_tokens},
          {"next_token", Json::array({next_token})}};
}

}  // namespace

void completion(const Visit& visit) {
  const std::vector<Field> prompts = split_prompts(visit.body["prompt"]);
  answer_completion(visit, prompts.size(), [&](size_t prompt) { return read_raw_prompt(visit, prompts[prompt]); });
}

void tokenize(const Visit& visit) {
  const Tokenizer& tokenizer = visit.served.tokenizer;
  const TokenizeOptions options = {.add_special = visit.body["add_special"].boolean().value_or(false),
                                   .parse_special = visit.body["parse_special"].boolean().value_or(true)};
  const Field content = visit.body["content"];
  const std::vector<Token> tokens = content ? read_prompt(visit.served, content, options) : std::vector<Token>();
  if (!visit.body["with_pieces"].boolean().value_or(false)) return respond(visit, {{"tokens", tokens}});
  if (tokens.size() > kMaxPieces) content.refuse(fmt::format("may have {} tokens with 'with_pieces'", kMaxPieces));
  Json pieces = Json::array();
  for (const Token token : tokens) pieces.push_back(piece_json(tokenizer, token));
  respond(visit, {{"tokens", std::move(pieces)}});
}

void detokenize(const Visit& visit) {
  const Tokenizer& tokenizer = visit.served.tokenizer;
  const Field ids = visit.body["tokens"];
  if (ids.json().size() > kMaxPieces) ids.refuse(fmt::format("may have {} entries", kMaxPieces));
  // llama.cpp joins the pieces, so a leading space that the vocabulary added stays.
  std::string text;
  for (const Field& id : ids.items()) {
    const int token = id.required().count().value_or(0);
    if (token < 0 || token >= tokenizer.size()) id.refuse(fmt::format("must be from 0 to {}", tokenizer.size() - 1));
    text += tokenizer.piece(token);
  }
  respond(visit, {{"content", text}});
}

void props(const Visit& visit) {
  const Served& served = visit.served;
  const Settings& settings = served.settings;
  const EngineStatus status = served.generator.status();
  Json json = {{"default_generation_settings",
                {{"params", generation_settings(settings.sampling, settings.seed, settings.max_tokens)},
                 {"n_ctx", served.generator.context()},
                 {"speculative", settings.speculates}}},
               {"total_slots", status.slots},
               {"speculative", settings.speculates},
               {"device", status.device},
               {"exact", status.is_exact},
               {"model_alias", settings.name},
               {"model_path", settings.path},
               {"modalities", {{"vision", served.model.sees_images()}, {"audio", false}}},
               {"chat_template", served.chat.source()},
               {"chat_format", served.chat.name()},
               {"bos_token", role_spelling(served.tokenizer, "bos")},
               {"eos_token", role_spelling(served.tokenizer, "eos")},
               {"build_info", "hunch " HUNCH_VERSION},
               {"is_sleeping", served.is_sleeping},
               {"purpose", words_for(served.model.purpose()).name}};
  if (served.model.purpose() != Purpose::generation) {
    const EmbeddingInfo& info = embedding_info(served.model);
    json["embedding"] = {{"dimensions", info.dimensions}, {"pooling", info.pooling}, {"prompts", info.prompts}};
  }
  respond(visit, json);
}

void slots(const Visit& visit) {
  const Served& served = visit.served;
  EngineStatus status = served.generator.status();
  std::vector<RequestStatus>& busy = status.requests;
  std::erase_if(busy, [](const RequestStatus& request) { return request.phase == RequestStatus::Phase::waiting; });
  const size_t count = status.slots;
  if (busy.size() >= count && visit.exchange->request().query.find("fail_on_no_slot=") != std::string::npos)
    throw Refusal(503, "no slot is free");
  Json list = Json::array();
  for (size_t id = 0; id < count; ++id) {
    Json slot = {{"id", id},
                 {"n_ctx", served.generator.context()},
                 {"speculative", served.settings.speculates},
                 {"is_processing", id < busy.size()}};
    if (id < busy.size() && busy[id].tenant == visit.tenant) slot.update(progress_json(busy[id]));
    list.push_back(std::move(slot));
  }
  respond(visit, list);
}

}  // namespace hunch::server
