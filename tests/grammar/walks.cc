#include "grammar/walks.h"

#include "hunch/error.h"

namespace hunch::grammar {

const Texts& test_pieces() {
  static const Texts kPieces = [] {
    Texts pieces;
    for (int byte = 0; byte < 256; ++byte) pieces.emplace_back(1, static_cast<char>(byte));
    pieces.resize(kControl + 1);
    for (const char* piece :
         {"ab", "ab", "aab", "ba", "\":", "\",", "\"}",  "{\"", "\": \"", "},",       "]}",    "\n  ",  "true",
          "00", "12", ".5",  "e-", "\\n", "\\u", "d83d", "é",   "東京",   "\xe6\x9d", "\xb1x", "\xa9\""})
      pieces.emplace_back(piece);
    for (const size_t length : {5, 16, 17, 30}) pieces.emplace_back(length, 'a');
    return pieces;
  }();
  return kPieces;
}

const TokenIndex& test_index() {
  static const TokenIndex kIndex(std::vector<std::string_view>(test_pieces().begin(), test_pieces().end()), {&kEnd, 1});
  return kIndex;
}

std::shared_ptr<const Constraint> after_text(std::shared_ptr<const Constraint> place, std::string_view text) {
  for (size_t i = 0; i < text.size() && place; ++i) place = place->after(static_cast<uint8_t>(text[i]));
  return place;
}

std::vector<Token> allowed_tokens(const Constraint& place) {
  std::vector<float> logits(test_pieces().size(), 1);
  place.mask(logits);
  std::vector<Token> allowed;
  for (Token token = 0; token < logits.size(); ++token) {
    if (logits[token] == 1) allowed.push_back(token);
  }
  return allowed;
}

std::optional<std::string> random_reply(std::shared_ptr<const Constraint> place, std::mt19937& random,
                                        const std::function<void(const Constraint&)>& at_each_place) {
  std::string text;
  for (int step = 0; step < 300; ++step) {
    if (at_each_place) at_each_place(*place);
    std::vector<Token> allowed = allowed_tokens(*place);
    if (allowed.empty()) {
      ADD_FAILURE() << "nothing may follow " << text;
      break;
    }
    // Without a taste for closing tokens, few replies would end.
    std::vector<Token> closing;
    for (const Token token : allowed) {
      if (token == kEnd || (token < 128 && std::string_view("\"]},@").find(token) != std::string_view::npos))
        closing.push_back(token);
    }
    if (!closing.empty() && random() % 3 == 0) allowed = closing;
    const Token token = allowed[random() % allowed.size()];
    if (token == kEnd) return text;
    text += test_pieces()[token];
    place = place->after(token);
  }
  return std::nullopt;
}

void expect_language(const Grammar& grammar, const Texts& matching, const Texts& others) {
  for (const std::string& text : matching) EXPECT_TRUE(grammar.matches(text)) << text;
  for (const std::string& text : others) EXPECT_FALSE(grammar.matches(text)) << text;
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

std::string repeated(std::string_view text, size_t times) {
  std::string result;
  while (times-- > 0) result += text;
  return result;
}

}  // namespace hunch::grammar
