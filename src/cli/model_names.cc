#include "cli/model_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/network_paths.h"
#include "cli/environment.h"
#include "cli/words.h"

namespace hunch::cli {
namespace {

constexpr size_t kLongestModelName = 255;

bool is_a_path(const std::filesystem::path& path) {
  std::error_code ignored;
  return !is_network_path(path.string()) && exists(path, ignored);  // a prompt may start with "//"
}

std::string without_owner(std::string_view name) { return lowered(name.substr(name.rfind('/') + 1)); }
std::string without_tag(const std::string& name) { return name.substr(0, name.find(':')); }

// The models that a name without an owner may stand for. One that has just this tag, or none, hides the others.
std::vector<std::string> meanings_of(std::string_view name) {
  std::vector<std::string> exact, tagged;
  const std::string wanted = lowered(name);
  for (const StoredModel& model : list_models(hub_options())) {
    if (model.name == name || model.name == fmt::format("{}:latest", name)) return {std::string(name)};
    const std::string own = without_owner(model.name);
    if (own == wanted || own == wanted + ":latest") exact.push_back(model.name);
    if (without_tag(own) == wanted) tagged.push_back(model.name);
  }
  if (!exact.empty() || !tagged.empty() || without_tag(wanted) == wanted) return exact.empty() ? tagged : exact;
  for (const StoredModel& model : list_models(hub_options())) {  // a repository, with a tag that it has yet to get
    if (model.keeper == "Hugging Face" && without_owner(model.name) == without_tag(wanted))
      exact.push_back(model.name + std::string(name.substr(name.find(':'))));
  }
  return exact;
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter == b[j - 1] ? 0 : 1)});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

// "Qwen/Qwen3-4B" or "llama3:8b", but not "TCP/IP", "1/2" or "12:30".
bool looks_like_a_hub_name(const std::string& word) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz";
  if (word.find_first_not_of(fmt::format("{}0123456789-_./:", kLetters)) != std::string::npos) return false;
  const std::string id = without_tag(word), tag = word.substr(std::min(id.size() + 1, word.size()));
  const auto slashes = std::ranges::count(id, '/');
  if (id.substr(0, id.find('/')).find_first_of(kLetters) == std::string::npos || slashes > 1) return false;
  if (slashes == 1) return !tag.empty() || without_owner(id).find('-') != std::string::npos;
  const size_t unit = tag.find_first_not_of("0123456789.");
  return tag == "latest" || (unit > 0 && unit != std::string::npos && tag[unit] == 'b');
}

}  // namespace

std::string full_model_name(std::string_view name) {
  if (name.empty() || name.find('/') != std::string_view::npos || is_a_path(name)) return std::string(name);
  const std::vector<std::string> meanings = meanings_of(name);
  if (meanings.size() > 1)
    fail(ErrorKind::invalid_argument, "{} is short for several models: {}", name, fmt::join(meanings, ", "));
  return meanings.empty() ? std::string(name) : meanings[0];
}

std::string did_you_mean(std::string_view name) {
  constexpr size_t kMostOffered = 3, kShortestPart = 4;
  const std::string wanted = without_tag(without_owner(name));
  if (wanted.size() < kShortestPart || name.size() > kLongestModelName || is_a_path(name)) return "";
  std::vector<std::pair<size_t, std::string>> similar;
  for (const StoredModel& model : list_models(hub_options())) {
    if (model.name == name) return "";
    const std::string own = without_tag(without_owner(model.name));
    const size_t distance = edit_distance(wanted, own);
    const bool is_near = distance <= std::min<size_t>(wanted.size() / 3, 3) || own.find(wanted) != std::string::npos;
    if (is_near && model.trouble.empty()) similar.emplace_back(distance, model.name);
  }
  std::ranges::sort(similar);
  std::string text;
  for (size_t i = 0; i < std::min(similar.size(), kMostOffered); ++i)
    text += (i == 0 ? "; did you mean " : " or ") + similar[i].second;
  return text.empty() ? "" : text + "?";
}

bool is_plainly_a_model(std::string_view word) {
  if (word.empty() || word.find('\n') != std::string_view::npos) return false;
  const std::filesystem::path path(word);
  if (is_a_path(path / "config.json") || is_a_path(path / "adapter_config.json")) return true;
  const bool has_blanks = word.find_first_of(" \t") != std::string_view::npos;
  if (word.ends_with(".gguf") && (!has_blanks || is_a_path(path))) return true;
  if (has_blanks) return false;
  if (word.starts_with('\\') && is_network_path(word)) return true;  // to be refused, and not answered
  return word.starts_with("hf://") || looks_like_a_hub_name(lowered(word)) || !meanings_of(word).empty();
}

}  // namespace hunch::cli
