#include "cli/flags/common.h"

#include <fmt/format.h>

#include <charconv>
#include <climits>

#include "base/error.h"
#include "base/expect.h"
#include "cli/commands/stage_plan.h"
#include "cli/environment.h"
#include "cli/terminal/terminal.h"
#include "cli/words.h"
#include "hunch/draft_choice.h"

namespace hunch::cli {
namespace {

Adapter parse_scaled_adapter(const std::string& entry) {
  const size_t colon = entry.rfind(':');
  Adapter adapter{entry.substr(0, colon)};
  if (colon == std::string::npos || !CLI::detail::lexical_cast(entry.substr(colon + 1), adapter.scale))
    fail(ErrorKind::invalid_argument, "--lora-scaled takes FILE:SCALE, such as style.gguf:0.5, not '{}'", entry);
  return adapter;
}

// llama.cpp has several ways to say "as many as fit".
std::optional<int> parse_gpu_layers(const std::string& text) {
  if (text == "auto" || text == "all") return std::nullopt;
  int layers = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), layers);
  if (error != std::errc() || end != text.data() + text.size())
    fail(ErrorKind::invalid_argument, "-ngl takes a number of layers, auto or all, not '{}'", text);
  return layers < 0 ? std::nullopt : std::optional(layers);
}

void add_device_flags(CLI::App& app, DeviceOptions& device) {
  device.name = default_device();
  device.log = print_log_line;
  app.add_option("--device", device.name, "auto, cpu (exact), or a device that `hunch info` lists (auto)");
  const char* group = "GPU (by default, it takes as much as fits)";
  const auto set_layers = [&device](const std::string& text) { device.layers = parse_gpu_layers(text); };
  app.add_option_function<std::string>("--n-gpu-layers", set_layers, "Or -ngl: the most layers on the GPU")
      ->type_name("INT")
      ->group(group);
  app.add_flag_callback(
         "--cpu-moe", [&device] { device.ram_expert_layers = INT_MAX; }, "Keep all of a mixture's experts in RAM")
      ->group(group);
  add_optional(app, "--n-cpu-moe", device.ram_expert_layers, "The same for the first N layers")->group(group);
  add_size(app, "--device-memory", device.memory, "MiB of the GPU to use (default: what is free)")->group(group);
}

// Any of them replaces the calibrated tree.
void add_plain_tree_flags(CLI::App& app, std::optional<PlainTree>& tree) {
  const auto pinned = [&tree]() -> PlainTree& { return tree ? *tree : tree.emplace(); };
  const auto add = [&]<class T>(const char* name, T PlainTree::*field, const char* help) {
    app.add_option_function<T>(
           name, [=](const T& value) { pinned().*field = value; }, help)
        ->group(kSpeculationGroup);
  };
  add("--tree-budget", &PlainTree::budget, "Plain DDTree from a block drafter alone: its nodes (15)");
  add("--tree-top-k", &PlainTree::top_k, "Plain DDTree: the children of a node; 1 is a chain (8)");
  add("--draft-temp", &PlainTree::temperature, "Plain DDTree: the drafter's temperature (1)");
  app.add_flag_callback(
         "--chain-seed", [=] { pinned().chain_seed = true; }, "Plain DDTree: the likeliest path goes in first")
      ->group(kSpeculationGroup);
}

}  // namespace

CLI::Option* add_repeatable(CLI::App& app, const std::string& name, std::vector<std::string>& values,
                            const std::string& help) {
  return app.add_option(name, values, help)->allow_extra_args(false)->take_all();
}

void add_machine_flags(CLI::App& app, ModelChoice& model, EngineOptions& engine) {
  app.add_option("-m,--model", model.name, kModelHelp)->capture_default_str();
  add_adapter_flags(app, model.adapters);
  add_engine_flags(app, engine);
  app.add_flag_callback(
      "--no-memory-check", [&engine] { engine.checks_memory = false; }, "Load a model even if it seems not to fit");
}

void add_adapter_flags(CLI::App& app, std::vector<Adapter>& adapters) {
  const auto add = [&](const char* flag, bool is_scaled, const char* help) {
    const auto take = [&adapters, is_scaled](const std::vector<std::string>& lists) {
      for (const std::string& list : lists) {
        for (const std::string& entry : split(list, ','))
          adapters.push_back(is_scaled ? parse_scaled_adapter(entry) : Adapter{entry});
      }
    };
    app.add_option_function<std::vector<std::string>>(flag, take, help)
        ->allow_extra_args(false)
        ->take_all()
        ->type_name(is_scaled ? "FILE:SCALE" : "FILE");
  };
  add("--lora", false, "A PEFT or GGUF adapter to merge into the model; may be repeated");
  add("--lora-scaled", true, "The same, with a strength");
}

// With both, the model sees no images, as in llama.cpp.
void add_projector_flags(CLI::App& app, std::optional<std::filesystem::path>& projector) {
  const auto choose = [&projector](const std::string& file) {
    if (!file.empty() && projector != std::filesystem::path()) projector = file;
  };
  app.add_option_function<std::string>("--mmproj", choose,
                                       "The image encoder (default: found by itself); or --no-mmproj")
      ->type_name("FILE");
  app.add_flag_callback(
      "--no-mmproj", [&projector] { projector.emplace(); }, "Take no images");
}

void add_engine_flags(CLI::App& app, EngineOptions& engine) {
  app.add_option("-t,--threads", engine.threads, "Threads (default: one for each core)");
  std::map<std::string, Isa> isas;
  for (const Isa isa : kAllIsas) isas.emplace(isa_name(isa), isa);
  add_choice(app, "--isa", engine.isa, isas,
             "Kernels to use; all give the same output (default: the best for this CPU)");
  const std::map<std::string, CacheType> types = {
      {"f16", CacheType::f16}, {"q8_0", CacheType::q8_0}, {"q4_0", CacheType::q4_0}};
  add_choice(app, "--cache-type-k", engine.key_cache, types, "Or -ctk: how keys are stored, in 16, 8 or 4 bits (f16)");
  add_choice(app, "--cache-type-v", engine.value_cache, types, "Or -ctv: the same for values (f16)");
  add_device_flags(app, engine.device);
}

void add_memory_flag(CLI::App& app, EngineOptions& engine) {
  add_size(app, "--memory", engine.memory_budget, "MiB for weights and caches (default: most of what is free)");
}

void add_cache_folder_flags(CLI::App& app, EngineOptions& engine) {
  engine.cache_log = print_log_line;
  app.add_option_function<std::string>(
         "--cache-dir", [&engine](const std::string& folder) { engine.cache_folder = folder; },
         "Keep prefixes and draft tables, which hold your text, across restarts")
      ->type_name("FOLDER");
  add_size(app, "--cache-dir-size", engine.cache_folder_bytes, "The most MiB in that folder (10240)");
}

void add_sampling_flags(CLI::App& parent, SamplingFlags& flags, std::optional<uint64_t>& seed) {
  const char* group = "Sampling (defaults are the model's where it states them)";
  add_optional(parent, "--temp", flags.temperature, "Temperature; 0 is greedy (0.8)")->group(group);
  add_optional(parent, "--top-k", flags.top_k, "Keep the K most likely tokens; 0 is off (40)")->group(group);
  add_optional(parent, "--top-p", flags.top_p, "Keep the most likely tokens that add up to P (0.95)")->group(group);
  add_optional(parent, "--min-p", flags.min_p, "Keep tokens at least P times as likely as the best (0.05)")
      ->group(group);
  add_optional(parent, "--repeat-penalty", flags.repeat_penalty, "Divides the logits of recent tokens (1)")
      ->group(group);
  add_optional(parent, "--frequency-penalty", flags.frequency_penalty, "Subtracted for each recent use (0)")
      ->group(group);
  add_optional(parent, "--presence-penalty", flags.presence_penalty, "Subtracted for any recent use (0)")->group(group);
  add_optional(parent, "--repeat-last-n", flags.penalty_window, "How many tokens are recent; -1 is all (64)")
      ->group(group);
  parent
      .add_option_function<std::string>(
          "-s,--seed",
          [&seed, &flags](const std::string& text) {
            seed = parse_seed(text);
            flags.has_seed = true;
          },
          "The same seed gives the same reply (a fresh one)")
      ->type_name("INT")
      ->group(group);
}

CLI::Option* add_layers_flag(CLI::App& app, StageOptions& stages) {
  return app
      .add_option("--layers", stages.layers, "Pin each machine's number of layers, this one's first, such as 10,14")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->take_all();
}

void add_ring_flags(CLI::App& app, StageOptions& stages) {
  const char* group = "Other machines (each runs `hunch stage`)";
  report_on_terminal(stages);
  add_repeatable(app, "--stage", stages.joins, "A stage's join string, or @FILE; may be repeated")
      ->type_name("JOIN")
      ->group(group);
  add_repeatable(app, "--spare", stages.spares, "The same, for a stage that only replaces a lost one")
      ->type_name("JOIN")
      ->group(group);
  add_layers_flag(app, stages)->group(group);
  app.add_option("--stage-wait", stages.wait_seconds, "Seconds to wait for a stage that the model cannot do without")
      ->capture_default_str()
      ->group(group);
}

void add_speculation_flags(CLI::App& app, EngineOptions& engine, SpeculationFlags& flags) {
  const char* group = kSpeculationGroup;
  add_optional(app, "--model-draft", flags.draft_model, "Or -md: a small model or any drafter (chosen by itself)")
      ->group(group);
  app.add_option_function<std::string>(
         "--drafters", [&engine](const std::string& list) { engine.drafters = parse_drafters(list); },
         fmt::format("auto, none, or some of {} (auto)", fmt::join(drafter_names(), ",")))
      ->group(group);
  add_optional(app, "--tree-size", engine.tree_size, "Pin the number of drafted tokens in a pass")->group(group);
  add_optional(app, "--draft-passes", engine.draft_passes, "Pin the draft model's passes in a round")->group(group);
  add_plain_tree_flags(app, engine.plain_tree);
  add_optional(app, "--window", engine.window, "Pin the most draft tokens along one path of a pass")->group(group);
  add_optional(app, "--pipeline-depth", engine.pipeline_depth, "Pin the passes in flight over stages; 1 is serial")
      ->group(group);
  app.add_option("--accept-threshold", engine.accept_threshold,
                 "Keep one token of a window that matches less than this share (0)")
      ->group(group);
  app.add_option("--split-probability", engine.split_probability, "End a window at each position with this chance (0)")
      ->group(group);
}

void add_learning_flags(CLI::App& app, EngineOptions& engine, SpeculationFlags& flags) {
  const char* group = kSpeculationGroup;
  app.add_option_function<std::string>(
         "--draft-tables", [&engine](const std::string& file) { engine.tables_file = file; },
         "Keep the drafters' tables, which hold your text, in this file")
      ->group(group);
  app.add_flag("--cold", flags.cold, "Neither read nor save measured costs and acceptance")->group(group);
}

const CLI::App* subcommand_named(const CLI::App& app, const std::string& name) {
  const auto found = app.get_subcommands([&](const CLI::App* each) { return each->get_name() == name; });
  return found.empty() ? nullptr : found[0];
}

std::string parser_spelling(const CLI::App& app, const std::string& word) {
  // CLI11 has no short flags of several letters, and its help would list every long spelling.
  static constexpr std::pair<const char*, const char*> kSpellings[] = {
      {"--cache-ram", "-cram"},
      {"--cache-type-k", "-ctk"},
      {"--cache-type-v", "-ctv"},
      {"--cors-origin", "--cors-origins"},
      {"--cpu-moe", "-cmoe"},
      {"--device", "-dev"},
      {"--help", "--usage"},
      {"--hf-file", "-hff"},
      {"--hf-repo", "-hf -hfr"},
      {"--hf-repo-draft", "-hfd -hfrd --spec-draft-hf"},
      {"--hf-token", "-hft"},
      {"--mmproj", "-mm"},
      {"--model-draft", "-md --spec-draft-model"},
      {"--n-cpu-moe", "-ncmoe"},
      {"--n-gpu-layers", "-ngl --gpu-layers"},
      {"--n-predict", "--predict"},
      {"--no-webui", "--no-ui"},
      {"--parallel", "-np"},
      {"--reasoning", "-rea"},
      {"--temp", "--temperature"},
      {"--ubatch-size", "-ub"},
      {"--webui", "--ui"},
  };
  for (const auto& [flag, spellings] : kSpellings) {
    if (has_word(spellings, word) && app.get_option_no_throw(flag) != nullptr) return flag;
  }
  return word;
}

std::optional<uint64_t> parse_seed(const std::string& text) {
  if (text == "-1") return std::nullopt;  // llama.cpp's way to ask for a fresh one
  uint64_t seed = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seed);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail(ErrorKind::invalid_argument, "--seed takes a whole number from 0 to 2^64 - 1, not '{}'", text);
  }
  return seed;
}

std::optional<std::vector<std::string>> parse_drafters(const std::string& list) {
  if (list == "auto") return std::nullopt;
  if (list == "none") return std::vector<std::string>();
  return CLI::detail::split(list, ',');
}

}  // namespace hunch::cli
