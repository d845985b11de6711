#include "cli/commands/serve/arguments.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "base/error.h"
#include "cli/commands/serve/flags.h"
#include "cli/environment.h"
#include "cli/words.h"
#include "hunch/device.h"

namespace hunch::cli {
namespace {

using Treatment = ServeFlags::Treatment;

// These are obeyed if a GPU runs the model, and otherwise ignored.
constexpr std::string_view kDeviceFlags = "--n-gpu-layers --cpu-moe --n-cpu-moe --device-memory";

// One use of a flag.
struct Use {
  std::string name;
  int value_count;
  const ServeFlags* foreign;  // null for a declared flag
  std::vector<std::string> values;
  std::string shown;  // as it was typed, or the variable
};

// A use that has no values yet, if the flag is known.
std::optional<Use> use_of(const std::string& spelling, const DeclaredFlags& declared) {
  if (const std::optional<DeclaredFlag> flag = declared(spelling)) return Use{flag->name, flag->values, nullptr};
  if (const ServeFlags* row = find_serve_flag(spelling)) return Use{spelling, row->values, row};
  return std::nullopt;
}

// A negative number is none.
bool is_flag(std::string_view word) {
  return word.size() > 1 && word[0] == '-' &&
         (word[1] == '-' || std::isalpha(static_cast<unsigned char>(word[1])) != 0);
}

bool means_off(std::string_view value) { return has_word("off disabled false 0 no none", value); }

std::vector<Use> uses_in(std::span<const std::string> arguments, const DeclaredFlags& declared) {
  std::vector<Use> uses;
  for (auto next = arguments.begin(); next != arguments.end();) {
    const std::string& word = *next++;
    if (!is_flag(word)) {
      if (uses.empty())
        fail(ErrorKind::invalid_argument, "'{}' is not a flag; name a model with -m (see --help)", word);
      // The word is not quoted, as it may be a key.
      fail(ErrorKind::invalid_argument, "{} is followed by a word too many (see --help)", uses.back().shown);
    }
    const std::string shown = word.substr(0, word.find('='));
    std::string spelling = shown;
    if (word.starts_with("--")) std::ranges::replace(spelling, '_', '-');
    std::optional<Use> known = use_of(spelling, declared);
    if (!known) fail(ErrorKind::invalid_argument, "there is no flag {} (see --help)", shown);
    Use& use = *known;
    use.shown = shown;

    const int count = use.value_count;
    if (use.shown != word) use.values.push_back(word.substr(use.shown.size() + 1));
    // A known flag is no value: after `--api-key $UNSET`, it would become the key. A key may start with a dash, but a
    // short one that does is more likely another program's flag.
    constexpr size_t kLongestShortFlag = 12;
    const auto takes = [&](const std::string& value) {
      if (count == ServeFlags::kAny) return !is_flag(value);
      if (use.name == "--api-key" && is_flag(value) && (value.size() <= kLongestShortFlag || value.starts_with("--")))
        return false;
      return std::ssize(use.values) < count && !(is_flag(value) && use_of(value, declared).has_value());
    };
    while (next != arguments.end() && takes(*next)) use.values.push_back(*next++);
    if (count != ServeFlags::kAny && std::ssize(use.values) != count) {
      fail(ErrorKind::invalid_argument, "{} takes {}", use.shown,
           count == 0   ? "no value"
           : count == 1 ? "a value"
                        : "two values");
    }
    uses.push_back(std::move(use));
  }
  return uses;
}

std::vector<Use> uses_in_environment(const DeclaredFlags& declared) {
  std::vector<Use> uses;
  for (const auto& [name, flag] : flag_variables()) {
    const std::optional<std::string> value = variable(name);
    if (!value) continue;
    std::optional<Use> use = use_of(std::string(flag), declared);
    // A switch that is off may have a flag of its own.
    if (use && use->value_count != 1 && means_off(*value))
      use = use_of(fmt::format("--no-{}", flag.substr(2)), declared);
    if (!use) continue;
    if (use->value_count != 0) use->values.push_back(*value);
    use->shown = name;
    uses.push_back(std::move(*use));
  }
  return uses;
}

// The samplers of a list that hunch has, by their letters in --sampler-seq. The others are off, or refused.
std::string sampler_letters(const Use& use) {
  const std::map<std::string, char> letters = {{"penalties", 'e'},  {"top_k", 'k'}, {"top_p", 'p'},
                                               {"nucleus", 'p'},    {"min_p", 'm'}, {"temp", 't'},
                                               {"temperature", 't'}};
  std::string order = use.values[0];
  if (use.name == "--samplers") {
    std::ranges::replace(order, '-', '_');
    for (const std::string& sampler : split(std::exchange(order, ""), ';')) {
      if (letters.contains(sampler)) order += letters.at(sampler);
    }
  }
  std::erase_if(order, [](char letter) { return std::string_view("ekpmt").find(letter) == std::string_view::npos; });
  return order;
}

bool is_neutral(const Use& use) {
  if (use.value_count != 1) return false;
  const std::string& value = use.values[0];
  if (value.empty()) return true;
  if (use.name.starts_with("--sampl")) return has_word(use.foreign->neutral, sampler_letters(use));
  char* end = nullptr;
  const double number = std::strtod(value.c_str(), &end);
  return has_word(use.foreign->neutral, *end == '\0' ? fmt::format("{}", number) : value);
}

// hunch has three cache types. Each of llama.cpp's others becomes the smallest with as many bits, or else f16.
std::string nearest_cache_type(const std::string& type) {
  if (has_word("f32 bf16", type)) return "f16";
  if (has_word("q4_1 iq4_nl", type)) return "q4_0";
  return has_word("q5_0 q5_1 q6_0 q8_KV", type) ? "q8_0" : type;
}

// Of a list, as llama.cpp takes one, the first device that exists here.
std::optional<std::string> usable_device(std::string_view list) {
  for (std::string& name : split(list, ',')) {
    if (has_word("auto cpu CPU none", name)) return std::move(name);
    const auto is_meant = [&](const Device& device) { return lowered(device.name) == lowered(name); };
    if (std::ranges::any_of(list_devices().devices, is_meant)) return std::move(name);
  }
  return std::nullopt;
}

bool uses_a_device(std::span<const Use> uses) {
  std::string name = default_device();
  for (const Use& use : uses) {
    if (use.name == "--device") name = usable_device(use.values[0]).value_or(name);
  }
  return name == "auto" ? best_device(list_devices().devices).has_value() : !has_word("cpu CPU none", name);
}

class Translator {
 public:
  explicit Translator(bool has_device) : has_device_(has_device) {}

  void add(Use use) {
    if (use.foreign == nullptr)
      return !has_device_ && has_word(kDeviceFlags, use.name) ? ignore(use) : obey(std::move(use));
    switch (use.foreign->treatment) {
      case Treatment::preset:
        return pass(split(use.foreign->detail, ' '));
      case Treatment::granted:
        return;
      case Treatment::ignored:
        if (use.name == "--spec-type" && use.values[0] == "none") return pass({"--drafters", "none"});
        return ignore(use);
      case Treatment::refused:
        if (!is_neutral(use)) refusals_.push_back(fmt::format("{} ({})", use.shown, use.foreign->detail));
        return;
    }
  }

  ServeArguments finish() {
    if (!refusals_.empty()) fail(ErrorKind::invalid_argument, "not supported: {}", fmt::join(refusals_, ", "));
    if (!ignored_.empty())
      result_.warnings.push_back(fmt::format("these flags have no effect in hunch: {}", fmt::join(ignored_, " ")));
    return std::move(result_);
  }

 private:
  void pass(const std::vector<std::string>& words) {
    result_.words.insert(result_.words.end(), words.begin(), words.end());
  }

  void ignore(const Use& use) {
    if (std::ranges::count(ignored_, use.shown) == 0) ignored_.push_back(use.shown);
  }

  void obey(Use use) {
    const std::string& name = use.name;
    if (name == "--device") {  // a command line that was written for another machine still starts
      const std::optional<std::string> device = usable_device(use.values[0]);
      if (!device) {
        return result_.warnings.push_back(fmt::format(
            "{} has no effect: there is no device {} (see `hunch info --devices`)", use.shown, use.values[0]));
      }
      use.values = {*device};
    }
    if (name.starts_with("--cache-type-") && nearest_cache_type(use.values[0]) != use.values[0]) {
      const std::string asked = std::exchange(use.values[0], nearest_cache_type(use.values[0]));
      result_.warnings.push_back(fmt::format("{} is {}, since hunch has no {}", use.shown, use.values[0], asked));
    }
    pass({name});
    pass(use.values);
  }

  bool has_device_;
  ServeArguments result_;
  std::vector<std::string> ignored_;
  std::vector<std::string> refusals_;
};

}  // namespace

ServeArguments read_serve_arguments(std::span<const std::string> arguments, const DeclaredFlags& declared) {
  std::vector<Use> uses = uses_in(arguments, declared);
  const auto asks_for_help = [](const Use& use) { return has_word("-h --help", use.name); };
  if (std::ranges::any_of(uses, asks_for_help)) return {.words = {"--help"}};
  const std::vector<Use> variables = uses_in_environment(declared);
  uses.insert(uses.begin(), variables.begin(), variables.end());  // first, so that a flag prevails
  const auto needs_device = [](const Use& use) { return has_word(kDeviceFlags, use.name); };
  Translator translator(std::ranges::any_of(uses, needs_device) && uses_a_device(uses));
  std::set<std::string> names;
  for (Use& use : uses) {
    names.insert(use.name);
    translator.add(std::move(use));
  }
  ServeArguments result = translator.finish();
  if (names.contains("--lora-init-without-apply") && (names.contains("--lora") || names.contains("--lora-scaled")))
    fail(ErrorKind::invalid_argument, "not supported: --lora-init-without-apply (an adapter is merged into the model)");
  return result;
}

}  // namespace hunch::cli
