#include "cli/commands/serve/models.h"

#include <fmt/core.h>

#include <algorithm>
#include <climits>

#include "base/expect.h"
#include "base/os/attributes.h"
#include "base/system.h"
#include "cli/commands/serve/companions.h"
#include "cli/commands/serve/options.h"
#include "cli/commands/serve/store.h"
#include "cli/environment.h"
#include "cli/prompts.h"
#include "cli/speculation.h"
#include "cli/terminal/terminal.h"
#include "cli/words.h"
#include "hunch/device_trial.h"
#include "hunch/draft_choice.h"
#include "hunch/info.h"
#include "server/pool/purposes.h"

namespace hunch::cli {
namespace {

constexpr auto kIdleLimit = std::chrono::minutes(10);

// How the process's memory is divided before the first model is loaded.
struct MemoryPlan {
  std::optional<uint64_t> for_models;  // that the system has
  uint64_t for_requests;
  uint64_t ram_for_models;  // without swap
};

MemoryPlan plan_memory(const EngineOptions& engine) {
  // For what is not counted: idle connections, the log, and the gaps in the heap.
  constexpr uint64_t kSlack = 32 * kMebibyte;
  // Beside those that compute, the pool has one and so has the engine.
  const int threads = 2 + (engine.threads > 0 ? engine.threads : os::usable_processors().cores);
  const std::optional<uint64_t> available = os::available_memory_with_threads(threads);
  const uint64_t whole = std::min(available.value_or(UINT64_MAX), engine.memory_budget.value_or(UINT64_MAX));
  const uint64_t headroom =
      std::min(std::clamp(whole / 8, 128 * kMebibyte, 1024 * kMebibyte), available.value_or(UINT64_MAX) / 2);
  const uint64_t ram = os::available_ram().value_or(UINT64_MAX);
  return {available ? std::optional(*available - headroom) : std::nullopt, headroom - std::min(kSlack, headroom / 2),
          ram - std::min(ram, headroom)};
}

// Only the first load tries the GPU here. At a later one another model may hold it, so the pool makes room first.
server::ModelConfig serving_recipe(const Model& model, const std::filesystem::path& file, ServePlan plan,
                                   const SpeculationFlags& speculation, bool is_first_load = false) {
  if (model.purpose() != Purpose::generation) {
    // Command lines for llama-server often give a -c beyond the model's last position.
    plan.engine.context = std::min(plan.engine.context, model.context_length());
    plan.settings.speculates = false;
  }
  // The encoder's room depends on the verdict, which may be in the tuning folder.
  const EngineOptions engine = speculation.cold ? plan.engine : with_tuning(plan.engine);
  if (is_first_load && model.sees_images()) try_device(model, engine);
  if (model.sees_images() && !describe(model, engine).sees_images) {
    // Then every route tells the same, and an image in a tool's result becomes a note.
    print_log_line("The model runs without its image encoder, for which the memory budget has no room");
    Modelfile blind = model.modelfile();
    blind.projector.emplace();
    return serving_recipe(Model(file, {.offline = true}, {}, blind), file, std::move(plan), speculation, is_first_load);
  }
  ChatFormat chat(model, plan.source);
  Sampling sampling = plan.command.sampling.over(model.sampling_defaults());
  sampling.top_k = std::max(sampling.top_k, 0);  // llama-server takes -1 for "off"
  sampling.logit_bias = plan.settings.sampling.logit_bias;
  plan.settings.sampling = sampling;
  const Modelfile& modelfile = model.modelfile();
  if (!plan.command.sampling.has_seed) plan.settings.seed = modelfile.seed;
  if (!plan.command.max_tokens) plan.settings.max_tokens = modelfile.max_tokens;
  plan.settings.stop = modelfile.stop;
  return {model, with_speculation(plan.engine, speculation, model, print_log_line, is_first_load), std::move(chat),
          std::move(plan.settings), file};
}

// Opens the default model for each load, since its file may have been replaced in between.
class DefaultModel {
 public:
  explicit DefaultModel(const ServeCommand& command)
      : file_(find_file(command)),
        model_(open_model_file(file_, {.name = model_name(command), .projector = command.model.projector})) {}

  const std::filesystem::path& file() const { return file_; }
  const Model& model() const { return model_; }

  server::ModelConfig open(const ServePlan& plan) {
    server::ModelConfig recipe = serving_recipe(model_, file_, plan, plan.command.speculation, /*is_first_load=*/true);
    search_ = recipe.engine.drafter_search;
    return recipe;
  }

  server::ModelConfig reopen(const ServePlan& plan) {
    // One that has been deleted can still be read through the descriptor that is open.
    if (std::error_code ignored; exists(file_, ignored))
      model_ = Model(file_, {.offline = true}, {}, model_.modelfile());
    SpeculationFlags speculation = plan.command.speculation;
    speculation.downloads = false;
    ServePlan again = plan;
    again.engine.drafter_search = search_;
    return serving_recipe(model_, file_, std::move(again), speculation);
  }

 private:
  static std::filesystem::path find_file(const ServeCommand& command) {
    const ModelChoice choice{
        .name = model_name(command), .adapters = command.model.adapters, .projector = command.model.projector};
    return command.hf_repo ? file_like_llama_cpp(choice) : model_file(choice);
  }

  std::filesystem::path file_;
  Model model_;
  std::shared_ptr<DrafterSearch> search_;  // goes on while the model is unloaded
};

// One that has yet to be converted is judged by its class, and by whether it has sentence-transformers' files.
server::FoundPurpose purpose_of_stored(const StoredModel& stored, const Modelfile& modelfile = {}) try {
  if (std::error_code ignored; exists(stored.gguf_file, ignored))
    return {purpose_of(stored.gguf_file), true, sees_images(stored.gguf_file, modelfile)};
  Purpose guess = Purpose::generation;
  for (const StoredModel::File& file : stored.files) {
    if (file.path.filename() == "modules.json") guess = Purpose::embedding;
    if (file.path.filename() == "config.json" &&
        read_whole_text(file.path.string()).find("ForSequenceClassification") != std::string::npos)
      return {Purpose::reranking};
  }
  return {guess};
} catch (const Error&) {
  return {};
}

// The options with which a model other than the default is described.
EngineOptions options_to_describe(const Model& model, const ServePlan& plan) {
  EngineOptions options =
      model.purpose() == Purpose::generation ? plan.engine : companion_recipe(model, {}, {}, plan).engine;
  options.context = 1;
  return options;
}

// Why a model would not load, as far as that shows without reading its weights. Empty if nothing does.
std::string trouble_of(const StoredModel& stored, const ServePlan& plan) try {
  if (std::error_code unconverted; !stored.trouble.empty() || !exists(stored.gguf_file, unconverted))
    return stored.trouble;
  const Model model(stored.gguf_file);
  const ChatFormat chat(model);
  const EngineOptions options = options_to_describe(model, plan);
  const uint64_t needed = describe(model, options).memory.total();
  if (needed <= options.memory_budget.value_or(UINT64_MAX)) return {};
  return fmt::format("it needs {} MiB, and the memory budget is {} MiB", needed / kMebibyte,
                     options.memory_budget.value_or(0) / kMebibyte);
} catch (const Error& error) {
  return error.what();
}

// The models of --models-dir, and those of `hunch list` if they are offered. Nothing here reaches the network.
class OtherModels {
 public:
  OtherModels(ServePlan plan, const DefaultModel& default_model, std::shared_ptr<const Companions> companions,
              bool offers_library)
      : plan_(std::move(plan)),
        companions_(std::move(companions)),
        default_file_(default_model.file()),
        default_manifest_(default_model.model().modelfile().manifest),
        hub_(offers_library ? hub_options() : HubOptions()) {
    hub_.offline = true;
    for (const std::string& folder : plan_.command.model_folders) hub_.gguf_folders.push_back({"--models-dir", folder});
    // These flags name tokens, files or drafters of the default model.
    plan_.source.reset();
    plan_.settings.sampling.logit_bias.clear();
    plan_.engine.tables_file.clear();
    plan_.engine.plain_tree.reset();
    if (auto& drafters = plan_.engine.drafters)
      std::erase_if(*drafters, [](const std::string& name) {
        return name == "model" || name == "block" || name == "eagle3" || name == "assistant" || name == "mtp";
      });
  }

  std::vector<server::AvailableModel> search() const {
    std::vector<server::AvailableModel> offers;
    for (const StoredModel& model : list_models(hub_)) {
      offers.push_back({.name = model.name,
                        .alias_of = listed_default(model),
                        .version = version_of(model),
                        .find_trouble =
                            [this, model] {
                              std::string trouble = trouble_of(model, plan_);
                              os::return_free_memory();
                              return trouble;
                            },
                        .read_card =
                            [this, model] {
                              server::ModelCard card = read_card(model);
                              os::return_free_memory();
                              return card;
                            },
                        .find_purpose = [this, model] { return purpose_of_other(model); }});
    }
    return offers;
  }

  server::ModelConfig open(const std::string& name) const {
    const std::vector<StoredModel> all = list_models(hub_);
    const auto stored = std::ranges::find(all, name, &StoredModel::name);
    if (stored == all.end()) fail(ErrorKind::not_found, "it is no longer on the disk");
    // A repository's safetensors may still have to be converted. Any other name could also be read as a path.
    const bool is_repository = stored->keeper == "Hugging Face" && name.find(':') == std::string::npos;
    const Modelfile modelfile = modelfile_of(*stored);
    const Reporter reporter{.on_notice = print_log_line};
    const Model model(is_repository                ? resolve_model("hf://" + name, hub_, reporter)
                      : modelfile.adapters.empty() ? stored->gguf_file
                                                   : resolve_model(name, hub_, reporter),
                      {.offline = true}, {}, modelfile);
    for (const std::string& warning : model.warnings())
      print_log_line(fmt::format("Warning about {}: {}", name, warning));
    if (model.purpose() != Purpose::generation) return companion_recipe(model, stored->gguf_file, name, plan_);
    ServePlan plan = plan_;
    plan.settings.name = plan.settings.path = name;
    return serving_recipe(model, stored->gguf_file, std::move(plan),
                          {.cold = plan_.command.speculation.cold, .downloads = false});
  }

 private:
  // --no-mmproj holds for every model, and --mmproj only for the default one.
  Modelfile modelfile_of(const StoredModel& stored) const {
    Modelfile modelfile = stored.manifest.empty() ? Modelfile() : find_modelfile(stored.name, hub_);
    if (plan_.command.model.projector == std::filesystem::path()) modelfile.projector.emplace();
    return modelfile;
  }

  server::FoundPurpose purpose_of_other(const StoredModel& stored) const try {
    return purpose_of_stored(stored, modelfile_of(stored));
  } catch (const Error&) {
    return purpose_of_stored(stored);
  }

  server::ModelCard read_card(const StoredModel& stored) const {
    if (std::error_code unconverted; !exists(stored.gguf_file, unconverted) && !stored.files.empty())
      return {.format = "safetensors",
              .bytes = stored.bytes(),
              .modified_at = server::time_of_writing(stored.files[0].path),
              .purpose = purpose_of_stored(stored).purpose};
    try {
      const Model model(stored.gguf_file, {.offline = true}, {}, modelfile_of(stored));
      const EngineOptions options = options_to_describe(model, plan_);
      return server::card_of(model, describe(model, options), ChatFormat(model),
                             plan_.command.sampling.over(model.sampling_defaults()), stored.gguf_file);
    } catch (const Error&) {  // One damaged model must not fail the list of all. A request for it gets the cause.
      return {.bytes = stored.bytes()};
    }
  }

  // The listed name of the default model that it is, for any purpose, or "". Ollama's models may share their weights,
  // and differ in the rest.
  std::string listed_default(const StoredModel& model) const {
    const auto is_same = [&](const std::filesystem::path& file, const std::filesystem::path& manifest) {
      std::error_code ignored;
      return model.manifest == manifest && (!manifest.empty() || equivalent(model.gguf_file, file, ignored));
    };
    if (is_same(default_file_, default_manifest_)) return plan_.settings.name;
    for (const auto& [purpose, config] : companions_->by_purpose()) {
      if (is_same(config.file, config.model.modelfile().manifest)) return config.settings.name;
    }
    return {};
  }

  static std::string version_of(const StoredModel& model) {
    return fmt::format("{} {} {} {}", model.gguf_file.string(), model.trouble, model.bytes(),
                       os::time_written(model.gguf_file).time_since_epoch().count());
  }

  ServePlan plan_;
  std::shared_ptr<const Companions> companions_;
  std::filesystem::path default_file_;
  std::filesystem::path default_manifest_;
  HubOptions hub_;
};

// Offers the companions beside the models that `options` has already.
void add_companions(const std::shared_ptr<const Companions>& companions, server::PoolOptions& options) {
  if (companions->by_purpose().empty()) return;
  for (const auto& [purpose, config] : companions->by_purpose()) options.other_defaults[purpose] = config.settings.name;
  options.search = [companions, search = options.search] {
    std::vector<server::AvailableModel> offers = search ? search() : std::vector<server::AvailableModel>();
    offers.insert(offers.end(), companions->offers().begin(),
                  companions->offers().end());  // the later of a name prevails
    return offers;
  };
  options.open = [companions, open = options.open](const std::string& name) {
    const server::ModelConfig* config = companions->find(name);
    return config != nullptr ? *config : open(name);
  };
}

server::PoolOptions pool_options(const ServePlan& plan, const std::shared_ptr<DefaultModel>& default_model,
                                 const std::shared_ptr<const Companions>& companions) {
  const ServeCommand& command = plan.command;
  server::PoolOptions options{.idle_limit = kIdleLimit,
                              .request_memory = plan.request_memory,
                              .aliases = split(command.alias, ','),
                              .reopen_default = [default_model, plan] { return default_model->reopen(plan); },
                              .log = print_log_line};
  options.aliases.push_back(model_name(command));
  options.obeys_keep_alive = plan.engine.stages.joins.empty();
  if (!plan.engine.stages.joins.empty()) return options;  // the stages hold this model, and the ring plans the memory
  options.memory_budget = plan.engine.memory_budget;
  if (command.most_models)
    options.most_loaded = options.most_on_device = *command.most_models > 0 ? *command.most_models : INT_MAX;
  if (const std::optional<int> seconds = command.idle_seconds)
    options.idle_limit = options.default_idle_limit =
        *seconds > 0 ? std::optional(std::chrono::seconds(*seconds)) : std::nullopt;

  // The models on the disk may be private, so others get them only if the command says so.
  const bool offers_library = command.loads_others.value_or(!plan.is_shared);
  if (command.loads_others == false || (!offers_library && command.model_folders.empty())) return options;
  const auto others = std::make_shared<OtherModels>(plan, *default_model, companions, offers_library);
  options.search = [others] { return others->search(); };
  options.open = [others](const std::string& name) { return others->open(name); };
  std::vector<std::filesystem::path> default_files = {default_model->file()};
  for (const auto& [purpose, config] : companions->by_purpose()) default_files.push_back(config.file);
  if (!plan.is_shared) options.store = store_actions(hub_options(), default_files);
  return options;
}

}  // namespace

ServePlan::ServePlan(const ServeCommand& flags)
    : command(flags),
      engine(engine_options(flags)),
      source(chat_template(flags)),
      settings(reply_settings(flags)),
      request_memory(std::make_shared<server::MemoryBudget>(plan_memory(engine).for_requests)) {
  for (const std::string& folder : flags.model_folders) {
    if (std::error_code ignored; !std::filesystem::is_directory(folder, ignored))
      fail(ErrorKind::invalid_argument, "--models-dir {} is not a folder", folder);
  }
}

std::unique_ptr<server::ModelPool> open_models(ServePlan plan) {
  const ServeCommand& command = plan.command;
  const auto default_model = std::make_shared<DefaultModel>(command);
  const Model model = default_model->model();
  EngineOptions& options = plan.engine;
  const MemoryPlan memory = plan_memory(options);
  plan.request_memory->set_own(memory.for_requests);
  if (!options.memory_budget && options.checks_memory) options.memory_budget = memory.for_models;
  if (plan.is_shared) plan.settings.path = plan.settings.name;

  const auto companions = std::make_shared<const Companions>(plan, model);
  const server::ModelConfig first = default_model->open(plan);
  server::PoolOptions for_pool = pool_options(plan, default_model, companions);
  add_companions(companions, for_pool);
  for_pool.lendable_budget = memory.for_models.value_or(UINT64_MAX);
  for_pool.swap_bytes = std::max(options.memory_budget.value_or(0), memory.ram_for_models) - memory.ram_for_models;
  auto pool = std::make_unique<server::ModelPool>(first, std::move(for_pool));

  const int context = pool->default_listing().context;
  warn_of_untrained_context(model, context);
  const int asked = first.engine.context > 0 ? first.engine.context : model.default_context();
  print_notice(fmt::format("Serving {}: a context of {} tokens{}, {} at once, {}", first.settings.name, context,
                           context < asked ? fmt::format(" (memory is too short for {})", asked) : "",
                           options.slots == 1 ? "1 request" : fmt::format("{} requests", options.slots),
                           options.memory_budget
                               ? fmt::format("a memory budget of {} MiB", *options.memory_budget / kMebibyte)
                               : "no memory budget"));
  for (const auto& [purpose, config] : companions->by_purpose()) {
    print_notice(fmt::format("Serving {} for {}: texts of up to {} tokens", config.settings.name,
                             server::words_for(purpose).name, config.model.default_context()));
  }
  return pool;
}

}  // namespace hunch::cli
