#include "text/tokenizer/prefix_table.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace hunch::text {
namespace {

// Cutting may try each of them at each byte. Gemma's runs of whitespace nest about 30 deep.
constexpr int kMaxNesting = 256;

}  // namespace

PrefixTable::PrefixTable(std::vector<std::string> spellings)
    : spellings_(std::move(spellings)), prefixes_(spellings_.size()), sorted_(spellings_.size()) {
  // Backwards, so that of two equal spellings the first is found.
  std::iota(sorted_.rbegin(), sorted_.rend(), 0);
  std::stable_sort(sorted_.begin(), sorted_.end(), [&](int a, int b) { return spellings_[a] < spellings_[b]; });
  std::vector<int> depths(spellings_.size());
  int previous = kNone;
  for (const int index : sorted_) {
    const std::string& text = spellings_[index];
    const int prefix = prefixes_[index] = longest_among(previous, text);
    depths[index] = prefix == kNone ? 0 : depths[prefix] + 1;
    if (depths[index] > kMaxNesting)
      fail(ErrorKind::bad_file, "the token '{:.40}' starts with more than {} special tokens", text, kMaxNesting);
    if (text.size() > 1) openings_.set(opening(text[0], text[1]));
    for (int next = 0; text.size() == 1 && next < 256; ++next) openings_.set(opening(text[0], static_cast<char>(next)));
    previous = index;
  }
}

int PrefixTable::longest_among(int candidate, std::string_view text) const {
  while (candidate != kNone && !text.starts_with(spellings_[candidate])) candidate = prefixes_[candidate];
  return candidate;
}

// Whatever `text` starts with is also a prefix of the last spelling that does not sort after `text`.
int PrefixTable::search(std::string_view text) const {
  const auto after = std::upper_bound(sorted_.begin(), sorted_.end(), text,
                                      [&](std::string_view key, int index) { return key < spellings_[index]; });
  return after == sorted_.begin() ? kNone : longest_among(after[-1], text);
}

}  // namespace hunch::text
