#include "cli/flags/common.h"
#include "cli/flags/subcommands.h"

namespace hunch::cli {

CLI::App* add_perplexity(CLI::App& parent, PerplexityCommand& command) {
  CLI::App& app = *parent.add_subcommand("perplexity", "Measure how well a model predicts a text, as llama.cpp does");
  app.add_option("-f,--file,file", command.file, "A text file, or - for standard input")->required();
  add_machine_flags(app, command.model, command.engine);
  app.add_option("-c,--ctx-size", command.options.context, "The tokens of a chunk")->capture_default_str();
  add_optional(app, "--chunks", command.options.max_chunks, "The most chunks to read (default: all)");
  app.add_flag("--json", command.json, "Print one JSON object");
  app.footer("Example:\n  hunch perplexity -m model.gguf -f text.txt --chunks 4");
  return &app;
}

CLI::App* add_bench_steps(CLI::App& bench, BenchStepsCommand& command) {
  CLI::App& app = *bench.add_subcommand("steps", "Time a step by its number of rows, and the prefill");
  add_machine_flags(app, command.model, command.engine);
  app.add_option("-c,--ctx-size", command.steps.context, "Tokens to prefill before the steps")->capture_default_str();
  app.add_option("--rows", command.steps.rows, "Row counts")->delimiter(',')->take_all()->capture_default_str();
  app.add_option("--repeats", command.steps.repeats, "Timed steps for each row count")->capture_default_str();
  app.add_flag("--json", command.json, "Print one JSON object");
  app.footer("Example:\n  hunch bench steps -m model.gguf --rows 1,8");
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
  add_repeatable(app, "--peer", command.peers, "Also time this llama-server; may be repeated")->type_name("NAME=URL");
  add_optional(app, "-o,--output", command.output, "Also write PREFIX.md, PREFIX.json and PREFIX.svg")
      ->type_name("PREFIX");
  add_speculation_flags(app, command.engine, command.speculation);
  app.add_flag("--json", command.json, "Print one JSON object");
  app.footer("Example:\n  hunch bench decode -m model.gguf -f prompts.jsonl -o results");
  return &app;
}

CLI::App* add_bench_stages(CLI::App& bench, BenchStagesCommand& command) {
  CLI::App& app = *bench.add_subcommand("stages", "Time plain, serial and pipelined decoding over stages");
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
  CLI::Option* stage = add_repeatable(app, "--stage", command.engine.stages.joins,
                                      "Use a running stage: its join string, or @FILE; may be repeated");
  stage->type_name("JOIN");
  for (const char* other : {"--machines", "--delay", "--jitter", "--bandwidth", "--simulate"}) stage->excludes(other);
  add_layers_flag(app, command.engine.stages);
  const auto add_costs = [&](const std::string& name, std::vector<double>& costs, const std::string& help) {
    app.add_option(name, costs, help)->delimiter(',')->expected(2)->type_name("STEP,ROW")->needs(simulate);
  };
  add_costs("--costs", command.target_costs,
            "Milliseconds of a step, and of each row in a large pass (default: measured)");
  add_costs("--draft-costs", command.draft_costs, "The same for the draft model");
  add_optional(app, "--row-width", command.row_width, "Numbers in a row on the links (default: the model's)")
      ->needs(simulate);
  app.add_option("--loss", command.loss, "Percent of the packets that each link loses")->needs(simulate);
  add_optional(app, "--shared-cores", command.shared_cores, "How many machines can compute at once (default: all)")
      ->needs(simulate);
  add_speculation_flags(app, command.engine, command.speculation);
  app.add_flag("--json", command.json, "Print one JSON object");
  app.footer("Example:\n  hunch bench stages -m model.gguf --delay 100 --simulate");
  return &app;
}

}  // namespace hunch::cli
