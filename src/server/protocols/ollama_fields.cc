#include "server/protocols/ollama_fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <ctime>

#include "base/os/calendar.h"
#include "server/common_fields.h"
#include "server/http/syntax.h"
#include "server/protocols/openai_wire.h"

namespace hunch::server {
namespace {

constexpr size_t kMaxQuotedOllamaName = 200;

constexpr std::string_view kOllamaOptions[] = {
    // These are obeyed, or refused by read_options if they ask for a sampler that hunch lacks.
    "temperature", "top_k", "top_p", "min_p", "repeat_penalty", "repeat_last_n", "presence_penalty",
    "frequency_penalty", "seed", "stop", "num_predict", "max_tokens", "num_ctx", "draft_num_predict", "typical_p",
    "tfs_z", "mirostat",
    // These say how to run the model, which the server's flags decide.
    "num_batch", "num_gpu", "main_gpu", "num_thread", "use_mmap", "use_mlock", "numa", "low_vram", "f16_kv",
    // These have no effect: the first three belong to what is refused, and Ollama itself no longer reads the others.
    "num_keep", "mirostat_tau", "mirostat_eta", "penalize_newline", "logits_all", "vocab_only", "embedding_only"};

struct DurationUnit {
  std::string_view name;
  double seconds;
};

// Go takes both the micro sign and the Greek mu.
constexpr DurationUnit kDurationUnits[] = {{"ns", 1e-9}, {"us", 1e-6}, {"\u00b5s", 1e-6}, {"\u03bcs", 1e-6},
                                           {"ms", 1e-3}, {"s", 1},     {"m", 60},         {"h", 3600}};

std::optional<double> seconds_in(std::string_view text) {
  constexpr std::string_view kOfNumber = "0123456789.";
  const bool is_negative = text.starts_with('-');
  if (is_negative || text.starts_with('+')) text.remove_prefix(1);
  if (text == "0") return 0;
  if (text.empty()) return std::nullopt;
  double seconds = 0;
  while (!text.empty()) {
    const std::string_view digits = text.substr(0, text.find_first_not_of(kOfNumber));
    text.remove_prefix(digits.size());
    const std::string_view name = text.substr(0, text.find_first_of(kOfNumber));
    text.remove_prefix(name.size());
    double count = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), count);
    const auto* unit = std::ranges::find(kDurationUnits, name, &DurationUnit::name);
    if (error != std::errc() || end != digits.data() + digits.size() || unit == std::end(kDurationUnits))
      return std::nullopt;
    seconds += count * unit->seconds;
  }
  return is_negative ? -seconds : seconds;
}

void refuse_unknown_options(const Field& options) {
  if (!options) return;
  if (!options.json().is_object()) options.refuse("must be an object");
  for (const auto& option : options.json().items()) {
    if (option.value().is_null() || std::ranges::count(kOllamaOptions, option.key()) > 0) continue;
    options[option.key().substr(0, kMaxQuotedOllamaName)].refuse("is not one of Ollama's options");
  }
}

// Ollama would drop the oldest messages or tokens to make room. A prompt is never cut here.
void fit_to_context(const Visit& visit, Request& request) {
  const int prompt_tokens = static_cast<int>(request.prompt.size()), context = read_ollama_context(visit);
  const bool is_narrower = context < visit.served.generator.context();
  if (prompt_tokens >= context) {
    throw Refusal(400, fmt::format("{}, and 'truncate' is not supported: shorten the prompt, or {}",
                                   Refusal(Refusal::Overflow{prompt_tokens, context}).what(),
                                   is_narrower ? "raise 'options.num_ctx'" : "start the server with a larger -c"));
  }
  if (is_narrower) request.max_tokens = std::min(request.max_tokens.value_or(context), context - prompt_tokens);
}

}  // namespace

std::string read_ollama_name(const Field& body) {
  const Field model = body["model"];
  const Field given = model && !model.is_empty_string() ? model : body["name"];
  std::string name = given.string().value_or("");
  if (name.size() > kMaxModelNameBytes) given.refuse(fmt::format("may have {} bytes", kMaxModelNameBytes));
  return name;
}

std::string find_ollama_model(const Arrival& arrival, std::optional<Purpose> purpose) {
  const std::string name = read_ollama_name(arrival.body());
  if (name.empty() || arrival.catalog.has_name(name)) return arrival.catalog.resolve(name, purpose);
  throw Refusal(404, fmt::format("model '{}' not found: /api/tags lists all", name.substr(0, kMaxQuotedOllamaName)));
}

std::optional<KeepAlive> read_keep_alive(const Field& field) {
  if (!field) return std::nullopt;
  const std::optional<double> seconds = field.json().is_number()   ? field.number()
                                        : field.json().is_string() ? seconds_in(field.text())
                                                                   : std::nullopt;
  if (!seconds) field.refuse("must be a number of seconds, or a duration such as '90s' or '1h30m'");
  const std::chrono::duration<double> time(*seconds);
  return *seconds < 0 || time >= kForever ? kForever : std::chrono::ceil<KeepAlive>(time);
}

int read_ollama_context(const Visit& visit) {
  refuse_unknown_options(visit.body["options"]);
  const Field given = visit.body["options"]["num_ctx"];
  const int asked = given.count().value_or(0), whole = visit.served.generator.context();
  if (asked < 0) given.refuse("must not be negative");
  return asked > 0 ? std::min(asked, whole) : whole;
}

void read_ollama_options(const Visit& visit, Request& request) {
  const Field& body = visit.body;
  const Field options = body["options"];
  refuse_unknown_options(options);
  read_options(options, visit.served.settings, visit.served.tokenizer, request);
  request.sampling.frequency_window = request.sampling.penalty_window;  // Ollama has one window for all penalties
  if (const std::optional<int> limit = options["num_predict"].count())
    request.max_tokens = *limit > 0 ? limit : std::nullopt;
  if (options["draft_num_predict"].count() == 0) request.speculate = false;
  fit_to_context(visit, request);

  if (body["logprobs"].boolean().value_or(false)) {
    OpenAiWire::ask_for_log_probs(body["top_logprobs"], request);
  } else if (body["top_logprobs"].count().value_or(0) != 0) {
    body["top_logprobs"].refuse("needs 'logprobs' to be true");
  }
}

bool knows_thinking(std::string_view chat_template) {
  const std::string text = lower_case(chat_template);
  return text.find("think") != std::string::npos || text.find("reasoning") != std::string::npos;
}

std::string timestamp(std::chrono::system_clock::time_point time) {
  const auto second = std::chrono::floor<std::chrono::seconds>(time);
  const std::time_t whole = std::chrono::system_clock::to_time_t(second);
  const std::tm parts = os::utc_time(whole);
  std::array<char, 32> text{};
  const size_t size = std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%S", &parts);
  return fmt::format("{}.{:06}Z", std::string_view(text.data(), size),
                     std::chrono::floor<std::chrono::microseconds>(time - second).count());
}

std::string json_line(const Json& value) { return write_json(value) + '\n'; }

}  // namespace hunch::server
