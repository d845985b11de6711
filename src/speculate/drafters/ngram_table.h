#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "base/buffer.h"
#include "hunch/types.h"

namespace hunch {

// Maps the last n tokens to one predicted token, and scores how that prediction has fared. It follows llama.cpp's
// ngram-mod table and the scores proposed for it. A slot is a token, a score and a check tag, in parallel arrays, which
// take memory only as they fill. Every statistic is always current. Not thread-safe.
class NgramTable {
 public:
  static constexpr Token kEmpty = -1;
  static constexpr int kScoreInit = 0;  // of an empty slot
  static constexpr int kScoreInsert = 3;
  static constexpr int kScoreMin = -5;
  static constexpr int kScoreMax = 20;
  static constexpr int kScoreThreshold = 0;  // entries below it are silent, and pruning removes them
  static constexpr size_t kDefaultSize = size_t{1} << 22;

  // Where a context lives, and the tag that tells it from others there.
  struct Key {
    size_t index;
    uint16_t tag;
  };

  struct Entry {
    Token token = kEmpty;
    int score = kScoreInit;
  };

  explicit NgramTable(uint16_t n, size_t size = kDefaultSize);

  // A context is exactly n tokens, oldest first.
  static uint64_t hash(std::span<const Token> context);
  // The hash after the context loses `oldest` and gains `newest`.
  uint64_t roll(uint64_t hash, Token oldest, Token newest) const;
  Key key(uint64_t hash) const;
  Key key(std::span<const Token> context) const { return key(hash(context)); }
  size_t index(std::span<const Token> context) const { return key(context).index; }

  // Stores `next` at kScoreInsert, unless the slot holds it for this context already; then nothing changes.
  void add(Key key, Token next);
  // Whatever its score. Empty if the slot belongs to another context.
  Entry get(Key key) const;

  // Scores saturate. A slot that is out of range, empty, or held by another context stays as it is.
  void inc_score(Key key) { change_score(key, +1); }
  void dec_score(Key key) { change_score(key, -1); }
  // The same for an entry that was read earlier, if no other sequence has replaced it since.
  void inc_score_by_index(Key key, Token token) { change_score(key, get(key).token == token ? +1 : 0); }
  void dec_score_by_index(Key key, Token token) { change_score(key, get(key).token == token ? -1 : 0); }

  void prune_low_score();
  void reset();

  // n and the size, then the index, tag, token and score of each occupied slot. Importing throws if they do not fit.
  std::vector<int32_t> export_words() const;
  void import_words(std::span<const int32_t> words, int vocabulary);

  int n() const { return n_; }
  size_t size() const { return size_; }
  size_t size_bytes() const { return tokens_.size() + scores_.size() + tags_.size(); }
  size_t used() const;
  // Adds since the last reset that met another context, that met another continuation of their own, and both.
  size_t clashes() const { return clashes_; }
  size_t changed_continuations() const { return changed_continuations_; }
  size_t collisions() const { return clashes_ + changed_continuations_; }
  size_t below_threshold() const;
  size_t at_min() const { return count_at(kScoreMin); }
  size_t at_max() const { return count_at(kScoreMax); }
  size_t at_insert() const { return count_at(kScoreInsert); }

 private:
  Entry slot(size_t index) const;
  void store(size_t index, Entry entry);
  void change_score(Key key, int change);
  size_t count_at(int score) const { return score_counts_[score - kScoreMin]; }

  int n_;
  size_t size_;
  uint64_t oldest_weight_ = 1;
  Buffer tokens_;  // each plus 1, so that untouched memory is empty
  Buffer scores_;
  Buffer tags_;
  std::array<size_t, kScoreMax - kScoreMin + 1> score_counts_{};  // of occupied slots
  size_t clashes_ = 0;
  size_t changed_continuations_ = 0;
};

}  // namespace hunch
