#include "hunch/features.h"

#include <algorithm>
#include <limits>

#include "base/expect.h"
#include "engine/limits.h"
#include "runtime/model_parts.h"
#include "runtime/placement.h"
#include "sampling/top_k.h"
#include "speculate/drafters/block_drafter.h"

namespace hunch {

struct FeatureReader::Impl {
  Impl(const Model& source, const Taps& taps, const EngineOptions& options)
      : model(source), context(context_of(model, options)), placement(model, options), compiled(placement.load(taps)) {}

  Model model;
  int context;
  ModelPlacement placement;
  LanguageModel compiled;
};

FeatureReader::FeatureReader(const Model& model, const std::vector<int>& taps, const EngineOptions& options) {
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
  if (tokens.size() > impl_->context)
    fail(ErrorKind::context_overflow, "the text has {} tokens, and the context holds {}", tokens.size(),
         impl_->context);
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
  const DFlash graphs(draft.parts().dflash, *target.parts().architecture);
  ModelPlacement placement(target, options, *neural_drafter_for(target, {.block_model = draft}));
  BlockDrafter drafter(graphs.compile(placement.backend()), 1);
  FeatureReader reader(target, graphs.taps(), options);
  const Rows taps{static_cast<int>(graphs.taps().size()) * reader.width(),
                  reader.read(context.first(context.size() - 1)).taps};
  for (int position = 0; position < taps.count(); ++position)
    drafter.observe_taps(kSequence, position, taps.row(position));
  drafter.draft_blocks(std::array{Query{kSequence, context, {}}});

  std::vector<BlockRow> rows;
  for (int depth = 0; depth < drafter.block_depth() && depth <= path.size(); ++depth) {
    const auto [logits, confidence] = drafter.row_after({kSequence, context, path.first(depth)});
    rows.push_back(
        {std::vector(target.vocabulary_size(), -std::numeric_limits<float>::infinity()), confidence.value_or(1)});
    for (int column = 0; column < logits.size(); ++column)
      rows.back().logits[drafter.layout().token_of(column)] = logits[column];
  }
  return rows;
}

}  // namespace hunch
