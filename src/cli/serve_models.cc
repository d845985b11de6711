#include "cli/serve_models.h"

#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <map>

#include "base/expect.h"
#include "base/system.h"
#include "cli/environment.h"
#include "cli/serve_options.h"
#include "cli/speculation.h"
#include "cli/terminal.h"

namespace hunch::cli {
namespace {

constexpr auto kIdleLimit = std::chrono::minutes(10);

// Leaves room for the rest of the process: connections, bodies, grammars and what the allocator holds back.
std::optional<uint64_t> default_memory_budget() {
  const std::optional<uint64_t> available = os::available_memory();
  if (!available) return std::nullopt;
  const uint64_t headroom = std::clamp(*available / 8, 128 * kMebibyte, 1024 * kMebibyte);
  return *available - std::min(headroom, *available / 2);
}

server::Recipe serving_recipe(const Model& model, ServePlan plan, const SpeculationFlags& speculation) {
  ChatFormat chat(model, plan.source);
  Sampling sampling = plan.command.sampling.over(model.sampling_defaults());
  sampling.top_k = std::max(sampling.top_k, 0);  // llama-server takes -1 for "off"
  sampling.logit_bias = plan.settings.sampling.logit_bias;
  plan.settings.sampling = sampling;
  return {model, with_speculation(plan.engine, speculation, model), std::move(chat), std::move(plan.settings)};
}

// The models of `hunch list` that can run, without the default one. Nothing here reaches the network.
class OtherModels {
 public:
  OtherModels(ServePlan plan, std::filesystem::path default_file)
      : plan_(std::move(plan)), default_file_(std::move(default_file)) {
    hub_.offline = true;
    for (const std::string& folder : plan_.command.model_folders) hub_.gguf_folders.push_back({"--models-dir", folder});
    // These flags name tokens, files or drafters of the default model.
    plan_.source.reset();
    plan_.settings.sampling.logit_bias.clear();
    plan_.engine.tables_file.clear();
    plan_.engine.plain_tree.reset();
    if (auto& drafters = plan_.engine.drafters)
      std::erase_if(*drafters,
                    [](const std::string& name) { return name == "model" || name == "block" || name == "mtp"; });
  }

  std::vector<std::string> names() {
    std::vector<std::string> names;
    for (const StoredModel& model : list_models(hub_)) {
      std::error_code ignored;
      if (model.trouble.empty() && !equivalent(model.gguf_file, default_file_, ignored) && can_run(model.gguf_file))
        names.push_back(model.name);
    }
    return names;
  }

  server::Recipe open(const std::string& name) const {
    const std::vector<StoredModel> all = list_models(hub_);
    const auto stored = std::ranges::find(all, name, &StoredModel::name);
    if (stored == all.end()) fail(ErrorKind::not_found, "it is no longer on the disk");
    // A repository's safetensors may still have to be converted. Any other name could also be read as a path.
    const bool is_repository = stored->keeper == "Hugging Face" && name.find(':') == std::string::npos;
    const Model model(is_repository ? resolve_model("hf://" + name, hub_, {.on_notice = print_log_line})
                                    : stored->gguf_file);
    ServePlan plan = plan_;
    plan.settings.name = plan.settings.path = name;
    return serving_recipe(model, std::move(plan), {.cold = plan_.command.speculation.cold, .downloads = false});
  }

 private:
  // Reading a header takes a while, so the verdict is kept until the file changes.
  bool can_run(const std::filesystem::path& file) {
    std::error_code unconverted;
    const std::filesystem::file_time_type written = last_write_time(file, unconverted);
    if (unconverted) return true;
    auto& [checked, verdict] = verdicts_[file];
    if (std::exchange(checked, written) != written) verdict = trouble_with(file).empty();
    return verdict;
  }

  ServePlan plan_;
  std::filesystem::path default_file_;
  HubOptions hub_ = hub_options();
  std::map<std::filesystem::path, std::pair<std::filesystem::file_time_type, bool>> verdicts_;
};

server::PoolOptions pool_options(const ServePlan& plan, const server::Recipe& first,
                                 const std::filesystem::path& file) {
  const ServeCommand& command = plan.command;
  server::PoolOptions options{.idle_limit = kIdleLimit, .log = print_log_line};
  if (!plan.engine.stages.joins.empty()) return options;  // the stages hold this model, and the ring plans the memory
  options.memory_budget = plan.engine.memory_budget;
  // A device's plan takes all of its memory.
  options.is_on_device = !describe(first.model, first.engine).placement.empty();
  if (options.is_on_device) options.most_loaded = 1;
  if (command.most_models) options.most_loaded = *command.most_models > 0 ? *command.most_models : INT_MAX;
  if (const std::optional<int> seconds = command.idle_seconds)
    options.idle_limit = options.default_idle_limit =
        *seconds > 0 ? std::optional(std::chrono::seconds(*seconds)) : std::nullopt;
  if (!command.loads_others) return options;
  const auto others = std::make_shared<OtherModels>(plan, file);
  options.names = [others] { return others->names(); };
  options.open = [others](const std::string& name) { return others->open(name); };
  return options;
}

}  // namespace

ServePlan::ServePlan(const ServeCommand& flags)
    : command(flags), engine(engine_options(flags)), source(chat_template(flags)), settings(reply_settings(flags)) {
  for (const std::string& folder : flags.model_folders) {
    if (std::error_code ignored; !std::filesystem::is_directory(folder, ignored))
      fail(ErrorKind::invalid_argument, "--models-dir {} is not a folder", folder);
  }
}

std::unique_ptr<server::ModelPool> open_models(ServePlan plan) {
  const ServeCommand& command = plan.command;
  const ModelChoice choice{model_name(command), command.model.adapters};
  const std::filesystem::path file = command.hf_repo ? file_like_llama_cpp(choice) : model_file(choice);
  const Model model = open_model(file.string());
  EngineOptions& options = plan.engine;
  if (!options.memory_budget && options.checks_memory) options.memory_budget = default_memory_budget();
  const server::Recipe first = serving_recipe(model, plan, command.speculation);
  auto pool = std::make_unique<server::ModelPool>(first, pool_options(plan, first, file));

  const int context = pool->default_listing().context;
  warn_of_untrained_context(model, context);
  const int asked = options.context > 0 ? options.context : model.context_length();
  print_notice(fmt::format("Serving {}: a context of {} tokens{}, {} at once, {}", first.settings.name, context,
                           context < asked ? fmt::format(" (memory is too short for {})", asked) : "",
                           options.slots == 1 ? "1 request" : fmt::format("{} requests", options.slots),
                           options.memory_budget
                               ? fmt::format("a memory budget of {} MiB", *options.memory_budget / kMebibyte)
                               : "no memory budget"));
  return pool;
}

}  // namespace hunch::cli
