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

constexpr std::string_view kSmallQwen2 = "hf://Qwen/Qwen2.5-0.5B-Instruct";
constexpr std::string_view kSmallQwen3 = "hf://Qwen/Qwen3-0.6B";
constexpr std::string_view kSmallQwen35 = "hf://Qwen/Qwen3.5-0.8B";
constexpr std::string_view kSmallGemma3 = "hf://google/gemma-3-270m-it";

// A drafter pays when it is about a tenth of the target or less.
constexpr std::array kPairs = {
    Pair{"llama", 24, 2048, 49152, "hf://HuggingFaceTB/SmolLM2-135M-Instruct"},  // SmolLM2-1.7B
    Pair{"qwen2", 28, 3584, 152064, kSmallQwen2},                                // Qwen2.5-7B
    Pair{"qwen2", 48, 5120, 152064, kSmallQwen2},                                // 14B
    Pair{"qwen2", 64, 5120, 152064, kSmallQwen2},                                // 32B
    Pair{"qwen2", 80, 8192, 152064, kSmallQwen2},                                // 72B
    Pair{"qwen3", 36, 4096, 151936, kSmallQwen3},                                // Qwen3-8B
    Pair{"qwen3", 40, 5120, 151936, kSmallQwen3},                                // 14B
    Pair{"qwen3", 64, 5120, 151936, kSmallQwen3},                                // 32B
    Pair{"qwen3moe", 94, 4096, 151936, kSmallQwen3},                             // 235B-A22B
    Pair{"qwen35", 64, 5120, 248320, kSmallQwen35},                              // Qwen3.5-27B
    Pair{"qwen35moe", 48, 3072, 248320, kSmallQwen35},                           // 122B-A10B
    Pair{"qwen35moe", 60, 4096, 248320, kSmallQwen35},                           // 397B-A17B
    Pair{"gemma3", 48, 3840, 262144, kSmallGemma3},                              // Gemma 3 12B
    Pair{"gemma3", 62, 5376, 262144, kSmallGemma3},                              // 27B
};

// Models of one family often pad their vocabularies differently.
constexpr int kMaxPadding = 512;

}  // namespace

std::optional<std::string> paired_draft_model(const Model& target) {
  const ModelShape shape = target.parts().architecture->shape();
  if (shape.has_mtp) return std::nullopt;  // its own head is better, and costs no download
  for (const Pair& pair : kPairs) {
    if (target.parts().file.metadata().string("general.architecture") == pair.architecture &&
        shape.layers == pair.layers && shape.width == pair.width &&
        std::abs(shape.vocabulary - pair.vocabulary) <= kMaxPadding) {
      return std::string(pair.drafter);
    }
  }
  return std::nullopt;
}

void check_draft_model(const Model& target, const Model& draft) {
  const ModelShape shape = draft.parts().architecture->shape();
  if (shape.is_mtp_alone &&
      draft.parts().architecture->embedding().shape != target.parts().architecture->embedding().shape) {
    fail(ErrorKind::invalid_argument, "the prediction head is for another model, of width {} and with {} tokens",
         shape.width, shape.vocabulary);
  }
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
