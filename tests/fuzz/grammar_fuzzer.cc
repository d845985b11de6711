// Any grammar or schema either compiles or throws hunch::Error. Under its masks a reply is never stuck, `after` agrees
// with `mask`, and a finished reply matches the grammar. Inputs that begin with a brace are schemas.

#include <nlohmann/json.hpp>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

#include "base/hash.h"
#include "base/utf8.h"
#include "grammar/token_index.h"
#include "hunch/error.h"

namespace {

using namespace hunch;
using namespace hunch::grammar;

constexpr Token kEnd = 0;
constexpr int kMaxTokens = 24;

std::vector<std::string> make_pieces() {
  std::vector<std::string> pieces{"", "ab", "\"}", "\":", "\",", "10", "\xc3\xa9", "null", std::string(20, 'a')};
  for (int byte = 0; byte < 256; ++byte) pieces.emplace_back(1, static_cast<char>(byte));
  return pieces;
}

void require(bool holds) {
  if (!holds) std::abort();
}

void walk(const Grammar& grammar, bool is_json, uint64_t seed) {
  static const std::vector<std::string> kPieces = make_pieces();
  static const TokenIndex kIndex(std::vector<std::string_view>(kPieces.begin(), kPieces.end()), {&kEnd, 1});
  std::mt19937_64 random(seed);
  std::string text;
  std::shared_ptr<const Constraint> place = kIndex.start(grammar);
  for (int step = 0; step < kMaxTokens; ++step) {
    std::vector<float> logits(kPieces.size());
    place->mask(logits);
    std::vector<Token> allowed;
    for (Token token = 0; token < logits.size(); ++token) {
      require((logits[token] == 0) == (place->after(token) != nullptr));
      if (logits[token] == 0) allowed.push_back(token);
    }
    require(!allowed.empty());
    if (allowed[0] == kEnd)
      require(grammar.matches(text) && utf8::repair(text) == text && (!is_json || nlohmann::json::accept(text)));

    const std::string forced = place->forced();
    const Token token = allowed[random() % allowed.size()];
    require(forced.starts_with(kPieces[token]) || kPieces[token].starts_with(forced));
    if (token == kEnd) return;
    text += kPieces[token];
    place = place->after(token);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view source(reinterpret_cast<const char*>(data), size);
  const uint64_t seed = hash_bytes(source);
  try {
    if (!source.starts_with('{')) {
      walk(Grammar::from_gbnf(source), false, seed);
    } else {
      const bool is_json = seed % 4 != 0;
      walk(Grammar::from_json_schema(source, {is_json ? "" : "<|\"|>"}), is_json, seed);
    }
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
