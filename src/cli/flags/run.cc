#include "base/expect.h"
#include "cli/flags/common.h"
#include "cli/flags/subcommands.h"

namespace hunch::cli {

CLI::App* add_run(CLI::App& parent, RunCommand& run) {
  CLI::App& app = *parent.add_subcommand("run", "Answer a prompt or a file of prompts, or chat");
  add_optional(app, "model-or-prompt", run.prompt, "A model, if a prompt follows or it plainly names one");
  add_optional(app, "prompt", run.second_word, "Follows any piped text (default: that alone, or a chat on a terminal)");
  add_machine_flags(app, run.model, run.engine);
  CLI::Option* model = app.get_option("--model")->each([&run](const std::string&) { run.has_model = true; });
  const auto set_repository = [&run](const std::string& name) {
    run.model.name = "hf://" + name;
    run.has_model = run.is_hf_repo = true;
  };
  app.add_option_function<std::string>("--hf-repo", set_repository, "Or -hf: a repository; its Q4_K_M file by default")
      ->excludes(model);
  add_memory_flag(app, run.engine);
  add_cache_folder_flags(app, run.engine);
  CLI::Option* file =
      add_optional(app, "-f,--file", run.file, "Read the prompt from a file; with --json, .jsonl and .csv hold many");
  CLI::Option* output =
      add_optional(app, "-o,--output", run.output, "Answer each line of -f into this file, or resume doing so")
          ->needs(file);
  const auto set_parallel = [&run](int lines) {
    expect_within("-np", lines, 1, kMaxRequests);
    run.parallel = lines;
  };
  app.add_option_function<int>("--parallel", set_parallel, "Or -np: the most lines of a file at once (16)");
  app.add_option_function<int>(
      "-n,--n-predict",
      [&run](int limit) {
        run.max_tokens = limit == -1 ? std::nullopt : std::optional(limit);
        run.has_max_tokens = true;
      },
      "The most tokens in a reply (default: until the context is full)");
  app.add_option("-c,--ctx-size", run.engine.context, "The most tokens of prompt and reply (default: the model's)");
  CLI::Option* system = add_optional(app, "--system", run.system, "The system message");
  CLI::Option* think = app.add_flag_function(
      "--think,!--no-think", [&run](int64_t count) { run.thinks = count > 0; },
      "Reason before the answer, or do not (default: the model's way)");
  CLI::Option* image = add_repeatable(app, "--image", run.images, "Show the model this picture; may be repeated")
                           ->type_name("FILE")
                           ->excludes(output);
  add_projector_flags(app, run.model.projector);
  app.add_flag("--raw", run.raw, "Skip the chat template")->excludes(system, think->take_last(), image);
  CLI::Option* schema =
      add_optional(app, "--json-schema", run.json_schema, "Make the answer fit a JSON schema, given as text or a file");
  add_optional(app, "--grammar-file", run.grammar_file, "Make the answer fit a GBNF grammar")->excludes(schema);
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
      ->excludes(json, output)
      ->group(group);
  app.add_flag("-v,--verbose", run.verbose, "Print the drafters' statistics after each reply")->group(group);
  app.footer(
      "Examples:\n  hunch run \"Why is the sky blue?\"\n"
      "  cat notes.txt | hunch run HuggingFaceTB/SmolLM3-3B:Q4_K_M --no-think \"Summarise this\"\n"
      "  hunch run -m model.gguf --temp 0 -f prompts.jsonl -o answers.jsonl");
  return &app;
}

CLI::App* add_stage(CLI::App& parent, StageCommand& stage) {
  CLI::App& app = *parent.add_subcommand("stage", "Run some of a model's layers for another machine");
  stage.model.name.clear();
  add_machine_flags(app, stage.model, stage.engine);
  app.get_option("--model")->description(
      "This machine's copy of the model (default: the coordinator sends its layers)");
  for (const char* flag : {"--lora", "--lora-scaled"}) app.get_option(flag)->needs("--model");
  add_memory_flag(app, stage.engine);
  app.add_option_function<std::string>(
         "--layers-dir", [&stage](const std::string& folder) { stage.server.layers_folder = folder; },
         "Keeps the layers that coordinators send (~/.cache/hunch/layers)")
      ->type_name("FOLDER")
      ->excludes("--model");
  add_size(app, "--layers-dir-size", stage.server.layers_folder_bytes,
           "The most MiB there (32768, or the memory if more)")
      ->excludes("--model");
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
  app.footer("Example:\n  hunch stage --listen 0.0.0.0:7070");
  return &app;
}

}  // namespace hunch::cli
