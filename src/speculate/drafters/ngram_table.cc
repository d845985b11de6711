#include "speculate/drafters/ngram_table.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/hash.h"

namespace hunch {
namespace {

constexpr uint64_t kMultiplier = 6364136223846793005;

}  // namespace

NgramTable::NgramTable(uint16_t n, size_t size) : n_(n), size_(size) {
  if (n == 0 || size == 0) fail(ErrorKind::invalid_argument, "an n-gram table needs a context and a slot");
  for (int i = 1; i < n; ++i) oldest_weight_ *= kMultiplier;
  reset();
}

uint64_t NgramTable::hash(std::span<const Token> context) {
  uint64_t hash = 0;
  for (const Token token : context) hash = hash * kMultiplier + token;
  return hash;
}

uint64_t NgramTable::roll(uint64_t hash, Token oldest, Token newest) const {
  return (hash - oldest * oldest_weight_) * kMultiplier + newest;
}

// The newest token hardly reaches the hash's high bits, so they are mixed before the tag is taken from them.
NgramTable::Key NgramTable::key(uint64_t hash) const {
  return {hash % size_, static_cast<uint16_t>(mix_bits(hash) >> 48)};
}

NgramTable::Entry NgramTable::slot(size_t index) const {
  return {tokens_.data<Token>()[index] - 1, scores_.data<int8_t>()[index]};
}

void NgramTable::store(size_t index, Entry entry) {
  if (const Entry old = slot(index); old.token != kEmpty) --score_counts_[old.score - kScoreMin];
  if (entry.token != kEmpty) ++score_counts_[entry.score - kScoreMin];
  tokens_.data<Token>()[index] = entry.token + 1;
  scores_.data<int8_t>()[index] = static_cast<int8_t>(entry.score);
}

NgramTable::Entry NgramTable::get(Key key) const {
  return key.index < size_ && tags_.data<uint16_t>()[key.index] == key.tag ? slot(key.index) : Entry{};
}

void NgramTable::add(Key key, Token next) {
  const Token own = get(key).token;
  if (own == next) return;
  if (own != kEmpty) {
    ++changed_continuations_;
  } else if (slot(key.index).token != kEmpty) {
    ++clashes_;
  }
  store(key.index, {next, kScoreInsert});
  tags_.data<uint16_t>()[key.index] = key.tag;
}

void NgramTable::change_score(Key key, int change) {
  const Entry entry = get(key);
  if (entry.token != kEmpty) store(key.index, {entry.token, std::clamp(entry.score + change, kScoreMin, kScoreMax)});
}

void NgramTable::prune_low_score() {
  size_t left = below_threshold();
  for (size_t index = 0; left > 0; ++index) {
    if (slot(index).score >= kScoreThreshold) continue;
    store(index, {});
    --left;
  }
}

void NgramTable::reset() {
  tokens_ = Buffer(size_ * sizeof(Token), Buffer::Use::sparse);
  scores_ = Buffer(size_ * sizeof(int8_t), Buffer::Use::sparse);
  tags_ = Buffer(size_ * sizeof(uint16_t), Buffer::Use::sparse);
  score_counts_ = {};
  clashes_ = 0;
  changed_continuations_ = 0;
}

std::vector<int32_t> NgramTable::export_words() const {
  std::vector<int32_t> words = {n_, static_cast<int32_t>(size_)};
  for (int32_t index = 0; index < size_; ++index) {
    const auto [token, score] = slot(index);
    if (token != kEmpty) words.insert(words.end(), {index, tags_.data<uint16_t>()[index], token, score});
  }
  return words;
}

void NgramTable::import_words(std::span<const int32_t> words, int vocabulary) {
  if (words.empty()) return;
  if (words.size() % 4 != 2 || words[0] != n_ || words[1] != size_)
    fail(ErrorKind::bad_file, "the n-gram table has another shape");
  for (words = words.subspan(2); !words.empty(); words = words.subspan(4)) {
    const Entry entry{words[2], words[3]};
    if (words[0] < 0 || words[0] >= size_ || entry.token < 0 || entry.token >= vocabulary || entry.score < kScoreMin ||
        entry.score > kScoreMax) {
      fail(ErrorKind::bad_file, "the n-gram table has an invalid entry");
    }
    store(words[0], entry);
    tags_.data<uint16_t>()[words[0]] = static_cast<uint16_t>(words[1]);
  }
}

size_t NgramTable::used() const { return std::accumulate(score_counts_.begin(), score_counts_.end(), size_t{0}); }

size_t NgramTable::below_threshold() const {
  return std::accumulate(score_counts_.begin(), score_counts_.begin() + (kScoreThreshold - kScoreMin), size_t{0});
}

}  // namespace hunch
