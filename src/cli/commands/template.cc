#include <ctime>

#include "base/error.h"
#include "base/file.h"
#include "base/os/calendar.h"
#include "cli/commands/commands.h"
#include "cli/environment.h"
#include "cli/prompts.h"
#include "cli/terminal/terminal.h"
#include "cli/time_text.h"

namespace hunch::cli {
namespace {

std::tm parse_time(const std::string& text) {
  const std::optional<LeadingTime> time = leading_time(text);
  if (!time || !time->rest.empty())
    fail(ErrorKind::invalid_argument, "--now takes a time such as 2026-01-31T09:30:00, not '{}'", text);
  return time->parts;
}

// Of a GGUF file, or of a folder whose weights may not have been fetched.
Purpose purpose_without_weights(const std::filesystem::path& path) {
  constexpr size_t kMaxConfigBytes = 64 << 20;
  try {
    if (!is_directory(path)) return purpose_of(path);
    if (read_file(path / "config.json", kMaxConfigBytes).find("ForSequenceClassification\"") != std::string::npos)
      return Purpose::reranking;
    return exists(path / "modules.json") ? Purpose::embedding : Purpose::generation;
  } catch (const Error&) {
    return Purpose::generation;  // a tokenizer alone, or one of an unknown architecture, may still have a template
  }
}

}  // namespace

int execute(const TemplateCommand& command) {
  if (!command.model && !command.template_file)
    fail(ErrorKind::invalid_argument, "name a model with -m, or a template with --chat-template-file");
  TemplateOptions options;
  if (command.now) options.now = parse_time(*command.now);
  if (command.template_file) options.source = read_whole_text(*command.template_file);
  const std::string context = read_whole_text(command.context_file);
  if (command.model) {
    const std::filesystem::path file = tokenizer_file(*command.model);
    if (!command.template_file) expect_generation(purpose_without_weights(file));
    options.tokenizer = open_tokenizer_file(file);
    options.modelfile = find_modelfile(*command.model, hub_options());
  }
  print_text(render_template(context, options));
  return 0;
}

}  // namespace hunch::cli
