#include "hunch/features.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/expect.h"
#include "engine/limits.h"
#include "runtime/model_parts.h"
#include "runtime/placement.h"
#include "sampling/top_k.h"

namespace hunch {
namespace {

void expect_room(size_t tokens, int context) {
  if (tokens > context)
    fail(ErrorKind::context_overflow, "the text has {} tokens, and the context holds {}", tokens, context);
}

}  // namespace

struct FeatureReader::Impl {
  Impl(const Model& source, const Taps& taps, const EngineOptions& options)
      : model(source), context(context_of(model, options)), placement(model, options), compiled(placement.load(taps)) {}

  Model model;
  int context;
  ModelPlacement placement;
  LanguageModel compiled;
};

FeatureReader::FeatureReader(const Model& model, const std::vector<int>& taps, const EngineOptions& options) {
  model.expect(Purpose::generation);
  expect_taps(taps, model.parts().architecture->shape().layers);
  impl_ = std::make_unique<Impl>(model, taps, options);
}

FeatureReader::FeatureReader(FeatureReader&&) noexcept = default;
FeatureReader& FeatureReader::operator=(FeatureReader&&) noexcept = default;
FeatureReader::~FeatureReader() = default;

int FeatureReader::width() const { return impl_->model.parts().architecture->shape().width; }

Features FeatureReader::read(std::span<const Token> tokens, int top_k, int first_scored) {
  constexpr SequenceId kSequence = 0;
  constexpr int kMaxTop = 1024;
  expect_room(tokens.size(), impl_->context);
  const int size = static_cast<int>(tokens.size());
  expect_within("top-k", top_k, 0, std::min(kMaxTop, impl_->model.vocabulary_size()));
  expect_within("the first scored token", first_scored, 0, size);

  const LanguageModel& model = impl_->compiled;
  model.layers->release(kSequence);
  Features features;
  for (int start = 0; start < size; start += kPrefillRows) {
    Values hidden =
        model.read(kSequence, tokens, start, std::min(start + kPrefillRows, size), top_k > 0 ? first_scored : size);
    if (const auto taps = hidden.blocks.extract(kTaps))
      std::ranges::copy(taps.mapped().data, std::back_inserter(features.taps));
    const Logits logits = model.logits_of(std::move(hidden));
    for (int row = 0; row < logits.count(); ++row) {
      const std::vector<TokenLogProb> top = top_log_probs(logits.row(row), top_k);
      if (top.size() < top_k) fail(ErrorKind::bad_file, "the model gave logits that are not finite");
      features.top.insert(features.top.end(), top.begin(), top.end());
    }
  }
  return features;
}

std::vector<BlockRow> draft_block(const Model& target, const BlockModel& draft, std::span<const Token> context,
                                  std::span<const Token> path, const EngineOptions& options) {
  constexpr SequenceId kSequence = 0;
  if (context.empty()) fail(ErrorKind::invalid_argument, "the context needs an anchor");
  const std::unique_ptr<NeuralDrafter> neural = neural_drafter_for(target, {.block_model = draft});
  ModelPlacement placement(target, options, *neural);
  const std::unique_ptr<DrafterWithWeights> drafter = neural->load(placement.backend_for(*neural));
  const LanguageModel model = placement.load(neural->taps());
  const int end = static_cast<int>(context.size()) - 1;
  expect_room(end, context_of(target, options));
  drafter->begin(kSequence, {.prompt = context});
  for (int start = 0; start < end; start += kPrefillRows) {
    const Rows taps = model.read(kSequence, context, start, std::min(start + kPrefillRows, end), end).blocks.at(kTaps);
    for (int row = 0; row < taps.count(); ++row)
      dynamic_cast<TapReader&>(*drafter).observe_taps(kSequence, start + row, taps.row(row));
  }
  if (!drafter->can_answer(kSequence, context))
    fail(ErrorKind::invalid_argument, "this drafter needs a token before the anchor");
  if (auto* block = dynamic_cast<BlockProposer*>(drafter.get())) {
    block->draft_blocks(std::array{Query{kSequence, context, {}}});
    path = path.first(std::min<size_t>(path.size(), block->block_depth() - 1));
  }

  std::vector<BlockRow> rows;
  for (size_t depth = 0; depth <= path.size(); ++depth) {
    const auto [logits, tokens, confidence] =
        dynamic_cast<RowSource&>(*drafter).row_after({kSequence, context, path.first(depth)});
    rows.push_back(
        {std::vector(target.vocabulary_size(), -std::numeric_limits<float>::infinity()), confidence.value_or(1)});
    for (int index = 0; index < logits.size(); ++index)
      rows.back().logits[Scores{logits, tokens}.token(index)] = logits[index];
  }
  return rows;
}

}  // namespace hunch
