#include "text/tokenizer/clean_spaces.h"

#include <algorithm>

namespace hunch::text {
namespace {

std::string without_space_before(std::string_view text, std::initializer_list<std::string_view> followers) {
  std::string kept;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto follows = [&](std::string_view follower) { return text.substr(i + 1).starts_with(follower); };
    if (text[i] != ' ' || std::ranges::none_of(followers, follows)) kept += text[i];
  }
  return kept;
}

std::string with_tight_apostrophes(std::string_view text) {
  std::string kept;
  while (!text.empty()) {
    const bool is_lone = text.starts_with(" ' ");
    kept += is_lone ? '\'' : text[0];
    text.remove_prefix(is_lone ? 3 : 1);
  }
  return kept;
}

}  // namespace

std::string clean_spaces(std::string_view text) {
  return without_space_before(with_tight_apostrophes(without_space_before(text, {"?", "!", ".", ","})),
                              {"'s", "'m", "'re", "'ve"});
}

}  // namespace hunch::text
