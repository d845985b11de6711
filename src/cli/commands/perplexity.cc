#include <fmt/core.h>

#include "cli/commands/commands.h"
#include "cli/environment.h"
#include "cli/prompts.h"
#include "cli/terminal/json_output.h"
#include "cli/terminal/terminal.h"

namespace hunch::cli {

int execute(const PerplexityCommand& command) {
  // The same bytes as llama.cpp takes, and before a download that a bad file would waste.
  const std::string text = read_verbatim_text(command.file);
  const Model model = for_generation(open_model(command.model));
  if (command.options.context > model.context_length())
    print_notice(fmt::format("The model was trained for only {} tokens.", model.context_length()));

  const InterruptScope interrupt;
  PerplexityOptions options = command.options;
  options.on_chunk = [&](const Perplexity& so_far) {
    print_notice(fmt::format("[{}/{}] {:.4f}", so_far.chunks, so_far.planned_chunks, so_far.value));
    return !interrupt.was_interrupted();
  };
  const Perplexity result = measure_perplexity(model, with_tuning(command.engine), text, options);
  print_text(command.json
                 ? to_json(result, options.context)
                 : fmt::format("Perplexity {:.4f} +/- {:.4f} over {} tokens, in {} chunks of {}\n", result.value,
                               result.standard_error, result.scored_tokens, result.chunks, options.context));
  return result.chunks < result.planned_chunks ? kInterruptedExit : 0;
}

}  // namespace hunch::cli
