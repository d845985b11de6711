#include "cli/flags/program.h"

#include <algorithm>
#include <functional>
#include <memory>

#include "base/error.h"
#include "cli/commands/serve/arguments.h"
#include "cli/exit_codes.h"
#include "cli/flags/common.h"
#include "cli/flags/completions.h"
#include "cli/flags/manual.h"
#include "cli/flags/subcommands.h"
#include "cli/terminal/terminal.h"
#include "cli/words.h"

namespace hunch::cli {
namespace {

// Lets the word after a command be its model, as in `hunch serve MODEL`. `hunch run` has rules of its own.
void flag_leading_model(std::vector<std::string>& arguments) {
  if (arguments.empty()) return;
  const size_t at = arguments[0] == "bench" ? 2 : 1;
  const auto is_word = [&](size_t index) { return index < arguments.size() && !arguments[index].starts_with('-'); };
  const auto has = [&](std::string_view flags) {
    return std::ranges::any_of(arguments, [&](const std::string& word) { return has_word(flags, word); });
  };
  if (!is_word(at) || has("-m --model")) return;
  // These two take a word of their own, which a lone one still is.
  const bool has_its_text = has_word("tokenize perplexity", arguments[0]) && (is_word(at + 1) || has("-f --file"));
  if (has_its_text || has_word("serve stage teach template bench", arguments[0]))
    arguments.insert(arguments.begin() + static_cast<std::ptrdiff_t>(at), "--model");
}

// Takes a command's words out of `arguments`, and leaves its name and its flags. CLI11 would split a word such as
// "[a, b]" into a list, and lose the words after "--".
std::vector<std::string> take_words(const CLI::App& command, std::vector<std::string>& arguments) {
  std::vector<std::string> words, flags = {arguments[0]};
  for (auto next = arguments.begin() + 1; next != arguments.end(); ++next) {
    if (*next == "--") {
      words.insert(words.end(), next + 1, arguments.end());
      break;
    }
    // A list's item such as "- milk" is no flag.
    if (!next->starts_with('-') || next->find(' ') < next->find('=')) {
      words.push_back(*next);
      continue;
    }
    const CLI::Option* flag = command.get_option_no_throw(parser_spelling(command, *next));
    flags.push_back(*next);
    if (flag != nullptr && flag->get_items_expected_min() > 0 && next + 1 != arguments.end()) flags.push_back(*++next);
  }
  arguments = std::move(flags);
  return words;
}

// The parser with all subcommands. Parsing leaves the chosen one in `action_`.
class Program {
 public:
  Program() {
    app_.allow_windows_style_options(false);  // or a prompt or a path that starts with "/" would be a flag there
    app_.set_version_flag("--version", "hunch " HUNCH_VERSION);
    app_.require_subcommand(0, 1);
    app_.option_defaults()->take_last();
    add(app_, add_run);
    embed_ = add(app_, add_embed);
    serve_ = add(app_, add_serve);
    add(app_, add_ps);
    add(app_, add_stop);
    add(app_, add_stage);
    add(app_, add_pull);
    add(app_, add_list);
    add(app_, add_remove);
    add(app_, add_convert);
    add(app_, add_info);
    add(app_, add_perplexity);
    add(app_, add_tokenize);
    add(app_, add_template);
    add(app_, add_teach);
    // Only listed, since the trainer reads its own arguments.
    app_.add_subcommand("train", "Train a drafter on a corpus; needs the Python package hunch[train]")
        ->footer("Example:\n  hunch train -m model.gguf corpus/ -o drafter.gguf");
    CLI::App& bench = *app_.add_subcommand("bench", "Measure speed")->require_subcommand(1);
    add(bench, add_bench_steps);
    add(bench, add_bench_decode);
    add(bench, add_bench_stages);
    bench.footer("Example:\n  hunch bench decode");
    add_self_descriptions();
    // Last, or the subcommands would inherit it.
    app_.footer("Examples:\n  hunch run \"Why is the sky blue?\"\n  hunch serve\n  hunch run --help");
  }

  const CLI::App& app() const { return app_; }

  int run(std::vector<std::string> arguments) {
    try {
      app_.parse(for_cli11(std::move(arguments)));
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() == 0) return app_.exit(error);
      fail(ErrorKind::invalid_argument, "{} (see --help)", error.what());
    }
    if (action_) return action_();
    std::cerr << app_.help();
    return kUsageExit;
  }

 private:
  template <class Command>
  Command* add(CLI::App& parent, CLI::App* (*add_flags)(CLI::App&, Command&)) {
    const auto command = std::make_shared<Command>();
    add_flags(parent, *command)->callback([this, command] { action_ = [command] { return execute(*command); }; });
    return command.get();
  }

  void add_self_descriptions() {
    const auto prints = [this](const std::string& text) {
      action_ = [text] {
        print_text(text);
        return 0;
      };
    };
    app_.add_subcommand("completions", "Print a shell's script for completing hunch's arguments")
        ->footer("Examples:\n  source <(hunch completions bash)\n  hunch completions fish | source")
        ->add_option_function<std::string>("shell", [=](const std::string& shell) { prints(completion_script(shell)); })
        ->check(CLI::IsMember({"bash", "fish", "zsh"}))
        ->required();
    app_.add_subcommand("manual", "Print the man page")
        ->footer("Example:\n  hunch manual | man -l -")
        ->callback([this, prints] { prints(man_page(app_)); });
  }

  std::optional<DeclaredFlag> declared_serve_flag(const std::string& spelling) const {
    const CLI::App& serve = *app_.get_subcommand("serve");
    std::string name = parser_spelling(serve, spelling);
    const CLI::Option* option = serve.get_option_no_throw(name);
    if (option == nullptr) return std::nullopt;
    return DeclaredFlag{std::move(name), option->get_items_expected_min()};
  }

  // CLI11 takes them last first, and under its own spellings.
  std::vector<std::string> for_cli11(std::vector<std::string> arguments) {
    flag_leading_model(arguments);
    if (!arguments.empty() && arguments[0] == "serve") {
      ServeArguments serve =
          read_serve_arguments(std::span(arguments).subspan(1), std::bind_front(&Program::declared_serve_flag, this));
      serve_->warnings = std::move(serve.warnings);
      serve.words.insert(serve.words.begin(), "serve");
      return {serve.words.rbegin(), serve.words.rend()};
    }
    if (!arguments.empty() && arguments[0] == "embed")
      embed_->words = take_words(*app_.get_subcommand("embed"), arguments);
    const CLI::App* command = &app_;
    for (auto argument = arguments.begin(); argument != arguments.end() && *argument != "--"; ++argument) {
      if (const CLI::App* inner = subcommand_named(*command, *argument)) command = inner;
      *argument = parser_spelling(*command, *argument);
      // CLI11 would take these for -h and more, and print the help.
      if (const std::string flag = argument->substr(0, argument->find('='));
          has_word("-hf -hfr -hff -hft -hfd -hfrd", flag)) {
        fail(ErrorKind::invalid_argument,
             "{} cannot be used here; name the model as owner/repo, owner/repo:Q4_K_M or owner/repo:FILE (see --help)",
             *argument);
      }
    }
    return {arguments.rbegin(), arguments.rend()};
  }

  CLI::App app_{"Runs open language models fast, with exactly the output of plain decoding.", "hunch"};
  EmbedCommand* embed_;
  ServeCommand* serve_;
  std::function<int()> action_;
};

}  // namespace

int parse_and_execute(std::span<const std::string> arguments) {
  const std::vector<std::string> words(arguments.begin(), arguments.end());
  if (!words.empty() && words[0] == "train") execute_trainer(arguments.subspan(1));
  Program program;
  if (words.size() < 2 || words[0] != kCompletionRequest) return program.run(words);
  print_text(completions(program.app(), std::span(words).subspan(1)));
  return 0;
}

}  // namespace hunch::cli
