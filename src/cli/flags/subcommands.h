#pragma once

#include <CLI/CLI.hpp>

#include "cli/commands/commands.h"
#include "cli/commands/embed.h"
#include "cli/commands/running.h"
#include "cli/commands/teach.h"

// Each adds a subcommand to `parent`, whose flags will fill in the command. A footer starts with the examples.
namespace hunch::cli {

CLI::App* add_run(CLI::App& parent, RunCommand& run);
CLI::App* add_embed(CLI::App& parent, EmbedCommand& command);
CLI::App* add_serve(CLI::App& parent, ServeCommand& serve);
CLI::App* add_ps(CLI::App& parent, PsCommand& ps);
CLI::App* add_stop(CLI::App& parent, StopCommand& stop);
CLI::App* add_stage(CLI::App& parent, StageCommand& stage);
CLI::App* add_pull(CLI::App& parent, PullCommand& pull);
CLI::App* add_list(CLI::App& parent, ListCommand& list);
CLI::App* add_remove(CLI::App& parent, RemoveCommand& remove);
CLI::App* add_convert(CLI::App& parent, ConvertCommand& convert);
CLI::App* add_info(CLI::App& parent, InfoCommand& command);
CLI::App* add_perplexity(CLI::App& parent, PerplexityCommand& command);
CLI::App* add_tokenize(CLI::App& parent, TokenizeCommand& command);
CLI::App* add_template(CLI::App& parent, TemplateCommand& command);
CLI::App* add_teach(CLI::App& parent, TeachCommand& command);
CLI::App* add_bench_steps(CLI::App& bench, BenchStepsCommand& command);
CLI::App* add_bench_decode(CLI::App& bench, BenchDecodeCommand& command);
CLI::App* add_bench_stages(CLI::App& bench, BenchStagesCommand& command);

}  // namespace hunch::cli
