#include "hub/download/siblings.h"

#include <algorithm>
#include <array>
#include <climits>
#include <optional>
#include <tuple>

#include "hub/download/gguf_choice.h"
#include "hub/download/http.h"

namespace hunch::hub {
namespace {

// The bits of a type that is spelled like "q4", "iq2", "bf16" or "mxfp4". 0 for any other word.
int bits_in(std::string_view word) {
  const size_t digit = std::min(word.find_first_of("0123456789"), word.size());
  constexpr auto kTypes = std::to_array<std::string_view>({"q", "iq", "tq", "f", "fp", "bf", "mxfp", "nvfp"});
  const std::string number(word.substr(digit));
  const bool is_number = number.size() <= 2 && number.find_first_not_of("0123456789") == std::string::npos;
  return is_number && std::ranges::count(kTypes, word.substr(0, digit)) > 0 ? std::stoi('0' + number) : 0;
}

// "Q4/mtp-Qwen3-8B-UD-Q4_K_XL.gguf" has the folder "Q4/", the words qwen3 and 8b, and the tag "q4_k_xl" of 4 bits.
struct FileName {
  explicit FileName(const std::string& name) : folder(name.substr(0, name.rfind('/') + 1)) {
    // These say nothing about which model it is.
    constexpr auto kFillers =
        std::to_array<std::string_view>({"ud", "kquant", "gguf", "model", "draft", "drafter", "head"});
    std::string rest = lower_case(name.substr(folder.size()));
    rest.resize(std::min({rest.rfind("-00001-of-"), rest.rfind(".gguf"), rest.size()}));
    if (is_drafter_name(name)) rest.erase(0, rest.find('-') + 1);
    while (!rest.empty()) {
      const std::string word = rest.substr(0, rest.find_first_of("-_. "));
      if (bits = bits_in(word); bits > 0) break;
      if (!word.empty() && std::ranges::count(kFillers, word) == 0) words.push_back(word);
      rest.erase(0, word.size() + 1);
    }
    tag = rest;
  }

  std::string folder;
  std::vector<std::string> words;
  std::string tag;
  int bits = 0;
};

// How well a drafter's name suits a model's: best if they are equal, else by their common words if one continues the
// other, and -1 if not.
int likeness(const FileName& drafter, const FileName& model) {
  const auto [ours, theirs] = std::ranges::mismatch(drafter.words, model.words);
  if (ours != drafter.words.end() && theirs != model.words.end()) return -1;
  return drafter.words == model.words ? INT_MAX : static_cast<int>(ours - drafter.words.begin());
}

// A folder may hold anything, so there the name must point to this model and to no other.
bool is_meant_for(const FileName& drafter, const FileName& model, const std::vector<FileName>& all,
                  bool is_one_models) {
  const int own = likeness(drafter, model);
  if (!model.folder.starts_with(drafter.folder) || (own < 0 && !is_one_models)) return false;
  return std::ranges::none_of(all, [&](const FileName& other) {
    if (other.words == model.words || !other.folder.starts_with(drafter.folder)) return false;
    return is_one_models ? likeness(drafter, other) > own : likeness(drafter, other) >= own;
  });
}

}  // namespace

std::vector<std::string> drafters_beside(const Neighbourhood& around) {
  const FileName model(around.model.empty() ? "Q8_0.gguf" : around.model);  // what safetensors are converted to
  std::vector<std::string> drafters;
  std::vector<FileName> models;
  for (const std::string& name : whole_models(around.names)) {
    if (!is_drafter_name(name)) {
      if (!around.model.empty()) models.emplace_back(name);
    } else if (name != around.model) {
      drafters.push_back(name);
    }
  }
  std::vector<std::string> chosen;
  for (const std::string_view kind : kDrafterPrefixes) {
    std::optional<std::tuple<bool, int, bool, int, std::string>> best;
    for (const std::string& name : drafters) {
      const FileName drafter(name);
      if (!lower_case(name.substr(drafter.folder.size())).starts_with(kind) ||
          !is_meant_for(drafter, model, models, around.is_one_models)) {
        continue;
      }
      const std::tuple rank(!around.on_disk.contains(name), -static_cast<int>(drafter.folder.size()),
                            drafter.tag != model.tag, std::abs(drafter.bits - model.bits), name);
      if (!best || rank < *best) best = rank;
    }
    if (best) chosen.push_back(std::get<std::string>(*best));
  }
  return chosen;
}

}  // namespace hunch::hub
