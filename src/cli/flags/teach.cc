#include <charconv>

#include "base/error.h"
#include "cli/flags/common.h"
#include "cli/flags/subcommands.h"

namespace hunch::cli {
namespace {

// Shard N is shard 0, so that counting from 0 and counting from 1 both cover a job.
void parse_shard(std::string_view text, TeachOptions& options) {
  const auto number = [](std::string_view digits) {
    int value = -1;
    return std::from_chars(digits.data(), digits.data() + digits.size(), value).ptr == digits.data() + digits.size()
               ? value
               : -1;
  };
  const size_t slash = text.find('/');
  const int shard = number(text.substr(0, slash));
  options.shards = slash == std::string_view::npos ? 0 : number(text.substr(slash + 1));
  if (options.shards < 1 || shard < 0 || shard > options.shards)
    fail(ErrorKind::invalid_argument, "--shard takes I/N, such as 2/4, with I at most N, not '{}'", text);
  options.shard = shard % options.shards;
}

}  // namespace

CLI::App* add_teach(CLI::App& parent, TeachCommand& command) {
  CLI::App& app =
      *parent.add_subcommand("teach", "Have a model answer many prompts, as a corpus to train a drafter on");
  TeachOptions& options = command.options;
  add_machine_flags(app, command.model, options.engine);
  add_memory_flag(app, options.engine);
  CLI::Option* file = add_optional(app, "-f,--file", command.file,
                                   "Prompts: JSON Lines, or text with one a line (default: the model writes its own)");
  CLI::Option* folder = app.add_option_function<std::string>(
      "-o,--output", [&options](const std::string& path) { options.folder = path; },
      "The corpus's folder; a job that is there is resumed");
  add_optional(app, "--count", options.count,
               fmt::format("Prompts of all shards together (default: the file's, or {})", TeachOptions::kDefaultCount));
  add_optional(app, "--minutes", command.minutes, "Stop after this long; the same command goes on");
  app.add_option("-n,--n-predict", options.max_tokens, "The most tokens in an answer")->capture_default_str();
  app.add_option("-c,--ctx-size", options.engine.context,
                 fmt::format("The most tokens of prompt and answer (default: the model's, up to {})",
                             TeachOptions::kDefaultContext));
  app.add_option("-b,--batch-size,--batch,--parallel", options.batch, "Prompts at once; changes only the speed")
      ->capture_default_str();
  app.add_option_function<std::string>(
         "--shard", [&options](const std::string& text) { parse_shard(text, options); },
         "Do one of N parts of the job, counted from 0 or from 1")
      ->type_name("I/N");
  app.add_option_function<std::string>(
      "--drafters", [&options](const std::string& list) { options.engine.drafters = parse_drafters(list); },
      "auto, none, or some of the drafters of `hunch run`; changes only the speed (auto)");
  add_optional(app, "--check", command.check_file, "Only print the loop scores of each line's \"ids\"")
      ->type_name("FILE")
      ->excludes(file, folder);
  add_sampling_flags(app, command.sampling, command.seed);
  app.get_option("--temp")->description("Temperature of the answers; 0 is greedy (0)");
  app.get_option("--seed")->description("The same seed gives the same corpus (0)");
  app.footer(
      "Examples:\n  hunch teach -m model.gguf -f prompts.jsonl -o corpus/\n"
      "  hunch teach -m model.gguf -o corpus/ --minutes 60");
  return &app;
}

}  // namespace hunch::cli
