#include "server/pool/model_names.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <compare>
#include <cstdint>
#include <numeric>
#include <set>
#include <utility>
#include <vector>

#include "server/http/syntax.h"
#include "server/refusal.h"

namespace hunch::server {
namespace {

constexpr size_t kMaxComparedBytes = 200;
constexpr size_t kMostTypos = 2;
constexpr size_t kShortestWithTypos = 10;  // "gpt-4" is no slip for "gpt-2"

std::string_view without_owner(std::string_view name) { return name.substr(name.rfind('/', name.find(':')) + 1); }

std::string_view without_tag(std::string_view name) {
  name = name.substr(0, name.find(':'));
  return name.ends_with("-gguf") ? name.substr(0, name.size() - 5) : name;
}

// Without what different programs add to the same name.
std::string plain_name(std::string_view name) {
  std::string plain = lower_case(name);
  for (const std::string_view start : {"hf://", "hf.co/", "huggingface.co/"}) {
    if (plain.starts_with(start)) plain.erase(0, start.size());
  }
  for (const std::string_view end : {":latest", ".gguf"}) {
    if (plain.ends_with(end)) plain.resize(plain.size() - end.size());
  }
  return plain;
}

// From the fullest to the shortest.
std::array<std::string, 6> short_forms(std::string_view name) {
  const std::string plain = plain_name(name);
  const std::string_view untagged = std::string_view(plain).substr(0, plain.find(':'));
  return {plain,
          std::string(untagged),
          std::string(without_owner(plain)),
          std::string(without_owner(untagged)),
          std::string(without_tag(plain)),
          std::string(without_owner(without_tag(plain)))};
}

// In edits. People leave the end of a name out, so its start decides which is nearest.
struct NameDistance {
  size_t to_start = SIZE_MAX;
  size_t to_whole = SIZE_MAX;

  auto operator<=>(const NameDistance&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm
};

NameDistance edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t i = 0; i < b.size(); ++i) {
      const size_t best = std::min({diagonal + (letter == b[i] ? 0 : 1), row[i] + 1, row[i + 1] + 1});
      diagonal = std::exchange(row[i + 1], best);
    }
  }
  return {std::ranges::min(row), row.back()};
}

// Those that have the name as the fullest of their forms that any has.
std::set<std::string> models_named(const std::string& plain, std::span<const ModelName> names) {
  std::set<std::string> models;
  size_t fullest = SIZE_MAX;
  for (const auto& [name, model] : names) {
    const auto forms = short_forms(name);
    const size_t form = std::ranges::find(forms, plain) - forms.begin();
    if (form == forms.size() || form > fullest) continue;
    if (form < std::exchange(fullest, form)) models.clear();
    models.insert(model);
  }
  return models;
}

std::vector<std::pair<NameDistance, std::string>> nearest_first(std::string_view plain,
                                                                std::span<const ModelName> names) {
  std::vector<std::pair<NameDistance, std::string>> models;
  for (const auto& [name, model] : names) {
    if (name != model) continue;
    NameDistance distance;
    for (const std::string& form : short_forms(name))
      distance = std::min(distance, edit_distance(plain.substr(0, kMaxComparedBytes), form));
    models.emplace_back(distance, model);
  }
  std::ranges::stable_sort(models, {}, [](const auto& entry) { return entry.first; });
  return models;
}

// Every word must say nothing, since "model-c" is more likely a slip for "model-b".
bool is_generic_name(std::string_view name) {
  constexpr std::string_view kWords[] = {"any",  "anything", "auto",        "default", "dummy",  "empty",   "hunch",
                                         "llm",  "local",    "ignored",     "model",   "my",     "name",    "needed",
                                         "none", "not",      "placeholder", "test",    "unused", "whatever"};
  if (name.size() == 1) return true;
  while (!name.empty()) {
    const std::string_view word = name.substr(0, name.find_first_of("-_ /"));
    if (std::ranges::count(kWords, word) == 0) return false;
    name.remove_prefix(std::min(word.size() + 1, name.size()));
  }
  return true;
}

bool is_hosted_name(std::string_view name) {
  constexpr std::string_view kFamilies[] = {"claude", "haiku", "opus", "sonnet", "chatgpt", "codex", "o1", "o3", "o4"};
  const std::string_view family = name.substr(0, name.find_first_of("-_ .:["));
  // OpenAI's open models are gpt-2 and gpt-oss, which a request may well mean.
  if (family == "gpt") return name.size() > 4 && name[4] >= '3' && name[4] <= '9';
  return std::ranges::count(kFamilies, family) > 0;
}

}  // namespace

bool is_placeholder(std::string_view name) {
  const std::string plain = plain_name(name);
  std::string_view rest = plain;
  for (const std::string_view provider : {"openai/", "anthropic/"}) {
    if (rest.starts_with(provider)) rest.remove_prefix(provider.size());
  }
  return is_generic_name(rest) || is_hosted_name(rest);
}

std::string without_default_type(std::string_view name) {
  const size_t tag = name.rfind(':');
  const bool has_default =
      tag != std::string_view::npos && name.find('/') < tag && lower_case(name.substr(tag)) == ":q8_0";
  return std::string(has_default ? name.substr(0, tag) : name);
}

std::set<std::string> models_meant_by(std::string_view asked, std::span<const ModelName> names) {
  if (const auto exact = std::ranges::find(names, asked, &ModelName::name); exact != names.end()) return {exact->model};
  const std::string plain = plain_name(asked), untagged = without_default_type(plain);
  std::set<std::string> models = models_named(plain, names);
  if (!models.empty() || untagged == plain) return models;
  for (const auto& [name, model] : names) {
    if (plain_name(name) == untagged && plain_name(model) == untagged) models.insert(model);
  }
  return models;
}

std::string choose_model(std::string_view asked, std::span<const ModelName> names,
                         const std::function<bool(const std::string& model)>& runs) {
  const std::string& first = names.front().model;
  if (const auto exact = std::ranges::find(names, asked, &ModelName::name); exact != names.end()) return exact->model;

  const std::string plain = plain_name(asked);
  const std::string_view quoted = asked.substr(0, kMaxComparedBytes);
  if (std::set<std::string> named = models_meant_by(asked, names); !named.empty()) {
    if (named.contains(first)) return first;
    std::string any = *named.begin();
    std::erase_if(named, [&](const std::string& model) { return !runs(model); });
    if (named.size() <= 1) return named.empty() ? any : *named.begin();
    throw Refusal(404, fmt::format("'{}' may mean several models: name one of {}", quoted, fmt::join(named, ", ")));
  }

  const auto nearest = nearest_first(plain, names);
  const bool is_typo = plain.size() >= kShortestWithTypos && nearest.front().first.to_whole <= kMostTypos;
  if (is_placeholder(asked) && !is_typo) return first;
  if (std::ranges::none_of(nearest, [&](const auto& entry) { return entry.second != first && runs(entry.second); }))
    return first;
  const auto hint = std::ranges::find_if(nearest, [&](const auto& entry) { return runs(entry.second); });
  throw Refusal(404, fmt::format("there is no model '{}': the nearest name is '{}', and /v1/models lists all", quoted,
                                 hint->second));
}

}  // namespace hunch::server
