#include "cli/flags/manual.h"

#include <fmt/format.h>

#include "cli/exit_codes.h"
#include "cli/words.h"

namespace hunch::cli {
namespace {

constexpr const char* kClosingSections = R"roff(.SH ENVIRONMENT
.TP
.BR HF_TOKEN ", " HF_ENDPOINT ", " HF_HOME ", " HF_HUB_CACHE ", " HF_HUB_OFFLINE
As for Hugging Face's own tools, whose download cache hunch shares.
.TP
.B HUNCH_CACHE
Holds converted models and tuning. The default is ~/.cache/hunch.
.TP
.B HUNCH_DEVICE
The default of \-\-device.
.TP
.B HUNCH_PYTHON
The Python that runs the trainer.
.TP
.BR LLAMA_API_KEY ", " LLAMA_ARG_*
Flags of the server, as for llama\-server.
.TP
.B NO_COLOR
Turns colours off.
.SH SEE ALSO
The whole manual is installed in share/doc/hunch, and starts at README.md.
)roff";

std::string as_roff(std::string_view line) {
  std::string text = "\\&";  // so that a first dot or quote is no request
  for (const char c : line) text += c == '\\' ? "\\e" : c == '-' ? "\\-" : c == '`' ? "\\(ga" : std::string(1, c);
  return text + "\n";
}

std::string roff_entry(std::string_view term, std::string_view meaning) {
  return fmt::format(".TP\n.B\n{}{}", as_roff(term), as_roff(meaning));
}

std::string roff_of_command(const CLI::App& app, const std::string& name) {
  std::string text = fmt::format(".SS {}\n{}", name, as_roff(app.get_description()));
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_group().empty() || option == app.get_help_ptr()) continue;
    std::string term = option->get_name(false, true), meaning = option->get_description();
    if (option->get_items_expected_min() > 0) term += " " + option->get_type_name();
    if (!option->get_default_str().empty()) meaning += fmt::format(" ({})", option->get_default_str());
    text += roff_entry(term, meaning);
  }
  for (const std::string& line : split(app.get_footer(), '\n'))
    text += line.starts_with("hunch ") ? ".RS\n.nf\n" + as_roff(line) + ".fi\n.RE\n" : ".PP\n" + as_roff(line);
  for (const CLI::App* each : app.get_subcommands({})) text += roff_of_command(*each, name + " " + each->get_name());
  return text;
}

}  // namespace

std::string man_page(const CLI::App& program) {
  std::string text = R"roff(.TH HUNCH 1 "" "hunch )roff" HUNCH_VERSION R"roff("
.nh
.ad l
.SH NAME
hunch \- run open language models fast, with exact speculative decoding
.SH SYNOPSIS
.B hunch
.I COMMAND
.RI [ FLAGS ]
.SH COMMANDS
)roff";
  text += roff_of_command(program, "hunch") + ".SH EXIT STATUS\n" + roff_entry("0", "Success");
  text += roff_entry(std::to_string(kFailureExit), "A deletion was declined, a benchmark's outputs differ, or a bug");
  for (const ErrorExit& each : kErrorExits) text += roff_entry(std::to_string(each.code), each.cause);
  return text + roff_entry(std::to_string(kInterruptedExit), "Ctrl-C") +
         roff_entry(std::to_string(kClosedPipeExit), "The reader of the output has gone") + kClosingSections;
}

}  // namespace hunch::cli
