#include "hunch/perplexity.h"

#include <algorithm>
#include <climits>
#include <cmath>

#include "base/exact_math.h"
#include "base/expect.h"
#include "engine/scheduler.h"
#include "runtime/model_parts.h"
#include "runtime/placement.h"
#include "sampling/top_k.h"

namespace hunch {
namespace {

// Of the tokens' negative log-probabilities.
struct Moments {
  int64_t count = 0;
  double sum = 0;
  double squares = 0;

  void add(std::span<const float> logits, Token actual) {
    const float maximum = std::ranges::max(logits);
    const double surprise = exact::log(sum_of_exponentials(logits, maximum)) + maximum - logits[actual];
    if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); }))
      fail(ErrorKind::bad_file, "the model gave logits that are not finite");
    ++count;
    sum += surprise;
    squares += surprise * surprise;
  }
};

void score_chunk(const LanguageModel& model, std::span<const Token> chunk, Moments& moments) {
  constexpr SequenceId kSequence = 0;
  const int predicting = static_cast<int>(chunk.size()) - 1;
  const int first_scored = static_cast<int>(chunk.size()) / 2;
  for (int start = 0; start < predicting; start += kPrefillRows) {
    const int end = std::min(start + kPrefillRows, predicting);
    const Logits logits = model.logits_of(model.read(kSequence, chunk, start, end, first_scored));
    for (int row = 0; row < logits.count(); ++row) moments.add(logits.row(row), chunk[end - logits.count() + row + 1]);
  }
  model.layers->release(kSequence);
}

}  // namespace

Perplexity measure_perplexity(const Model& model, const EngineOptions& engine, std::string_view text,
                              const PerplexityOptions& options) {
  model.expect(Purpose::generation);
  expect_within("the context", options.context, 4, 1 << 20);
  expect_within("the number of chunks", options.max_chunks.value_or(1), 1, INT_MAX);
  const text::Tokenizer& tokenizer = model.parts().tokenizer;
  std::vector<Token> tokens = tokenizer.encode(text, {.add_special = true, .parse_special = false});
  if (tokens.size() < options.context) {
    fail(ErrorKind::invalid_argument,
         "the text has {} tokens, and a chunk needs {}; give more text or a smaller context", tokens.size(),
         options.context);
  }
  Perplexity result{.planned_chunks = std::min(static_cast<int>(tokens.size() / options.context),
                                               options.max_chunks.value_or(INT_MAX))};

  EngineOptions for_chunks = engine;
  for_chunks.context = options.context;
  ModelPlacement placement(model, for_chunks);
  const LanguageModel compiled = placement.load();
  Moments moments;
  while (result.chunks < result.planned_chunks) {
    const std::span<Token> chunk =
        std::span(tokens).subspan(size_t{1} * result.chunks++ * options.context, options.context);
    if (const std::optional<Token> bos = tokenizer.added_bos()) chunk[0] = *bos;
    score_chunk(compiled, chunk, moments);

    const auto count = static_cast<double>(moments.count);
    const double mean = moments.sum / count;
    result.value = exact::exp(mean);
    result.standard_error =
        result.value * std::sqrt(std::max(moments.squares / count - mean * mean, 0.0) / std::max(count - 1, 1.0));
    result.scored_tokens = moments.count;
    if (options.on_chunk && !options.on_chunk(result)) break;
  }
  return result;
}

}  // namespace hunch
