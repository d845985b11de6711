#include "cli/flags/completions.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/environment.h"
#include "cli/flags/common.h"
#include "cli/words.h"

namespace hunch::cli {
namespace {

// Bash breaks words at colons, which model names have. So the line is split here.
constexpr const char* kBashScript = R"script(_hunch() {
  local line=${COMP_LINE:0:COMP_POINT} words kind word _
  read -a words <<<"$line"
  [[ $line == *[^\\]' ' ]] && words+=('')
  local last=${words[${#words[@]} - 1]}
  COMPREPLY=()
  {
    read -r kind
    while IFS=$'\t' read -r word _; do COMPREPLY+=("${word#"${last%"${last##*:}"}"}"); done
  } < <("${words[0]/#\~/$HOME}" __complete "${words[@]:1}" 2>/dev/null)
  [[ $kind == files ]] || return 0
  compopt -o filenames -o default 2>/dev/null
  ((${#COMPREPLY[@]} == 0)) || while IFS= read -r word; do COMPREPLY+=("$word"); done < <(compgen -f -- "$last")
  return 0
}
complete -F _hunch hunch
)script";

constexpr const char* kFishScript = R"script(function __hunch_complete
    set -l words (commandline -opc)
    set -l last (commandline -ct)
    set -l lines ($words[1] __complete $words[2..] "$last" 2>/dev/null)
    string join \n -- $lines[2..]
    test "$lines[1]" = files; and __fish_complete_path "$last"
end
complete -c hunch -f -a '(__hunch_complete)'
)script";

constexpr const char* kZshScript = R"script(#compdef hunch
_hunch() {
  local -a lines offers
  lines=("${(@f)$("${words[1]}" __complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)}")
  offers=("${(@)${(@)lines[2,-1]//:/\\:}/$'\t'/:}")
  _describe hunch offers
  [[ $lines[1] == files ]] && _files
  return 0
}
if [[ $funcstack[1] == _hunch ]]; then _hunch "$@"; else compdef _hunch hunch; fi
)script";

struct Offers {
  bool takes_files = false;
  std::vector<std::pair<std::string, std::string>> words;  // with their descriptions
};

Offers flag_offers(const CLI::App& app) {
  Offers offers;
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_group().empty()) continue;
    for (const std::string& name : option->get_lnames())
      offers.words.emplace_back("--" + name, option->get_description());
  }
  return offers;
}

Offers value_offers(const CLI::Option& option) {
  const std::string type = option.get_type_name();  // such as TEXT:{f16,q8_0}
  Offers offers;
  if (const size_t brace = type.find('{'); brace != std::string::npos) {
    for (const std::string& choice : split(type.substr(brace + 1, type.find('}') - brace - 1), ','))
      offers.words.emplace_back(choice, "");
    return offers;
  }
  offers.takes_files = !type.starts_with("INT") && !type.starts_with("FLOAT");
  const auto is_named = [&](const std::string& name) { return option.check_name(name); };
  if (std::ranges::any_of(split("model model-and-texts --model --model-draft", ' '), is_named)) {
    for (const StoredModel& model : list_models(hub_options())) offers.words.emplace_back(model.name, model.keeper);
  }
  return offers;
}

Offers offers_for(const CLI::App& program, std::span<const std::string> before, std::string_view last) {
  const CLI::App* app = &program;
  for (; !before.empty() && subcommand_named(*app, before[0]) != nullptr; before = before.subspan(1))
    app = subcommand_named(*app, before[0]);
  if (!before.empty() && before.back().starts_with('-')) {
    const CLI::Option* flag = app->get_option_no_throw(parser_spelling(*app, before.back()));
    if (flag != nullptr && flag->get_items_expected_min() > 0) return value_offers(*flag);
  }
  if (last.starts_with('-')) return last.find('=') == last.npos ? flag_offers(*app) : Offers{.takes_files = true};
  for (const CLI::Option* option : app->get_options()) {
    if (option->get_positional()) return value_offers(*option);
  }
  Offers offers{.takes_files = app->get_name() == "train"};
  for (const CLI::App* each : app->get_subcommands({}))
    offers.words.emplace_back(each->get_name(), each->get_description());
  return offers;
}

}  // namespace

std::string completion_script(std::string_view shell) {
  return shell == "bash" ? kBashScript : shell == "fish" ? kFishScript : kZshScript;
}

std::string completions(const CLI::App& program, std::span<const std::string> words) {
  const Offers offers = offers_for(program, words.first(words.size() - 1), words.back());
  std::string text = offers.takes_files ? "files\n" : "words\n";
  for (const auto& [word, description] : offers.words) {
    const bool is_plain = std::ranges::none_of(word, [](unsigned char c) { return c < ' '; });  // it may name a file
    if (is_plain && word.starts_with(words.back())) text += fmt::format("{}\t{}\n", word, description);
  }
  return text;
}

}  // namespace hunch::cli
