#include "server/common_fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/single_bos.h"
#include "server/chat_fields.h"
#include "server/output_fields.h"
#include "server/protocols/transcript.h"
#include "server/sampling_fields.h"
#include "server/unsupported_fields.h"

namespace hunch::server {
namespace {

constexpr double kAny = Unsupported::kAny;
constexpr char kImagesGoInMessages[] = "an image must be a part of a message's content in a chat";
constexpr Unsupported kChoiceFields[] = {
    {"n", "send a request for each reply", 1, 1},
    {"n_cmpl", "send a request for each reply", 1, 1},
    {"best_of", "leave it out, or set it to 1", 1, 1},
};
constexpr Unsupported kEchoField[] = {{"echo", "only the server's /v1/completions takes it"}};
constexpr Unsupported kUnsupported[] = {
    {"suffix", "use /infill"},
    {"min_tokens", "leave it out, or set it to 0"},
    {"mirostat", "leave it out, or set it to 0"},
    {"dry_multiplier", "leave it out, or set it to 0"},
    {"xtc_probability", "leave it out, or set it to 0", -kAny, 0},
    {"dynatemp_range", "leave it out, or set it to 0", -kAny, 0},
    {"top_n_sigma", "leave it out, or set it to -1", -kAny, 0},
    {"adaptive_target", "leave it out, or set it to -1", -kAny, -std::numeric_limits<double>::min()},
    {"typical_p", "leave it out, or set it to 1", 1, kAny},
    {"tfs_z", "leave it out, or set it to 1", 1, kAny},
    {"min_keep", "leave it out, or set it to 0", 0, 1},
    {"lora", "merge the adapter into the model"},
    {"grammar_lazy", "a grammar binds the whole answer"},
    {"reasoning_budget_message", "reasoning is closed without a message"},
    // vLLM's, SGLang's and those of their kin
    {"use_beam_search", "leave it out, or set it to false"},
    {"length_penalty", "leave it out, or set it to 1", 1, 1},
    {"min_new_tokens", "leave it out, or set it to 0"},
    {"top_a", "leave it out, or set it to 0"},
    {"typical", "leave it out, or set it to 1", 1, kAny},
    {"tfs", "leave it out, or set it to 1", 1, kAny},
    {"smoothing_factor", "leave it out, or set it to 0"},
    {"no_repeat_ngram_size", "leave it out, or set it to 0"},
    {"repetition_detection", "use 'stop_loops'"},
    {"allowed_token_ids", "use 'logit_bias' or a grammar"},
    {"bad_words", "use 'logit_bias'"},
    {"logits_processors", "use 'logit_bias' or a grammar"},
    {"custom_logit_processor", "use 'logit_bias' or a grammar"},
    {"include_stop_str_in_output", "leave it out, or set it to false"},
    {"no_stop_trim", "leave it out, or set it to false"},
    {"stop_regex", "use 'stop'"},
    {"truncate_prompt_tokens", "shorten the prompt"},
    {"prompt_embeds", "send text or token ids"},
    {"image_data", kImagesGoInMessages},
    {"image", kImagesGoInMessages},
    {"images", kImagesGoInMessages},
    {"prompt_logprobs", "use 'echo' with 'logprobs' on /v1/completions", 1, 0},
    {"logprob_token_ids", "use 'top_logprobs'"},
    {"return_token_ids", "use /tokenize, or /completion with 'return_tokens'"},
    {"return_tokens_as_token_ids", "each entry of a chat's 'logprobs' has its 'id'"},
    {"return_prompt_text", "use /apply-template"},
    {"lora_path", "merge the adapter into the model"},
    {"cache_salt", "give each user a key, since keys share no cache"},
};

// llama.cpp asks for a fresh seed with -1, as a signed or an unsigned 32-bit number.
std::optional<uint64_t> read_seed(const Field& seed, std::optional<uint64_t> otherwise) {
  if (!seed) return otherwise;
  const uint64_t value = seed.json().is_number_unsigned() ? seed.json().get<uint64_t>() : *seed.integer();
  return *seed.integer() == -1 || value == 0xffff'ffff ? std::nullopt : std::optional(value);
}

// In llama.cpp, -1 leaves the limit to the server, and -2 lets the reply fill the context.
std::optional<int> read_token_limit(const Field& limit, std::optional<int> otherwise) {
  const int count = limit.count().value_or(-1);
  if (count < -2) limit.refuse("must be 0 or more, or -1 for the server's limit");
  return count >= 0 ? count : count == -1 ? otherwise : std::nullopt;
}

void read_stops(const Field& stop, std::vector<std::string>& stops) {
  for (const Field& item : stop.json().is_string() ? std::vector{stop} : stop.items()) {
    if (std::string text = item.text(); !text.empty()) stops.push_back(std::move(text));
  }
}

// Those that a chat brings, such as the token that opens a turn, are banned with the end tokens. The body's still stop.
void read_stop_tokens(const Field& body, const Tokenizer& tokenizer, Request& request) {
  if (body["ignore_eos"].boolean().value_or(false)) {
    for (const Token token : request.stop_tokens)
      request.sampling.logit_bias[token] = -std::numeric_limits<float>::infinity();
  }
  for (const Field& id : body["stop_token_ids"].items()) {
    const int token = id.required().count().value_or(0);
    if (token < 0 || token >= tokenizer.size()) id.refuse(fmt::format("must be from 0 to {}", tokenizer.size() - 1));
    request.stop_tokens.push_back(token);
  }
}

std::string read_prediction(const Field& prediction) {
  if (!prediction) return {};
  const Field content = prediction.json().is_string() ? prediction : prediction["content"];
  if (content.required().json().is_string()) return content.text();
  std::string text;
  for (const Field& part : content.items()) text += part["text"].text();
  return text;
}

bool allows_speculation(const Field& body) {
  const Field speculative = body["speculative"];
  if (body["speculative.n_max"].count() == 0) return false;
  return speculative.json().is_object() ? speculative["n_max"].count() != 0 : speculative.boolean().value_or(true);
}

}  // namespace

void read_options(const Field& body, const Settings& settings, const Tokenizer& tokenizer, Request& request,
                  RouteFields obeyed) {
  if (!obeyed.choices) refuse_unsupported(body, kChoiceFields);
  if (!obeyed.echo) refuse_unsupported(body, kEchoField);
  refuse_unsupported(body, kUnsupported);
  if (const Field skips = body["skip_special_tokens"]; skips.boolean() == false)
    skips.refuse("is not supported: leave it out, or set it to true");
  request.sampling = read_sampling(body, settings.sampling, tokenizer);
  request.seed = read_seed(body["seed"], settings.seed);
  request.max_tokens = read_token_limit(
      body.first_of({"max_output_tokens", "n_predict", "max_completion_tokens", "max_tokens", "max_new_tokens"}),
      settings.max_tokens);
  if (request.stop.empty() && !body["stop"] && !body["stop_sequences"]) request.stop = settings.stop;
  read_stops(body["stop"], request.stop);
  read_stops(body["stop_sequences"], request.stop);
  read_stop_tokens(body, tokenizer, request);
  request.prediction = read_prediction(body["prediction"]);
  request.speculate = allows_speculation(body) && settings.speculates;
  request.reuse_prefix = body["cache_prompt"].boolean().value_or(true);
  request.stop_loops = body["stop_loops"].boolean().value_or(settings.stop_loops);
}

void expect_prompt_size(size_t bytes) {
  constexpr size_t kMaxMebibytes = 8;  // about two million tokens
  if (bytes > kMaxMebibytes << 20)
    throw Refusal(400, fmt::format("the prompt's text is larger than the limit of {} MiB", kMaxMebibytes));
}

Chat served_chat(const Visit& visit, Chat chat) {
  chat = with_chat_options(visit.body, visit.served.settings, std::move(chat));
  expect_prompt_size(chat.messages_json.size() - image_bytes_in(chat.messages_json) + chat.tools_json.size() +
                     chat.documents_json.size());
  return chat;
}

int least_tokens_with_images(const Model& model, const ChatFormat& format, const Chat& chat) {
  if (!model.sees_images() || image_bytes_in(chat.messages_json) == 0) return 0;
  return static_cast<int>(Tokenizer(model).encode(format.render(chat), {.add_special = false}).size());
}

PreparedChat prepare_chat(const Visit& visit, Chat chat) {
  const Served& served = visit.served;
  chat = served_chat(visit, std::move(chat));
  const int tokens = least_tokens_with_images(served.model, served.chat, chat);
  if (const int context = served.generator.context(); tokens > 0 && tokens >= context)
    throw Refusal(Refusal::Overflow{tokens, context});
  return served.chat.prepare(chat);
}

Call chat_call(const Visit& visit, Chat chat, RouteFields obeyed) {
  const Served& served = visit.served;
  PreparedChat prepared = prepare_chat(visit, std::move(chat));
  read_options(visit.body, served.settings, served.tokenizer, prepared.request, obeyed);
  return {std::move(prepared.request), std::move(prepared.parser), visit.body["stream"].boolean().value_or(false)};
}

Call completion_call(const Visit& visit, std::vector<Token> prompt, RouteFields obeyed) {
  const Served& served = visit.served;
  Call call{.request = {.prompt = std::move(prompt)}, .streams = visit.body["stream"].boolean().value_or(false)};
  read_options(visit.body, served.settings, served.tokenizer, call.request, obeyed);
  call.request.constraint = constrain(served.model, read_output_format(visit.body));
  return call;
}

std::vector<Token> read_prompt(const Served& served, const Field& prompt, TokenizeOptions options) {
  size_t bytes = 0;
  const auto encode = [&](const Json& text) {
    expect_prompt_size(bytes += text.get_ref<const std::string&>().size());
    return served.tokenizer.encode(text.get_ref<const std::string&>(), options);
  };
  if (prompt.required().json().is_string()) return encode(prompt.json());
  if (!prompt.json().is_array()) prompt.refuse("must be a string, or a list of token ids and strings");
  std::vector<Token> tokens;
  for (const Json& item : prompt.json()) {  // not `items`, which would name each of a million ids
    if (item.is_string()) {
      const std::vector<Token> more = encode(item);
      tokens.insert(tokens.end(), more.begin(), more.end());
    } else if (item.is_number_integer() && item.get<uint64_t>() < served.tokenizer.size()) {
      tokens.push_back(item.get<Token>());
    } else {
      prompt.refuse(fmt::format("may hold only strings and token ids from 0 to {}", served.tokenizer.size() - 1));
    }
    options.add_special = false;
  }
  return tokens;
}

std::vector<Token> read_raw_prompt(const Visit& visit, const Field& prompt) {
  const TokenizeOptions options{.add_special = visit.body["add_special_tokens"].boolean().value_or(true)};
  std::vector<Token> tokens = read_prompt(visit.served, prompt, options);
  const bool starts_with_id = prompt.json().is_array() && !prompt.json().empty() && !prompt.json()[0].is_string();
  if (starts_with_id) return tokens;
  return with_single_bos(std::move(tokens), visit.served.tokenizer.encode("", options));
}

}  // namespace hunch::server
