#include <fmt/format.h>

#include "cli/commands/commands.h"
#include "cli/environment.h"
#include "cli/terminal/json_output.h"
#include "cli/terminal/terminal.h"

namespace hunch::cli {

int execute(const BenchStepsCommand& command) {
  const Model model = for_generation(open_model(command.model));
  const StepBenchResult result = bench_steps(model, with_tuning(command.engine), command.steps);
  if (command.json) {
    print_text(to_json(result, command.steps.context));
    return 0;
  }
  std::string text = fmt::format("{} kernels, {} threads, context {}\n\n{:>5} {:>9} {:>8} {:>7}\n",
                                 result.device == "cpu" ? isa_name(result.isa) : result.device, result.threads,
                                 command.steps.context, "rows", "ms/step", "ms/row", "GB/s");
  for (const StepTime& step : result.steps) {
    text += fmt::format("{:>5} {:>9.1f} {:>8.1f} {:>7.1f}\n", step.rows, step.milliseconds,
                        step.milliseconds / step.rows, step.gigabytes_per_second);
  }
  text += fmt::format(
      "\nprefill      {:.1f} tok/s, {:.0f} G multiply-adds/s\npeak         {:.0f} G multiply-adds/s\nmemory       "
      "{:.1f} GB/s\nlogits hash  {:016x}\n",
      result.prefill_tokens_per_second, result.prefill_giga_multiply_adds, result.peak_giga_multiply_adds,
      result.memory_gigabytes_per_second, result.logits_hash);
  print_text(text);
  return 0;
}

}  // namespace hunch::cli
