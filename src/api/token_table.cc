#include "api/token_table.h"

#include <limits>

#include "api/model_parts.h"

namespace hunch {

TokenTable token_table_of(const Model& model) {
  const text::Tokenizer& tokenizer = model.parts().tokenizer;
  return {.size = tokenizer.size(),
          .piece = [&tokenizer](Token token) { return tokenizer.piece(token); },
          .ends_generation = [&tokenizer](Token token) { return tokenizer.ends_generation(token); },
          .encode =
              [&tokenizer](std::string_view text) {
                return tokenizer.encode(text, {.add_special = false, .parse_special = false});
              },
          .marker = [&tokenizer](Token token) { return tokenizer.piece_or_marker(token); }};
}

void suppress_tokens(const Model& model, Sampling& sampling) {
  for (const Token token : model.parts().tokenizer.suppressed())
    sampling.logit_bias[token] = -std::numeric_limits<float>::infinity();
}

}  // namespace hunch
