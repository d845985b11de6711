#include <array>

#include "api/model_parts.h"
#include "base/error.h"
#include "hunch/engine.h"

namespace hunch {
namespace {

// A family is known by its shape, which also finds its fine-tunes and files under any name.
struct Pair {
  std::string_view architecture;
  int layers;
  int width;
  int vocabulary;
  std::string_view drafter;
};

// A drafter pays when it is about a tenth of the target or less.
constexpr std::array kPairs = {
    Pair{"llama", 24, 2048, 49152, "hf://HuggingFaceTB/SmolLM2-135M-Instruct"},  // SmolLM2-1.7B
};

// Models of one family often pad their vocabularies differently.
constexpr int kMaxPadding = 512;

}  // namespace

std::optional<std::string> paired_draft_model(const Model& target) {
  const ModelShape shape = target.parts().architecture->shape();
  for (const Pair& pair : kPairs) {
    if (target.parts().file.metadata().string("general.architecture") == pair.architecture &&
        shape.layers == pair.layers && shape.width == pair.width && shape.vocabulary == pair.vocabulary) {
      return std::string(pair.drafter);
    }
  }
  return std::nullopt;
}

void check_draft_model(const Model& target, const Model& draft) {
  const text::Tokenizer& ours = target.parts().tokenizer;
  const text::Tokenizer& theirs = draft.parts().tokenizer;
  if (std::abs(ours.size() - theirs.size()) > kMaxPadding) {
    fail(ErrorKind::invalid_argument,
         "the draft model does not match: its vocabulary has {} tokens, and the model's has {}", theirs.size(),
         ours.size());
  }
  int differences = 0;
  Token first = 0;
  for (Token token = std::min(ours.size(), theirs.size()) - 1; token >= 0; --token) {
    // Fine-tunes rename control tokens, which costs a guess at most.
    if (ours.piece(token) == theirs.piece(token)) continue;
    ++differences;
    first = token;
  }
  if (differences > 0) {
    fail(ErrorKind::invalid_argument,
         "the draft model does not match: {} of its tokens differ, starting with {}, which is '{}' there and '{}' in "
         "the model",
         differences, first, theirs.text(first), ours.text(first));
  }
}

}  // namespace hunch
