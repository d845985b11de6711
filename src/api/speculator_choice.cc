#include "api/speculator_choice.h"

#include <fmt/format.h>

#include <algorithm>

#include "api/model_parts.h"
#include "base/error.h"
#include "base/expect.h"
#include "speculate/drafters/block_drafter.h"
#include "speculate/drafters/copy_drafter.h"
#include "speculate/drafters/model_drafter.h"
#include "speculate/drafters/mtp_drafter.h"
#include "speculate/drafters/ngram_drafter.h"
#include "speculate/drafters/per_tenant.h"
#include "speculate/drafters/recycle_drafter.h"

namespace hunch {
namespace {

constexpr std::string_view kNames[] = {"suffix", "prediction", "ngram", "recycle", "model", "block", "mtp"};

std::unique_ptr<CostlyDrafter> model_drafter(const Model& target, const Model& draft, Backend& backend) {
  LanguageModel compiled = draft.parts().architecture->compile(backend);
  const int context = std::min(draft.context_length(), compiled.short_context);
  return std::make_unique<ModelDrafter>(
      std::move(compiled),
      ModelDrafter::Config{.vocabulary = std::min(target.vocabulary_size(), draft.vocabulary_size()),
                           .context = context,
                           .relative_cost = draft.parts().bytes_a_step() / target.parts().bytes_a_step()});
}

std::unique_ptr<CostlyDrafter> block_drafter(const Model& target, const BlockModel& draft, const EngineOptions& options,
                                             Backend& backend) {
  constexpr double kCheapRows = 4;  // of a pass
  const DFlash drafter(draft.parts().dflash, *target.parts().architecture);
  const double rows = std::max(draft.parts().dflash.block_size / kCheapRows, 1.0);
  return std::make_unique<BlockDrafter>(
      drafter.compile(backend), rows * drafter.bytes_a_step() / target.parts().bytes_a_step(), options.plain_tree);
}

Mixture mixture_of(const Model::Parts& model) {
  Mixture mixture;
  const Graph layers = model.architecture->layers(0, model.architecture->shape().layers);
  for (const auto& [tensor, share] : layers.tensors()) {
    if (tensor.shape.size() == 3) mixture = {mixture.weight_share + share * static_cast<double>(tensor.bytes()), share};
  }
  mixture.weight_share /= model.bytes_a_step();
  return mixture;
}

Pins pins_of(const EngineOptions& options) {
  expect_within("the tree size", options.tree_size.value_or(0), 0, 255);
  expect_within("the number of draft passes", options.draft_passes.value_or(0), 0, 64);
  if (!options.plain_tree) return {options.tree_size, options.draft_passes};
  const PlainTree& tree = *options.plain_tree;
  if (!options.block_model) fail(ErrorKind::invalid_argument, "a plain tree needs a block drafter");
  if (options.drafters || options.tree_size || options.draft_passes)
    fail(ErrorKind::invalid_argument, "a plain tree sets the drafters, the tree size and the draft passes by itself");
  expect_within("the tree budget", tree.budget, 0, 255);
  expect_within("the tree's top-k", tree.top_k, 1, 255);
  expect_within("the draft temperature", tree.temperature, 0, 1000);
  return {.nodes = tree.budget, .passes = 1, .is_verbatim = true, .chain_seed = tree.chain_seed};
}

}  // namespace

Speculator make_speculator(const Model& model, const EngineOptions& options, Backend& backend,
                           Speculator::Clock clock) {
  const Pins pins = pins_of(options);
  if (options.block_model) check_block_model(model, *options.block_model);
  if (options.draft_model) check_draft_model(model, *options.draft_model);
  const std::vector<std::string> listed = options.drafters.value_or(std::vector<std::string>());
  for (const std::string& name : listed) {
    if (std::ranges::count(kNames, name) == 0) {
      fail(ErrorKind::invalid_argument, "there is no drafter '{}'; the drafters are {}", name, fmt::join(kNames, ", "));
    }
    if (name == "model" && !has_draft_model(options))
      fail(ErrorKind::invalid_argument, "the drafter 'model' needs a draft model");
    if (name == "block" && !options.block_model)
      fail(ErrorKind::invalid_argument, "the drafter 'block' needs a block drafter's file");
    if (name == "mtp" && owner_of_mtp(model, options) == nullptr)
      fail(ErrorKind::invalid_argument, "the drafter 'mtp' needs a model whose file has a multi-token prediction head");
  }

  std::vector<std::unique_ptr<Drafter>> free;
  if (wants(options, "suffix")) free.push_back(std::make_unique<CopyDrafter>(CopyDrafter::Source::context));
  if (wants(options, "prediction")) free.push_back(std::make_unique<CopyDrafter>(CopyDrafter::Source::prediction));
  if (wants(options, "ngram")) free.push_back(std::make_unique<PerTenant<NgramDrafter>>());
  if (wants(options, "recycle")) free.push_back(std::make_unique<PerTenant<RecycleDrafter>>());
  const DraftModels draft = draft_models_in_use(model, options);
  std::unique_ptr<CostlyDrafter> costly;
  if (draft.model != nullptr) costly = model_drafter(model, *draft.model, backend);
  if (draft.block != nullptr) costly = block_drafter(model, *draft.block, options, backend);
  if (draft.mtp != nullptr) {
    costly =
        std::make_unique<MtpDrafter>(draft.mtp->parts().architecture->mtp(*model.parts().architecture).compile(backend),
                                     draft.bytes_a_step(model) / model.parts().bytes_a_step());
  }
  Speculator speculator(std::move(free), std::move(costly), pins, std::move(clock));
  speculator.expect_mixture(mixture_of(model.parts()));
  return speculator;
}

}  // namespace hunch
