#include "grammar/token_index.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <mutex>
#include <set>
#include <utility>

#include "base/expect.h"
#include "grammar/token_trie.h"

namespace hunch::grammar {

struct TokenIndex::Parts {
  std::vector<std::string> pieces;  // empty for end tokens
  std::set<Token> end_tokens;
  // The short tokens, which are nearly all, and the long ones. Within a string of bounded length, the answer for the
  // short ones stays the same until the bound is near.
  std::vector<TokenTrie> tries;
};

namespace {

using State = Parser::State;

constexpr size_t kShortTokenBytes = 16;
constexpr size_t kMaxForcedBytes = 256;
constexpr float kForbidden = -std::numeric_limits<float>::infinity();

void forbid_unmarked(const TokenBits& bits, std::span<float> logits) {
  const size_t words = std::min(bits.size(), (logits.size() + 63) / 64);
  for (size_t word = 0; word < words; ++word) {
    const std::span<float> part = logits.subspan(64 * word, std::min<size_t>(64, logits.size() - 64 * word));
    if (bits[word] == 0) {
      std::fill(part.begin(), part.end(), kForbidden);
      continue;
    }
    for (uint64_t unmarked = ~bits[word]; std::countr_zero(unmarked) < part.size(); unmarked &= unmarked - 1)
      part[std::countr_zero(unmarked)] = kForbidden;
  }
  if (64 * words < logits.size()) std::fill(logits.begin() + 64 * words, logits.end(), kForbidden);
}

// What the places of one reply share. Its states must be pinned.
class Reply {
 public:
  Reply(std::shared_ptr<const TokenIndex::Parts> index, const Grammar& grammar, std::map<Token, std::string> markers)
      : parser(grammar), index_(std::move(index)), markers_(std::move(markers)) {}

  bool is_end(Token token) const { return index_->end_tokens.contains(token); }

  // An end token that is a marker may also spell the end of the text.
  bool may_end(const Position& at, Token token) {
    return parser.complete(at.state) || parser.complete(after(at, token).state);
  }

  Position after(Position at, Token token) {
    if (token < 0 || token >= index_->pieces.size()) return {};
    const auto marker = markers_.find(token);
    const std::string& bytes = marker != markers_.end() ? marker->second : index_->pieces[token];
    if (bytes.empty()) return {};
    parser.begin_task();
    for (const char byte : bytes) {
      if (!at.advance(parser, byte)) return {};
    }
    return at.can_go_on(parser) ? std::move(at) : Position{};
  }

  TokenBits allowed(const Position& at) {
    TokenBits bits = no_tokens();
    for (size_t trie = 0; trie < index_->tries.size(); ++trie) {
      const TokenBits& part = readable(trie, at.state);
      for (size_t word = 0; word < bits.size(); ++word) bits[word] |= part[word];
      if (!parser.has_distinct_lists()) continue;
      parser.begin_task();
      index_->tries[trie].unmark_repeats(parser, at, bits);
    }
    for (const auto& [token, text] : markers_) set(bits, token, after(at, token).state != Parser::kRejected);
    for (const Token token : index_->end_tokens) set(bits, token, may_end(at, token));
    if (at.items.is_open() && bits == no_tokens())
      fail(ErrorKind::invalid_argument, "the schema asks for more distinct items or keys than it allows values");
    return bits;
  }

  TokenBits end_tokens() const {
    TokenBits bits = no_tokens();
    for (const Token token : index_->end_tokens) set(bits, token, true);
    return bits;
  }

  std::mutex mutex;  // a place may be destroyed on any thread
  Parser parser;

 private:
  static void set(TokenBits& bits, Token token, bool value) {
    bits[token / 64] = (bits[token / 64] & ~(uint64_t{1} << token % 64)) | uint64_t{value} << token % 64;
  }

  TokenBits no_tokens() const { return TokenBits((index_->pieces.size() + 63) / 64); }

  const TokenBits& readable(size_t trie, State state) {
    parser.begin_task();
    if (std::exchange(generation_, parser.generation()) != parser.generation()) masks_.clear();
    const std::pair key(trie, parser.representative(state, index_->tries[trie].longest()));
    if (const auto known = masks_.find(key); known != masks_.end()) return known->second;

    TokenBits bits = no_tokens();
    index_->tries[trie].mark_readable(parser, key.second, bits);
    if (masks_.size() * bits.size() * sizeof(uint64_t) >= kMaskCacheBytes) masks_.clear();
    return masks_[key] = std::move(bits);
  }

  std::shared_ptr<const TokenIndex::Parts> index_;
  std::map<Token, std::string> markers_;
  std::map<std::pair<size_t, State>, TokenBits> masks_;
  uint64_t generation_ = 0;  // of the parser, when the masks were made
};

// After an end token, only more of them may follow.
class Ended final : public Constraint {
 public:
  explicit Ended(std::shared_ptr<const Reply> reply) : reply_(std::move(reply)) {}

  std::shared_ptr<const Constraint> after(Token token) const override {
    return reply_->is_end(token) ? std::make_shared<Ended>(reply_) : nullptr;
  }
  void mask(std::span<float> logits) const override { forbid_unmarked(reply_->end_tokens(), logits); }
  std::string forced() const override { return {}; }

 private:
  std::shared_ptr<const Reply> reply_;
};

// After a token that passed a limit. It may have been only a guess, so the error waits until the reply gets here.
class PastLimit final : public Constraint {
 public:
  explicit PastLimit(const Error& error) : kind_(error.kind()), message_(error.what()) {}

  std::shared_ptr<const Constraint> after(Token /*token*/) const override { return nullptr; }
  void mask(std::span<float> /*logits*/) const override { throw Error(kind_, message_); }
  std::string forced() const override { return {}; }

 private:
  ErrorKind kind_;
  std::string message_;
};

class Place final : public Constraint {
 public:
  // No other thread may be using the reply.
  Place(std::shared_ptr<Reply> reply, Position position) : reply_(std::move(reply)), position_(std::move(position)) {
    reply_->parser.pin(position_.state);
  }
  Place(const Place&) = delete;
  Place& operator=(const Place&) = delete;
  ~Place() override {
    const std::lock_guard lock(reply_->mutex);
    reply_->parser.unpin(position_.state);
  }

  std::shared_ptr<const Constraint> after(Token token) const override try {
    const std::lock_guard lock(reply_->mutex);
    if (reply_->is_end(token)) return reply_->may_end(position_, token) ? std::make_shared<Ended>(reply_) : nullptr;
    Position next = reply_->after(position_, token);
    return next.state == Parser::kRejected ? nullptr : std::make_shared<Place>(reply_, std::move(next));
  } catch (const Error& error) {
    return std::make_shared<PastLimit>(error);
  }

  void mask(std::span<float> logits) const override {
    const std::lock_guard lock(reply_->mutex);
    forbid_unmarked(reply_->allowed(position_), logits);
  }

  std::string forced() const override try {
    const std::lock_guard lock(reply_->mutex);
    Parser& parser = reply_->parser;
    parser.begin_task();
    std::string bytes;
    for (State state = position_.state; bytes.size() < kMaxForcedBytes;) {
      const std::optional<uint8_t> byte = parser.only_byte(state);
      if (!byte) break;
      bytes += static_cast<char>(*byte);
      state = parser.step(state, *byte);
    }
    return bytes;
  } catch (const Error&) {
    return {};  // `mask` reports the limit, if the reply gets that far
  }

 private:
  std::shared_ptr<Reply> reply_;
  Position position_;
};

}  // namespace

TokenIndex::TokenIndex(std::span<const std::string_view> pieces, std::span<const Token> end_tokens) {
  auto parts = std::make_shared<Parts>();
  parts->pieces.assign(pieces.begin(), pieces.end());
  for (const Token token : end_tokens) {
    expect_token(token, pieces.size());
    parts->end_tokens.insert(token);
    parts->pieces[token].clear();
  }
  std::vector<Token> short_tokens, long_tokens;
  for (Token token = 0; token < pieces.size(); ++token) {
    const size_t bytes = parts->pieces[token].size();
    if (bytes > 0) (bytes <= kShortTokenBytes ? short_tokens : long_tokens).push_back(token);
  }
  parts->tries.emplace_back(parts->pieces, std::move(short_tokens));
  parts->tries.emplace_back(parts->pieces, std::move(long_tokens));
  parts_ = std::move(parts);
}

std::shared_ptr<const Constraint> TokenIndex::start(const Grammar& grammar,
                                                    const std::map<Token, std::string>& markers) const {
  for (const auto& [token, text] : markers) expect_token(token, parts_->pieces.size());
  const auto reply = std::make_shared<Reply>(parts_, grammar, markers);
  return std::make_shared<Place>(reply, Position{reply->parser.start()});
}

}  // namespace hunch::grammar
