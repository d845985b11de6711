#include "hub/download/encoder_names.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "hub/download/gguf_choice.h"
#include "hub/download/http.h"

namespace hunch::hub {
namespace {

using Words = std::vector<std::string>;

std::string last_part(std::string_view name) { return lower_case(name.substr(name.rfind('/') + 1)); }

std::string folder_part(std::string_view name) { return std::string(name.substr(0, name.rfind('/') + 1)); }

bool is_type_word(std::string_view word) {
  constexpr std::array kStarts = {"q", "iq", "tq", "f", "bf", "fp", "mxfp", "nvfp"};
  const size_t digits = word.find_first_of("0123456789");
  return digits != std::string_view::npos && word.find_first_not_of("0123456789", digits) == std::string_view::npos &&
         std::ranges::count(kStarts, word.substr(0, digits)) > 0;
}

// What tells a model from others: without its type, such as UD-Q4_K_XL, and the number of its part.
Words telling_words(std::string_view name) {
  constexpr std::array kIdle = {"", "gguf", "mmproj", "model", "ud", "i1"};
  constexpr std::array kAfterType = {"0", "1", "k", "s", "m", "l", "xl", "xs", "xxs", "nl", "moe"};
  std::string text = last_part(name);
  text.resize(std::min(text.size(), text.rfind("-00001-of-")));
  Words words;
  bool is_in_type = false;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find_first_of("-_. ", start), text.size());
    const std::string word = text.substr(start, end - start);
    is_in_type = is_type_word(word) || (is_in_type && std::ranges::count(kAfterType, word) > 0);
    if (!is_in_type && std::ranges::count(kIdle, word) == 0) words.push_back(word);
  }
  return words;
}

// Q8_0 is the quickest, and the others are turned into floats alike.
int encoder_type_rank(const std::string& name) {
  constexpr std::array kOrder = {"q8", "-f16", ".f16", "_f16", "f16", "f32"};
  const std::string text = last_part(name);
  const auto* type = std::ranges::find_if(kOrder, [&](const char* each) { return text.find(each) != text.npos; });
  return static_cast<int>(type - kOrder.begin());
}

// llama.cpp's older cache is one folder of files named OWNER_REPOSITORY_FILE. Empty for any other name.
std::string flat_cache_prefix(const std::string& encoder) {
  const size_t end = encoder.find("_mmproj");
  return end != std::string::npos && encoder.find('_') < end ? encoder.substr(0, end + 1) : "";
}

}  // namespace

bool is_encoder_name(std::string_view name) {
  const std::string file = last_part(name);
  return file.ends_with(".gguf") && file.find("mmproj") != std::string::npos && !file.starts_with("._");
}

bool name_one_model(std::string_view first, std::string_view second) {
  const Words words = telling_words(first);
  return !words.empty() && words == telling_words(second);
}

std::vector<std::string> encoders_for(const std::string& model, const std::vector<std::string>& names,
                                      bool is_repository) {
  if (std::ranges::none_of(names, is_encoder_name) || is_drafter_name(model)) return {};
  const Words own = telling_words(model);
  Words others = whole_models(names);
  std::erase_if(others, [&](const std::string& name) {
    return is_drafter_name(name) || last_part(name).starts_with("._") || telling_words(name) == own;
  });
  const auto is_alone_under = [&](const std::string& start) {
    return model.starts_with(start) &&
           std::ranges::none_of(others, [&](const std::string& name) { return name.starts_with(start); });
  };
  const auto is_own_word = [&](const std::string& word) { return std::ranges::count(own, word) > 0; };

  std::vector<std::tuple<int, int, std::string>> found;  // less is better
  for (const std::string& name : names) {
    if (!is_encoder_name(name)) continue;
    const Words words = telling_words(name);
    const std::string folder = folder_part(name), prefix = flat_cache_prefix(name);
    const bool is_above = model.starts_with(folder);
    if (name == folder_part(model) + "mmproj-" + model.substr(folder_part(model).size())) {
      found.emplace_back(0, 0, name);
    } else if (is_above && name_one_model(name, model)) {
      found.emplace_back(1, encoder_type_rank(name), name);
    } else if ((is_alone_under(folder) && std::ranges::all_of(words, is_own_word)) ||
               (!prefix.empty() && is_alone_under(prefix))) {
      found.emplace_back(2, encoder_type_rank(name), name);
    } else if (is_repository && is_alone_under(folder)) {
      found.emplace_back(3, encoder_type_rank(name), name);
    }
  }
  std::ranges::sort(found);
  std::vector<std::string> encoders;
  for (const auto& [closeness, type, name] : found) {
    const auto& [best_closeness, best_type, best] = found[0];
    if (telling_words(name) == telling_words(best)) {
      encoders.push_back(name);
    } else if (closeness == 3 && best_closeness == 3) {
      return {};  // several, none of which names the model
    }
  }
  return encoders;
}

}  // namespace hunch::hub
