#include "cli/flags/common.h"
#include "cli/flags/subcommands.h"

namespace hunch::cli {

CLI::App* add_run(CLI::App& parent, RunCommand& run) {
  CLI::App& app = *parent.add_subcommand("run", "Answer a prompt or a file of prompts, or chat");
  CLI::Option* prompt = add_optional(app, "prompt", run.prompt, "Default: standard input, or a chat on a terminal");
  add_machine_flags(app, run.model, run.engine);
  add_memory_flag(app, run.engine);
  add_cache_folder_flags(app, run.engine);
  add_optional(app, "-f,--file", run.file, "Read the prompt from a file; with --json, a .jsonl file holds one a line")
      ->excludes(prompt);
  app.add_option_function<int>(
      "-n,--n-predict",
      [&run](int limit) {
        run.max_tokens = limit == -1 ? std::nullopt : std::optional(limit);
        run.has_max_tokens = true;
      },
      "The most tokens in a reply (default: until the context is full)");
  app.add_option("-c,--ctx-size", run.engine.context, "The most tokens of prompt and reply (default: the model's)");
  CLI::Option* system = add_optional(app, "--system", run.system, "The system message");
  app.add_flag("--raw", run.raw, "Skip the chat template")->excludes(system);
  add_repeatable(app, "--stop", run.stop, "End the reply before this text; may be repeated");
  CLI::Option* json = app.add_flag("--json", run.json, "Print one JSON object for each reply");
  app.add_option("--top-logprobs", run.top_logprobs, "Add each token's N most likely alternatives")->needs(json);
  add_sampling_flags(app, run.sampling, run.seed);
  add_ring_flags(app, run.engine.stages);
  add_speculation_flags(app, run.engine, run.speculation);
  const char* group = kSpeculationGroup;
  add_optional(app, "--prediction", run.prediction_file, "A file that the reply may resemble, to copy from")
      ->group(group);
  add_learning_flags(app, run.engine, run.speculation);
  app.add_flag("--show-drafts", run.show_drafts, "Colour each token by the drafter that proposed it")
      ->excludes(json)
      ->group(group);
  app.add_flag("-v,--verbose", run.verbose, "Print the drafters' statistics after each reply")->group(group);
  app.footer(
      "Examples:\n  hunch run \"Why is the sky blue?\"\n  hunch run -m model.gguf --temp 0 -f prompts.jsonl --json");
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

}  // namespace hunch::cli
