#include "cli/commands/serve/options.h"

#include <algorithm>
#include <charconv>
#include <climits>
#include <cstdlib>

#include "base/expect.h"
#include "base/network_paths.h"
#include "cli/commands/serve/key_file.h"
#include "cli/environment.h"
#include "cli/prompts.h"
#include "cli/terminal/terminal.h"
#include "cli/words.h"
#include "server/json.h"
#include "server/refusal.h"

namespace hunch::cli {
namespace {

constexpr double kSecondsForLateStages = 900;  // machines that start together come up in any order
// A bound from here up leaves the engine its own choice. Longer passes would only stall streams.
constexpr int kAmpleBatch = 120;
constexpr int kDaySeconds = 24 * 60 * 60;
constexpr std::string_view kHubPrefix = "hf://";

constexpr const char* kChatMl =
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

std::vector<std::string> items_of(const std::vector<std::string>& lists) {
  std::vector<std::string> items;
  for (const std::string& list : lists) std::ranges::move(split(list, ','), std::back_inserter(items));
  return items;
}

// Each is like 15043+1.5 or 15043-inf.
std::map<Token, float> logit_bias(const std::vector<std::string>& entries) {
  std::map<Token, float> bias;
  for (const std::string& entry : entries) {
    Token token = 0;
    const auto [sign, error] = std::from_chars(entry.data(), entry.data() + entry.size(), token);
    char* end = nullptr;
    const float value = std::strtof(sign, &end);
    if (error != std::errc() || (*sign != '+' && *sign != '-') || *end != '\0')
      fail(ErrorKind::invalid_argument, "--logit-bias takes a token and a change, such as 15043+1.5, not '{}'", entry);
    bias[token] += value;
  }
  return bias;
}

std::string template_kwargs(const ServeCommand& command) {
  server::Json kwargs = server::Json::object();
  if (const std::optional<bool> keeps = command.preserves_reasoning) {  // under each template's name for it
    kwargs["preserve_thinking"] = *keeps;
    for (const char* name : {"clear_thinking", "truncate_history_thinking", "drop_thinking"}) kwargs[name] = !*keeps;
  }
  if (command.reasoning_effort != "default") kwargs["reasoning_effort"] = command.reasoning_effort;
  for (const std::string& text : command.template_kwargs) {
    try {
      const server::Json more = server::read_json(text, "--chat-template-kwargs");
      if (!more.is_object()) fail(ErrorKind::invalid_argument, "--chat-template-kwargs takes a JSON object");
      kwargs.update(more);
    } catch (const server::Refusal& refusal) {
      throw Error(ErrorKind::invalid_argument, refusal.what());
    }
  }
  return kwargs.empty() ? "" : server::write_json(kwargs);
}

std::optional<bool> reasoning(const std::string& value) {
  if (has_word("on enabled true 1", value)) return true;
  if (has_word("off disabled false 0", value)) return false;
  if (has_word("auto -1", value)) return std::nullopt;
  fail(ErrorKind::invalid_argument, "--reasoning takes on, off or auto, not '{}'", value);
}

}  // namespace

// A file or a folder goes by its last part, and a repository by its whole name.
std::string shown_name(const std::string& name, const std::string& alias) {
  if (const std::vector<std::string> aliases = split(alias, ','); !aliases.empty()) return aliases[0];
  if (name.starts_with(kHubPrefix)) return name.substr(kHubPrefix.size());
  std::error_code ignored;
  const std::vector<std::string> parts = split(std::filesystem::path(name).generic_string(), '/');
  return !parts.empty() && !is_network_path(name) && std::filesystem::exists(name, ignored) ? parts.back() : name;
}

// An empty source is an error: a variable that was not set must not leave the server open.
std::vector<server::ApiKey> api_keys(const ServeCommand& command, KeyReading reading) {
  for (const std::string& list : command.api_keys) {
    if (split(list, ',').empty()) fail(ErrorKind::invalid_argument, "--api-key is empty");
  }
  const std::vector<std::string> given = items_of(command.api_keys);
  std::vector<server::ApiKey> keys(given.begin(), given.end());
  for (const std::string& file : command.api_key_files) {
    const std::string text = read_whole_text(file);
    std::vector<server::ApiKey> more = keys_in(text, file);
    // The last key may be revoked too. But a blank file is more likely one that is being written.
    const bool is_blank = text.find_first_not_of(" \t\n") == std::string::npos;
    if (more.empty() && (reading == KeyReading::first || is_blank))
      fail(ErrorKind::invalid_argument, "{} holds no API key", file);
    std::ranges::move(more, std::back_inserter(keys));
  }
  return keys;
}

server::ServerOptions server_options(const ServeCommand& command) {
  expect_within("--port", command.network.port, 0, 65535);
  expect_within("--drain-seconds", command.drain_seconds, 0, kDaySeconds);
  server::ServerOptions options = command.network;
  options.api_keys = api_keys(command, KeyReading::first);
  options.cors_origins = items_of(command.cors_origins);
  options.allowed_hosts = items_of(command.allowed_hosts);
  if (const std::optional<int> seconds = command.ping_seconds)
    options.ping_interval = std::chrono::seconds(*seconds > 0 ? *seconds : kDaySeconds);
  if (command.logs) options.log = print_log_line;
  return options;
}

// llama-server takes -1 for "choose for me" or "no limit".
EngineOptions engine_options(const ServeCommand& command) {
  EngineOptions options = command.speculation.cold ? command.engine : with_tuning(command.engine);
  options.threads = std::max(options.threads, 0);
  if (options.slots == -1) options.slots = ServeCommand::kDefaultSlots;
  expect_within("-np", options.slots, 1, kMaxRequests);
  const int rows = std::min(command.batch.value_or(INT_MAX), command.micro_batch.value_or(INT_MAX));
  expect_within("a batch size", rows, 1, INT_MAX);
  if (rows < kAmpleBatch) options.prefill_rows = rows;
  expect_within("--cache-ram", command.cache_mebibytes, -1, INT_MAX);
  options.prefix_cache_bytes = command.cache_mebibytes == -1 ? UINT64_MAX : command.cache_mebibytes * kMebibyte;
  options.stages.start_seconds = std::max(options.stages.wait_seconds, kSecondsForLateStages);
  return options;
}

std::string model_name(const ServeCommand& command) {
  if (!command.hf_repo) {
    if (command.hf_file) fail(ErrorKind::invalid_argument, "--hf-file needs a repository: add -hf owner/repo");
    return command.model.name;
  }
  const std::string& repo = *command.hf_repo;
  if (!command.hf_file) return fmt::format("{}{}", kHubPrefix, repo);
  return fmt::format("{}{}:{}", kHubPrefix, repo.substr(0, repo.find(':')), *command.hf_file);
}

std::optional<std::string> chat_template(const ServeCommand& command) {
  if (command.template_file) {
    std::string source = read_whole_text(*command.template_file);
    if (source.find_first_not_of(" \t\r\n") == std::string::npos)
      fail(ErrorKind::invalid_argument, "{} holds no template", *command.template_file);
    return source;
  }
  const std::optional<std::string>& text = command.chat_template;
  if (text == "chatml") return kChatMl;
  if (text && text->find('{') == std::string::npos) {
    fail(ErrorKind::invalid_argument,
         "--chat-template takes Jinja or chatml, not '{}'; leave it out to use the model's own template", *text);
  }
  return text;
}

server::Settings reply_settings(const ServeCommand& command) {
  expect_within("-n", command.max_tokens.value_or(-1), -2, INT_MAX);
  expect_within("--reasoning-budget", command.replies.reasoning_budget, -1, INT_MAX);
  expect_within("--embd-normalize", command.replies.embedding_norm, -1, INT_MAX);
  server::Settings settings = command.replies;
  settings.name = shown_name(model_name(command), command.alias);
  settings.path = model_name(command);
  settings.sampling.logit_bias = logit_bias(command.logit_bias);
  if (command.max_tokens >= 0) settings.max_tokens = command.max_tokens;
  settings.template_kwargs_json = template_kwargs(command);
  settings.reasoning = reasoning(command.reasoning);
  settings.speculates = !command.engine.drafters || !command.engine.drafters->empty();
  return settings;
}

}  // namespace hunch::cli
