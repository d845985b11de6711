#include <fmt/core.h>

#include <algorithm>

#include "base/size_text.h"
#include "cli/commands/commands.h"
#include "cli/environment.h"
#include "cli/flag_names.h"
#include "cli/speculation.h"
#include "cli/terminal/json_output.h"
#include "cli/terminal/modelfile_output.h"
#include "cli/terminal/terminal.h"
#include "hunch/device_trial.h"
#include "hunch/ggml_choice.h"
#include "server/json.h"

namespace hunch::cli {
namespace {

std::string megabytes(uint64_t bytes) { return fmt::format("{:>7.0f} MB", static_cast<double>(bytes) / 1e6); }

std::string verdict(const ModelInfo& info, std::optional<uint64_t> budget) {
  if (!info.available_memory) return "";
  const uint64_t available = std::min(*info.available_memory, budget.value_or(UINT64_MAX));
  const MemoryNeeds& needs = info.memory;
  const uint64_t room = available - std::min(available, needs.weights + needs.working);
  const auto tokens =
      static_cast<int>(std::min(static_cast<double>(room) / static_cast<double>(needs.cache), 1.0) * info.context);
  return fmt::format("  available  {}  {}\n", megabytes(available),
                     info.expert_cache_bytes && room > 0 ? "it fits without all of its experts"
                     : needs.total() <= available        ? "it fits"
                     : tokens > 0                        ? fmt::format("it fits with about {} tokens", tokens)
                                                         : "it does not fit");
}

std::string experts_section(const ModelInfo& info) {
  if (!info.expert_cache_bytes) return "";
  const double share = static_cast<double>(*info.expert_cache_bytes) / static_cast<double>(info.expert_bytes);
  return fmt::format(
      "\nExperts, which do not all fit, and are read from the disk as they are needed\n"
      "  all        {}  of which the weights above count only the least that is cached\n"
      "  cached     {}  at most, or {:.0f}%; a long text takes some of that\n"
      "  a token    {}  of which it reads up to about {}, and less once the text's favourites are cached\n",
      megabytes(info.expert_bytes), megabytes(*info.expert_cache_bytes), 100 * share,
      megabytes(info.expert_bytes_a_token),
      size_text(static_cast<uint64_t>((1 - share) * static_cast<double>(info.expert_bytes_a_token))));
}

std::string device_table(const DeviceList& list) {
  const std::optional<Device> best = best_device(list.devices);
  std::string text =
      fmt::format("{:<10} hunch's own {} kernels, exact{}\n", "cpu", isa_name(best_isa()), best ? "" : " (auto)");
  for (const Device& device : list.devices) {
    text += fmt::format("{:<10} {}: {}, {} of {} MiB free{}\n", device.name, kind_name(device.kind), device.description,
                        device.free_bytes >> 20, device.total_bytes >> 20,
                        best && best->name == device.name ? " (auto)" : "");
  }
  for (const std::string& line : describe_ggml_choice()) text += line + "\n";
  return list.trouble.empty() ? text : fmt::format("{}There are no others, since {}\n", text, list.trouble);
}

std::string drafter_section(const std::vector<DraftChoice>& choices) {
  const auto title = [](const DraftChoice& choice) {
    return choice.name.empty() ? "its own prediction head" : choice.name;
  };
  const DraftChoice best = best_of(choices);
  std::vector<std::string> lines = {
      fmt::format("{}: {}", best.drafter.empty() ? "none with weights" : title(best), best.reason)};
  if (best.download_bytes > 0)
    lines.push_back(
        fmt::format("It is fetched in the background at first use: about {}.", size_text(best.download_bytes)));
  if (best.memory_bytes > 0)
    lines.push_back(fmt::format("It takes about {} more memory.", size_text(best.memory_bytes)));
  for (const DraftChoice& choice : choices) {
    if (!choice.trouble.empty()) {
      lines.push_back(fmt::format("Passed over {}: {}", title(choice), with_flag_names(choice.trouble)));
    } else if (choice.name != best.name) {
      lines.push_back(fmt::format("Failing that, {}: {}", title(choice), choice.reason));
    }
  }
  std::string text = "\nDrafter\n";
  for (std::string& line : lines) {
    std::ranges::replace(line, '\n', ' ');
    text += "  " + line + "\n";
  }
  return text;
}

std::string embedding_section(const Model& model) {
  const EmbeddingInfo& info = embedding_info(model);
  std::string text = model.purpose() == Purpose::reranking
                         ? "\nReranker, for `hunch embed --query`\n  "
                         : fmt::format("\nEmbedding model, for `hunch embed`\n  {} dimensions, {}normalised, ",
                                       info.dimensions, info.normalizes ? "" : "not ");
  text += fmt::format("{} pooling, at most {} tokens\n", info.pooling, model.default_context());
  for (const auto& [name, prompt] : info.prompts) {
    text += fmt::format("  prompt {}{}: {}\n", server::write_json(name),
                        name == info.default_prompt ? " (default)" : "", server::write_json(prompt));
  }
  return text;
}

}  // namespace

int execute(const InfoCommand& command) {
  if (command.lists_devices) {
    print_text(command.json ? to_json(list_devices()) : device_table(list_devices()));
    return 0;
  }
  if (command.model.empty())
    throw Error(ErrorKind::invalid_argument, "name a model, or ask for --devices (see --help)");
  const Model model = open_model(ModelChoice{.name = command.model, .projector = command.projector});
  EngineOptions options = with_tuning(command.engine);
  if (command.draft_model) expect_generation(model.purpose());
  if (command.draft_model) open_drafter(*command.draft_model, options);
  const ModelInfo info = describe(model, options);
  const std::string trial = describe_trial(model, options);
  std::vector<DraftChoice> choices = drafter_choices(model, options, hub_options());
  if (command.draft_model) choices = {{choices.at(0).drafter, *command.draft_model, "-md names it"}};
  if (command.json) {
    print_text(to_json(info, trial, choices, model));
    return 0;
  }
  std::string name = info.name.empty() ? command.model : info.name;
  std::replace(name.begin(), name.end(), '\n', ' ');
  std::string text =
      fmt::format("{}\n  {}, {:.3g} billion parameters\n  {} layers, width {}, vocabulary {}, trained for {} tokens\n",
                  name, info.architecture, static_cast<double>(info.parameters) / 1e9, info.layers, info.width,
                  info.vocabulary, info.trained_context);
  const bool generates = model.purpose() == Purpose::generation;
  if (!generates) text += embedding_section(model);
  if (generates)
    text += model.sees_images() ? "  sees images\n" : fmt::format("  sees no images: {}\n", model.why_no_images());
  text += "\nTensors\n";
  for (const TensorTypeUse& use : info.types)
    text += fmt::format("  {:<8} {:>4}{}\n", use.type, use.tensors, megabytes(use.bytes).substr(2));
  if (!model.modelfile().manifest.empty()) text += modelfile_table(model);
  text += fmt::format("\nKernels\n  {}, {} threads\n", isa_name(info.isa), info.threads);
  if (!info.placement.empty()) text += fmt::format("  {}\n", info.placement);
  if (!trial.empty()) text += fmt::format("  {}\n", trial);
  text += fmt::format("\nMemory at a context of {} tokens{}\n", info.context,
                      command.draft_model ? ", with the draft model" : "");
  text += fmt::format("  weights    {}\n  cache      {}  taken as the text grows\n  working    {}\n  total      {}\n{}",
                      megabytes(info.memory.weights), megabytes(info.memory.cache), megabytes(info.memory.working),
                      megabytes(info.memory.total()), verdict(info, options.memory_budget));
  text += experts_section(info);
  print_text(generates ? text + drafter_section(choices) : text);
  return 0;
}

}  // namespace hunch::cli
