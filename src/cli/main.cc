#include <CLI/CLI.hpp>

#include <charconv>
#include <climits>
#include <csignal>
#include <map>

#include "base/error.h"
#include "base/expect.h"
#include "cli/commands.h"
#include "cli/environment.h"
#include "cli/main_flags.h"
#include "cli/serve_arguments.h"
#include "cli/stage_plan.h"
#include "cli/terminal.h"
#include "cli/words.h"

namespace hunch::cli {
namespace {

constexpr int kUsageExit = 2;

// docs/cli.md lists these.
int exit_code(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::invalid_argument:
      return kUsageExit;
    case ErrorKind::not_found:
      return 3;
    case ErrorKind::bad_file:
      return 4;
    case ErrorKind::unsupported:
      return 5;
    case ErrorKind::io:
      return 6;
    case ErrorKind::network:
      return 7;
    case ErrorKind::context_overflow:
      return 8;
  }
  return 1;
}

CLI::Option* add_repeatable(CLI::App& app, const std::string& name, std::vector<std::string>& values,
                            const std::string& help) {
  return app.add_option(name, values, help)->allow_extra_args(false)->take_all();
}

template <class Field, class T>
void add_choice(CLI::App& app, const std::string& name, Field& field, const std::map<std::string, T>& choices,
                const std::string& help) {
  std::vector<std::string> names;
  names.reserve(choices.size());
  for (const auto& choice : choices) names.push_back(choice.first);
  app.add_option_function<std::string>(
         name, [&field, choices](const std::string& value) { field = choices.at(value); }, help)
      ->transform(CLI::IsMember(names, CLI::ignore_case));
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

constexpr const char* kModelHelp = "A GGUF file, a safetensors folder, owner/repo or owner/repo:Q8_0";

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

void add_cache_folder_flags(CLI::App& app, EngineOptions& engine) {
  engine.cache_log = print_log_line;
  app.add_option_function<std::string>(
         "--cache-dir", [&engine](const std::string& folder) { engine.cache_folder = folder; },
         "Keep prefixes and draft tables, which hold your text, across restarts")
      ->type_name("FOLDER");
  const auto set_size = [&engine](int mebibytes) {
    expect_within("--cache-dir-size", mebibytes, 1, INT_MAX);
    engine.cache_folder_bytes = static_cast<uint64_t>(mebibytes) << 20;
  };
  app.add_option_function<int>("--cache-dir-size", set_size, "The most MiB in that folder (10240)");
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
  const auto set_memory = [&device](int mebibytes) {
    expect_within("--device-memory", mebibytes, 1, INT_MAX);
    device.memory = static_cast<uint64_t>(mebibytes) << 20;
  };
  app.add_option_function<int>("--device-memory", set_memory, "MiB of the GPU to use (default: what is free)")
      ->group(group);
}

void add_engine_flags(CLI::App& app, EngineOptions& engine) {
  app.add_option("-t,--threads", engine.threads, "Threads (default: one for each core)");
  std::map<std::string, Isa> isas;
  for (const Isa isa : kAllIsas) isas.emplace(isa_name(isa), isa);
  add_choice(app, "--isa", engine.isa, isas,
             "Kernels to use; all give the same output (default: the best for this CPU)");
  const std::map<std::string, CacheType> types = {{"f16", CacheType::f16}, {"q8_0", CacheType::q8_0}};
  add_choice(app, "--cache-type-k", engine.key_cache, types,
             "Or -ctk: how keys are stored; q8_0 halves their memory (f16)");
  add_choice(app, "--cache-type-v", engine.value_cache, types, "Or -ctv: the same for values (f16)");
  add_device_flags(app, engine.device);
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

constexpr const char* kSpeculationGroup = "Speculation (changes only the speed, and tunes itself)";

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

void add_speculation_flags(CLI::App& app, EngineOptions& engine, SpeculationFlags& flags) {
  const char* group = kSpeculationGroup;
  add_optional(app, "--model-draft", flags.draft_model,
               "Or -md: a small model or a block drafter (the family's, if known)")
      ->group(group);
  app.add_option_function<std::string>(
         "--drafters", [&engine](const std::string& list) { engine.drafters = parse_drafters(list); },
         "auto, none, or some of suffix,prediction,ngram,recycle,model,block,mtp (auto)")
      ->group(group);
  add_optional(app, "--tree-size", engine.tree_size, "Pin the number of drafted tokens in a pass")->group(group);
  add_optional(app, "--draft-passes", engine.draft_passes, "Pin the draft model's passes in a round")->group(group);
  add_plain_tree_flags(app, engine.plain_tree);
  add_optional(app, "--window", engine.window, "Pin the most guesses along one path of a pass")->group(group);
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

CLI::App* add_run(CLI::App& parent, RunCommand& run) {
  CLI::App& app = *parent.add_subcommand("run", "Answer a prompt or a file of prompts, or chat");
  CLI::Option* prompt = add_optional(app, "prompt", run.prompt, "Default: standard input, or a chat on a terminal");
  add_machine_flags(app, run.model, run.engine);
  add_memory_flag(app, run.engine);
  add_cache_folder_flags(app, run.engine);
  add_optional(app, "-f,--file", run.file, "Read the prompt from a file; with --json, a .jsonl file holds one a line")
      ->excludes(prompt);
  app.add_option_function<int>(
      "-n,--n-predict", [&run](int limit) { run.max_tokens = limit == -1 ? std::nullopt : std::optional(limit); },
      "The most tokens in a reply (default: until the context is full)");
  app.add_option("-c,--ctx-size", run.engine.context, "The most tokens of prompt and reply (default: the model's)");
  CLI::Option* system = add_optional(app, "--system", run.system, "The system message");
  app.add_flag("--raw", run.raw, "Skip the chat template")->excludes(system);
  app.add_option("--stop", run.stop, "End the reply before this text; may be repeated")->allow_extra_args(false);
  CLI::Option* json = app.add_flag("--json", run.json, "Print one JSON object for each reply");
  app.add_option("--top-logprobs", run.top_logprobs, "Add each token's N most likely alternatives")->needs(json);
  add_sampling_flags(app, run.sampling, run.seed);
  add_ring_flags(app, run.engine.stages);
  add_speculation_flags(app, run.engine, run.speculation);
  const char* group = kSpeculationGroup;
  add_optional(app, "--prediction", run.prediction_file, "A file that the reply may resemble, to copy from")
      ->group(group);
  add_learning_flags(app, run.engine, run.speculation);
  app.add_flag("--show-drafts", run.show_drafts, "Colour each token by the drafter that guessed it")
      ->excludes(json)
      ->group(group);
  app.add_flag("-v,--verbose", run.verbose, "Print the drafters' statistics after each reply")->group(group);
  app.footer(
      "Examples:\n  hunch run \"Why is the sky blue?\"\n  hunch run -m model.gguf --temp 0 -f prompts.jsonl --json");
  return &app;
}

void add_network_flags(CLI::App& app, ServeCommand& serve) {
  app.option_defaults()->group("Network");
  app.add_option("--host", serve.host, "Off loopback, it needs a key or --no-auth")->capture_default_str();
  app.add_option("--port", serve.port, "0 picks a free one")->capture_default_str();
  add_repeatable(app, "--api-key", serve.api_keys, "Keys that clients must send, between commas");
  add_repeatable(app, "--api-key-file", serve.api_key_files, "Lines of KEY or NAME: KEY; read again at SIGHUP");
  app.add_flag("--no-auth", serve.no_auth, "Let anyone who can reach the host use it");
  add_repeatable(app, "--cors-origin", serve.cors_origins, "Web origins that may call the server, or *");
  add_repeatable(app, "--allowed-host", serve.allowed_hosts, "More names for the Host header, or *");
  app.add_flag_callback(
      "--no-webui", [&serve] { serve.serves_page = false; }, "Serve no web page");
  app.add_option("--drain-seconds", serve.drain_seconds, "How long open requests may go on after SIGTERM")
      ->capture_default_str();
}

void add_reply_flags(CLI::App& app, ServeCommand& serve) {
  app.option_defaults()->group("Replies (a request's own fields prevail)");
  app.add_option("-n,--n-predict", serve.max_tokens, "The most tokens in a reply (default: until the context is full)");
  app.add_flag("--stop-loops", serve.stop_loops, "End a reply that has begun to repeat itself");
  add_optional(app, "--chat-template-file", serve.template_file, "A Jinja template, in place of the model's");
  add_repeatable(app, "--chat-template-kwargs", serve.template_kwargs, "A JSON object of variables for the template");
  app.add_option("--reasoning", serve.reasoning, "on, off, or auto to let the template decide")->capture_default_str();
  app.add_option("--reasoning-budget", serve.reasoning_budget, "The most tokens of reasoning (default: no limit)");
}

// Flags that only the docs list: mostly llama-server's.
void add_unlisted_flags(CLI::App& app, ServeCommand& serve) {
  app.option_defaults()->group("");
  for (const char* name :
       {"--accept-threshold", "--split-probability", "--tree-budget", "--tree-top-k", "--draft-temp", "--chain-seed",
        "--window", "--pipeline-depth", "--draft-passes", "--tree-size", "--n-cpu-moe", "--device-memory", "--layers",
        "--isa", "--lora-scaled", "--cache-dir-size", "--spare", "--stage-wait", "--cpu-moe"})
    app.get_option(name)->group("");
  app.set_version_flag("--version", "hunch " HUNCH_VERSION)->group("");
  add_optional(app, "--models-max", serve.most_models, "");
  add_optional(app, "--sleep-idle-seconds", serve.idle_seconds, "");
  add_optional(app, "--hf-file", serve.hf_file, "");
  add_optional(app, "--hf-token", serve.hf_token, "");
  app.add_flag("--offline", serve.offline);
  app.add_option_function<std::string>(
      "--hf-repo-draft", [&serve](const std::string& repo) { serve.speculation.draft_model = "hf://" + repo; });
  app.add_flag_callback("--log-disable", [&serve] { serve.logs = false; });
  add_optional(app, "--sse-ping-interval", serve.ping_seconds, "");
  add_optional(app, "--ubatch-size", serve.micro_batch, "");
  add_repeatable(app, "--logit-bias", serve.logit_bias, "");
  add_optional(app, "--chat-template", serve.chat_template, "");
  app.add_option("--reasoning-effort", serve.reasoning_effort);
  app.add_flag_function("--reasoning-preserve,!--no-reasoning-preserve",
                        [&serve](int64_t count) { serve.preserves_reasoning = count > 0; });
}

// Each of these flags is in the table of serve_flags.cc too, which reads the command line first.
CLI::App* add_serve(CLI::App& parent, ServeCommand& serve) {
  CLI::App& app = *parent.add_subcommand("serve", "Serve OpenAI's, Anthropic's and llama.cpp's APIs, and a web page");
  add_machine_flags(app, serve.model, serve.engine);
  add_optional(app, "--hf-repo", serve.hf_repo, "Or -hf: a GGUF repository, as owner/repo[:Q4_K_M]");
  app.add_option("-a,--alias", serve.alias, "The model's name, as clients see it");
  app.add_option("-c,--ctx-size", serve.engine.context, "The most tokens of each request (default: the model's)");
  app.add_option("--parallel", serve.slots, "Or -np: the most requests at once")->capture_default_str();
  add_optional(app, "-b,--batch-size", serve.batch, "Or -ub: the most prompt tokens in a pass");
  app.add_option("--cache-ram", serve.cache_mebibytes, "MiB for the prefixes of finished requests; -1 is no limit")
      ->capture_default_str();
  add_memory_flag(app, serve.engine);
  add_cache_folder_flags(app, serve.engine);
  add_repeatable(app, "--models-dir", serve.model_folders, "More GGUF files for requests to name, beside `hunch list`");
  app.add_flag_function(
      "--models-autoload,!--no-models-autoload", [&serve](int64_t count) { serve.loads_others = count > 0; },
      "Whether requests may name other models (they may)");
  add_network_flags(app, serve);
  add_reply_flags(app, serve);
  add_sampling_flags(app, serve.sampling, serve.seed);
  add_ring_flags(app, serve.engine.stages);
  add_speculation_flags(app, serve.engine, serve.speculation);
  add_learning_flags(app, serve.engine, serve.speculation);
  add_unlisted_flags(app, serve);
  app.footer(
      "llama-server's flags and variables are known too. One that has no effect here gets a warning, and one that\n"
      "would change the answers is refused.");
  return &app;
}

CLI::App* add_stage(CLI::App& parent, StageCommand& stage) {
  CLI::App& app = *parent.add_subcommand("stage", "Run some of a model's layers for another machine");
  add_machine_flags(app, stage.model, stage.engine);
  add_memory_flag(app, stage.engine);
  app.add_option("--listen", stage.server.listen, "Off loopback, TLS and a secret are used; port 0 picks a free one")
      ->type_name("HOST:PORT")
      ->capture_default_str();
  app.add_option("--advertise", stage.server.advertise, "The address for the join string (default: this machine's)")
      ->type_name("HOST[:PORT]");
  app.add_flag("--secure", stage.server.is_secure, "Use TLS and a secret on loopback too");
  add_optional(app, "--identity", stage.identity_file, "Keeps the certificate and the secret (in ~/.local/state/hunch)")
      ->type_name("FILE");
  add_optional(app, "--join-file", stage.join_file, "Write the join string there, and do not print it")
      ->type_name("FILE");
  app.footer("Example:\n  hunch stage -m model.gguf --listen 0.0.0.0:7070");
  return &app;
}

CLI::App* add_pull(CLI::App& parent, PullCommand& pull) {
  CLI::App& app = *parent.add_subcommand("pull", "Download or update a model, and get it ready to run");
  app.add_option("model", pull.models, "owner/repo or owner/repo:Q4_K_M")->required()->take_all();
  return &app;
}

CLI::App* add_list(CLI::App& parent, ListCommand& list) {
  CLI::App& app = *parent.add_subcommand("list", "Show the models on this machine, and the disk that they take");
  app.add_flag("--json", list.json, "Print one JSON object, with every file");
  return &app;
}

CLI::App* add_remove(CLI::App& parent, RemoveCommand& remove) {
  CLI::App& app = *parent.add_subcommand("rm", "Delete a model, with its converted copy");
  app.add_option("model", remove.models, "A name from `hunch list`")->required()->take_all();
  app.add_flag("--converted", remove.converted_only, "Delete only the converted copy");
  app.add_flag("-y,--yes", remove.is_confirmed, "Do not ask before deleting files that hunch did not fetch");
  return &app;
}

CLI::App* add_convert(CLI::App& parent, ConvertCommand& convert) {
  CLI::App& app = *parent.add_subcommand("convert", "Write a model as a GGUF file");
  app.add_option("model", convert.model.name, "A safetensors folder, owner/repo or a GGUF file")->required();
  add_adapter_flags(app, convert.model.adapters);
  app.add_option("-o,--output", convert.output, "The file to write")->required();
  using enum WeightType;
  add_choice(app, "--type", convert.type,
             std::map<std::string, WeightType>{{"q8_0", q8_0},
                                               {"q4_0", q4_0},
                                               {"f16", f16},
                                               {"bf16", bf16},
                                               {"f32", f32},
                                               {"q4_k_m", q4_k_m},
                                               {"q6_k", q6_k}},
             "The type of the weights (default: q8_0)");
  return &app;
}

CLI::App* add_info(CLI::App& parent, InfoCommand& command) {
  CLI::App& app = *parent.add_subcommand("info", "Show a model's architecture, tensor types, kernels and memory needs");
  app.add_option("-m,--model,model", command.model, kModelHelp);
  app.add_flag("--devices", command.lists_devices, "List the devices that can run a model, and stop");
  app.add_option("-c,--ctx-size", command.engine.context, "The context to count memory for (default: the model's)");
  add_optional(app, "--model-draft", command.draft_model, "Or -md: count this draft model too");
  add_engine_flags(app, command.engine);
  app.add_flag("--json", command.json, "Print one JSON object");
  return &app;
}

CLI::App* add_perplexity(CLI::App& parent, PerplexityCommand& command) {
  CLI::App& app = *parent.add_subcommand("perplexity", "Measure how well a model predicts a text, as llama.cpp does");
  app.add_option("-f,--file,file", command.file, "A text file, or - for standard input")->required();
  add_machine_flags(app, command.model, command.engine);
  app.add_option("-c,--ctx-size", command.options.context, "The tokens of a chunk")->capture_default_str();
  add_optional(app, "--chunks", command.options.max_chunks, "The most chunks to read (default: all)");
  app.add_flag("--json", command.json, "Print one JSON object");
  return &app;
}

CLI::App* add_tokenize(CLI::App& parent, TokenizeCommand& command) {
  CLI::App& app = *parent.add_subcommand("tokenize", "Show a text's tokens, without loading weights");
  app.add_option("-m,--model", command.model, kModelHelp)->capture_default_str();
  CLI::Option* text = add_optional(app, "text", command.text, "Default: standard input");
  CLI::Option* file = app.add_option("-f,--file", command.file, "Read a file's bytes, as they are")->excludes(text);
  CLI::Option* ids = app.add_flag("--ids", command.ids, "Print only the ids, as a JSON list");
  app.add_flag("--no-bos", command.no_bos, "Do not add the BOS or EOS that the model asks for");
  app.add_flag("--no-parse-special", command.no_parse_special,
               "Take control tokens as plain text; with --decode, leave them out");
  CLI::Option* decode = app.add_flag("--decode", command.decode, "Read ids, and print their text")->excludes(ids);
  app.add_flag("--roles", command.roles, "Print each role's id and the stop set, as JSON")
      ->excludes(text, file, ids, decode);
  return &app;
}

CLI::App* add_template(CLI::App& parent, TemplateCommand& command) {
  CLI::App& app = *parent.add_subcommand("template", "Print a conversation as a chat template renders it");
  add_optional(app, "-m,--model", command.model, kModelHelp);
  add_optional(app, "--chat-template-file", command.template_file, "A Jinja template, in place of the model's");
  app.add_option("-f,--file", command.context_file,
                 "A JSON object of the template's variables, or - for standard input")
      ->required();
  add_optional(app, "--now", command.now, "The time for strftime_now, such as 2026-01-31T09:30:00 (default: now)");
  return &app;
}

CLI::App* add_bench_steps(CLI::App& bench, BenchStepsCommand& command) {
  CLI::App& app = *bench.add_subcommand("steps", "Time a step by its number of rows, and the prefill");
  add_machine_flags(app, command.model, command.engine);
  app.add_option("-c,--ctx-size", command.steps.context, "Tokens to prefill before the steps")->capture_default_str();
  app.add_option("--rows", command.steps.rows, "Row counts")->delimiter(',')->capture_default_str();
  app.add_option("--repeats", command.steps.repeats, "Timed steps for each row count")->capture_default_str();
  app.add_flag("--json", command.json, "Print one JSON object");
  return &app;
}

CLI::App* add_bench_decode(CLI::App& bench, BenchDecodeCommand& command) {
  CLI::App& app = *bench.add_subcommand("decode", "Time speculative decoding against plain decoding and other engines");
  add_machine_flags(app, command.model, command.engine);
  add_optional(app, "-f,--file", command.file, "A .jsonl file of prompts (default: a built-in set)");
  app.add_option("-n,--n-predict", command.max_tokens, "The most tokens in a reply")->capture_default_str();
  app.add_option("--temp", command.temperature, "Temperature; 0 is greedy")->capture_default_str();
  app.add_option_function<std::string>(
         "-s,--seed", [&command](const std::string& text) { command.seed = parse_seed(text); },
         "The same seed gives the same replies (default: a fresh one)")
      ->type_name("INT");
  app.add_option("--peer", command.peers, "Also time this llama-server; may be repeated")
      ->type_name("NAME=URL")
      ->allow_extra_args(false)
      ->take_all();
  add_optional(app, "-o,--output", command.output, "Also write PREFIX.md, PREFIX.json and PREFIX.svg")
      ->type_name("PREFIX");
  add_speculation_flags(app, command.engine, command.speculation);
  app.add_flag("--json", command.json, "Print one JSON object");
  return &app;
}

CLI::App* add_bench_stages(CLI::App& bench, BenchStagesCommand& command) {
  CLI::App& app =
      *bench.add_subcommand("stages", "Time plain, serial and pipelined decoding over delayed local stages");
  add_machine_flags(app, command.model, command.engine);
  command.engine.device.name = "cpu";
  app.get_option("--threads")->description("Threads of each stage (default: an equal share of the cores)");
  add_optional(app, "-f,--file", command.file, "A .jsonl file of prompts (default: a built-in set)");
  app.add_option("-n,--n-predict", command.max_tokens, "The most tokens in a reply")->capture_default_str();
  app.add_option("--temp", command.temperature, "Temperature; 0 is greedy")->capture_default_str();
  app.add_option("--modes", command.modes, "Some of these, and local for plain decoding without stages")
      ->delimiter(',')
      ->take_all()
      ->check(CLI::IsMember({"local", "plain", "serial", "pipelined"}))
      ->capture_default_str();
  app.add_option("--machines", command.machines, "Stages, the coordinator included")->capture_default_str();
  app.add_option("--delay", command.delay, "Milliseconds on each link, one way")->capture_default_str();
  app.add_option("--jitter", command.jitter, "The most milliseconds added to that, at random")->capture_default_str();
  add_optional(app, "--bandwidth", command.megabits, "Mbit/s on each link (default: no cap)");
  CLI::Option* simulate =
      app.add_flag("--simulate", command.simulates, "Run the same loop against a simulated clock and ring");
  add_layers_flag(app, command.engine.stages)->excludes(simulate);
  const auto add_costs = [&](const std::string& name, std::vector<double>& costs, const std::string& help) {
    app.add_option(name, costs, help)->delimiter(',')->expected(2)->type_name("STEP,ROW")->needs(simulate);
  };
  add_costs("--costs", command.target_costs,
            "Milliseconds of a step, and of each row in a large pass (default: measured)");
  add_costs("--draft-costs", command.draft_costs, "The same for the draft model");
  add_optional(app, "--row-width", command.row_width, "Numbers in a row on the links (default: the model's)")
      ->needs(simulate);
  add_speculation_flags(app, command.engine, command.speculation);
  app.add_flag("--json", command.json, "Print one JSON object");
  return &app;
}

// CLI11 takes them last first, and has no short flags of several letters such as llama.cpp's.
std::vector<std::string> arguments_for_cli11(int argc, char** argv, std::vector<std::string>& warnings) {
  std::vector<std::string> arguments(argv + 1, argv + argc);
  if (!arguments.empty() && arguments[0] == "serve") {
    ServeArguments serve = read_serve_arguments(std::span(arguments).subspan(1));
    warnings = std::move(serve.warnings);
    serve.words.insert(serve.words.begin(), "serve");
    return {serve.words.rbegin(), serve.words.rend()};
  }
  const std::map<std::string, std::string> long_names = {{"-md", "--model-draft"},   {"-ctk", "--cache-type-k"},
                                                         {"-ctv", "--cache-type-v"}, {"-dev", "--device"},
                                                         {"-ngl", "--n-gpu-layers"}, {"--gpu-layers", "--n-gpu-layers"},
                                                         {"-cmoe", "--cpu-moe"},     {"-ncmoe", "--n-cpu-moe"}};
  for (auto argument = arguments.begin(); argument != arguments.end() && *argument != "--"; ++argument) {
    if (long_names.contains(*argument)) *argument = long_names.at(*argument);
  }
  return {arguments.rbegin(), arguments.rend()};
}

int parse_and_execute(int argc, char** argv) {
  if (argc > 1 && std::string_view(argv[1]) == "train") execute_trainer(std::span(argv + 2, argv + argc));
  CLI::App app("Runs open language models fast, with exactly the output of plain decoding.", "hunch");
  app.set_version_flag("--version", "hunch " HUNCH_VERSION);
  app.require_subcommand(0, 1);
  app.option_defaults()->take_last();
  RunCommand run;
  ServeCommand serve;
  StageCommand stage;
  PullCommand pull;
  ListCommand list;
  RemoveCommand remove;
  ConvertCommand convert;
  InfoCommand info;
  PerplexityCommand perplexity;
  TokenizeCommand tokenize;
  TemplateCommand render;
  TeachCommand teach;
  BenchStepsCommand steps;
  BenchDecodeCommand decode;
  BenchStagesCommand staged;
  CLI::App* run_app = add_run(app, run);
  const CLI::App* serve_app = add_serve(app, serve);
  const CLI::App* stage_app = add_stage(app, stage);
  const CLI::App* pull_app = add_pull(app, pull);
  const CLI::App* list_app = add_list(app, list);
  const CLI::App* remove_app = add_remove(app, remove);
  const CLI::App* convert_app = add_convert(app, convert);
  const CLI::App* info_app = add_info(app, info);
  const CLI::App* perplexity_app = add_perplexity(app, perplexity);
  const CLI::App* tokenize_app = add_tokenize(app, tokenize);
  const CLI::App* template_app = add_template(app, render);
  const CLI::App* teach_app = add_teach(app, teach);
  add_train(app);
  CLI::App& bench = *app.add_subcommand("bench", "Measure speed")->require_subcommand(1);
  CLI::App* steps_app = add_bench_steps(bench, steps);
  const CLI::App* decode_app = add_bench_decode(bench, decode);
  const CLI::App* staged_app = add_bench_stages(bench, staged);
  run_app->get_option("--stop")->take_all();
  steps_app->get_option("--rows")->take_all();
  try {
    app.parse(arguments_for_cli11(argc, argv, serve.warnings));
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    fail(ErrorKind::invalid_argument, "{} (see --help)", error.what());
  }
  if (run_app->parsed()) return execute(run);
  if (serve_app->parsed()) return execute(serve);
  if (stage_app->parsed()) return execute(stage);
  if (pull_app->parsed()) return execute(pull);
  if (list_app->parsed()) return execute(list);
  if (remove_app->parsed()) return execute(remove);
  if (convert_app->parsed()) return execute(convert);
  if (info_app->parsed()) return execute(info);
  if (perplexity_app->parsed()) return execute(perplexity);
  if (tokenize_app->parsed()) return execute(tokenize);
  if (template_app->parsed()) return execute(render);
  if (teach_app->parsed()) return execute(teach);
  if (steps_app->parsed()) return execute(steps);
  if (decode_app->parsed()) return execute(decode);
  if (staged_app->parsed()) return execute(staged);
  std::cerr << app.help();
  return kUsageExit;
}

}  // namespace

std::optional<std::vector<std::string>> parse_drafters(const std::string& list) {
  if (list == "auto") return std::nullopt;
  if (list == "none") return std::vector<std::string>();
  return CLI::detail::split(list, ',');
}

void add_machine_flags(CLI::App& app, ModelChoice& model, EngineOptions& engine) {
  app.add_option("-m,--model", model.name, kModelHelp)->capture_default_str();
  add_adapter_flags(app, model.adapters);
  add_engine_flags(app, engine);
  app.add_flag_callback(
      "--no-memory-check", [&engine] { engine.checks_memory = false; }, "Load a model even if it seems not to fit");
}

void add_memory_flag(CLI::App& app, EngineOptions& engine) {
  const auto set = [&engine](int mebibytes) {
    expect_within("--memory", mebibytes, 1, INT_MAX);
    engine.memory_budget = static_cast<uint64_t>(mebibytes) << 20;
  };
  app.add_option_function<int>("--memory", set, "MiB for weights and caches (default: most of what is free)");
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
          "-s,--seed", [&seed](const std::string& text) { seed = parse_seed(text); },
          "The same seed gives the same reply (a fresh one)")
      ->type_name("INT")
      ->group(group);
}

}  // namespace hunch::cli

int main(int argc, char** argv) {
  using namespace hunch;
  std::signal(SIGXFSZ, SIG_IGN);  // a file size limit then fails the write, with a message
  try {
    return cli::parse_and_execute(argc, argv);
  } catch (const Error& error) {
    cli::print_error(error.what());
    return cli::exit_code(error.kind());
  } catch (const std::bad_alloc&) {
    cli::print_error("out of memory");
    return cli::exit_code(ErrorKind::io);
  } catch (const std::exception& error) {
    cli::print_error(error.what());
    return 1;
  }
}
