#include "server/common_fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "server/sampling_fields.h"
#include "server/unsupported_fields.h"

namespace hunch::server {
namespace {

constexpr double kAny = Unsupported::kAny;
constexpr Unsupported kUnsupported[] = {
    {"n", "send a request for each reply", 1, 1},
    {"n_cmpl", "send a request for each reply", 1, 1},
    {"best_of", "leave it out, or set it to 1", 1, 1},
    {"echo", "leave it out, or set it to false"},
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
};

// Absent if all are.
Field first_of(const Field& body, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (Field field = body[name]) return field;
  }
  return body[*names.begin()];
}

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

// As in llama.cpp, an absent or empty schema stands for any object.
OutputFormat format_of_schema(const Field& schema) {
  if (schema.json().empty() && !schema.json().is_array()) return {OutputFormat::Kind::json_object};
  return {OutputFormat::Kind::json_schema, write_json(schema.json())};
}

OutputFormat read_response_format(const Field& format) {
  const std::string type = format["type"].string().value_or("text");
  if (type == "text") return {};
  if (type == "json_object") return format_of_schema(format["schema"]);
  if (type != "json_schema") format["type"].refuse("must be text, json_object or json_schema");
  return format_of_schema(format["schema"] ? format["schema"] : format["json_schema"].required()["schema"]);
}

void add_variables(Json& variables, std::string_view json) {
  if (!json.empty()) variables.update(read_json(json, "chat_template_kwargs"));
}

void add_effort(Json& variables, const std::string& effort) {
  if (effort == "none") {
    variables.erase("reasoning_effort");
    variables["enable_thinking"] = false;
  } else if (!effort.empty()) {
    variables["reasoning_effort"] = effort;
    if (!variables.contains("enable_thinking")) variables["enable_thinking"] = true;
  }
}

}  // namespace

void read_options(const Visit& visit, Request& request) {
  const Field& body = visit.body;
  const Settings& settings = visit.served.settings;
  refuse_unsupported(body, kUnsupported);
  request.sampling = read_sampling(body, settings.sampling, visit.served.tokenizer);
  request.seed = read_seed(body["seed"], settings.seed);
  request.max_tokens =
      read_token_limit(first_of(body, {"n_predict", "max_completion_tokens", "max_tokens"}), settings.max_tokens);
  read_stops(body["stop"], request.stop);
  request.prediction = read_prediction(body["prediction"]);
  request.speculate = allows_speculation(body) && settings.speculates;
  request.reuse_prefix = body["cache_prompt"].boolean().value_or(true);
  request.stop_loops = body["stop_loops"].boolean().value_or(settings.stop_loops);
}

OutputFormat read_output_format(const Field& body) {
  OutputFormat format = read_response_format(body["response_format"]);
  if (const Field schema = body["json_schema"]) {
    if (format.kind == OutputFormat::Kind::json_schema) schema.refuse("conflicts with the schema of 'response_format'");
    format = format_of_schema(schema);
  }
  if (std::string grammar = body["grammar"].string().value_or(""); !grammar.empty()) {
    if (format.kind != OutputFormat::Kind::text) body["grammar"].refuse("cannot be combined with a JSON format");
    format = {OutputFormat::Kind::gbnf, std::move(grammar)};
  }
  return format;
}

void expect_prompt_size(size_t bytes) {
  constexpr size_t kMaxMebibytes = 8;  // about two million tokens
  if (bytes > kMaxMebibytes << 20)
    throw Refusal(400, fmt::format("the prompt's text is larger than the limit of {} MiB", kMaxMebibytes));
}

Chat with_chat_options(const Visit& visit, Chat chat) {
  expect_prompt_size(chat.messages_json.size() + chat.tools_json.size());
  const Field& body = visit.body;
  const Settings& settings = visit.served.settings;
  Json variables = Json::object();
  add_variables(variables, settings.template_kwargs_json);
  if (settings.reasoning) variables["enable_thinking"] = *settings.reasoning;
  add_effort(variables, body["reasoning_effort"].string().value_or(""));
  if (const Field kwargs = body["chat_template_kwargs"]) {
    kwargs["enable_thinking"].boolean();  // a template would take the string "false" for true
    variables.update(kwargs.json());
  }
  add_variables(variables, chat.template_kwargs_json);
  chat.template_kwargs_json = variables.empty() ? "" : write_json(variables);

  const Field budget = first_of(body, {"reasoning_budget", "reasoning_budget_tokens", "thinking_budget_tokens"});
  if (chat.reasoning_budget < 0) chat.reasoning_budget = budget.count().value_or(-1);
  if (chat.reasoning_budget < 0) chat.reasoning_budget = settings.reasoning_budget;
  return chat;
}

Call chat_call(const Visit& visit, Chat chat) {
  PreparedChat prepared = visit.served.chat.prepare(with_chat_options(visit, std::move(chat)));
  read_options(visit, prepared.request);
  return {std::move(prepared.request), std::move(prepared.parser), visit.body["stream"].boolean().value_or(false)};
}

Call completion_call(const Visit& visit, std::vector<Token> prompt) {
  Call call{.request = {.prompt = std::move(prompt)}, .streams = visit.body["stream"].boolean().value_or(false)};
  read_options(visit, call.request);
  call.request.constraint = constrain(visit.served.model, read_output_format(visit.body));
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

std::string omitted_note(std::string_view kind) { return fmt::format("[{} omitted]", kind); }

std::string without_billing_stamp(std::string system) {
  constexpr std::string_view kKey = "cch=";
  if (!system.starts_with("x-anthropic-billing-header:")) return system;
  const size_t key = system.find(kKey);
  if (key >= system.find('\n')) return system;
  const size_t start = key + kKey.size();
  const size_t end = std::min(system.find_first_of("; \n", start), system.size());
  return system.replace(start, end - start, "00000");
}

}  // namespace hunch::server
