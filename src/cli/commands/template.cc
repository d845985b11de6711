#include <ctime>

#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/environment.h"
#include "cli/prompts.h"
#include "cli/terminal/terminal.h"

namespace hunch::cli {
namespace {

std::tm parse_time(const std::string& text) {
  std::tm time{};
  const char* end = strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &time);
  if (end == nullptr || *end != '\0')
    fail(ErrorKind::invalid_argument, "--now takes a time such as 2026-01-31T09:30:00, not '{}'", text);
  timegm(&time);  // fills in the weekday
  return time;
}

}  // namespace

int execute(const TemplateCommand& command) {
  if (!command.model && !command.template_file)
    fail(ErrorKind::invalid_argument, "name a model with -m, or a template with --chat-template-file");
  TemplateOptions options;
  if (command.now) options.now = parse_time(*command.now);
  if (command.template_file) options.source = read_whole_text(*command.template_file);
  const std::string context = read_whole_text(command.context_file);
  if (command.model) options.tokenizer = open_tokenizer(*command.model);
  if (command.model) options.modelfile = find_modelfile(*command.model, hub_options());
  print_text(render_template(context, options));
  return 0;
}

}  // namespace hunch::cli
