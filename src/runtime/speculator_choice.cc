#include "runtime/speculator_choice.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/expect.h"
#include "runtime/model_parts.h"
#include "speculate/drafters/copy_drafter.h"
#include "speculate/drafters/ngram_drafter.h"
#include "speculate/drafters/per_tenant.h"
#include "speculate/drafters/recycle_drafter.h"

namespace hunch {
namespace {

constexpr std::array<std::string_view, 4> kFreeNames = {"suffix", "prediction", "ngram", "recycle"};

void expect_drafter(const std::string& name, const Model& model, const EngineOptions& options) {
  std::vector<std::string_view> names(kFreeNames.begin(), kFreeNames.end());
  for (const NeuralKind& kind : neural_kinds()) {
    if (kind.name == name && !kind.find(model, options))
      fail(ErrorKind::invalid_argument, "the drafter '{}' needs {}", name, kind.needs);
    names.push_back(kind.name);
  }
  if (std::ranges::count(names, name) == 0)
    fail(ErrorKind::invalid_argument, "there is no drafter '{}'; the drafters are {}", name, fmt::join(names, ", "));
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
  const std::unique_ptr<NeuralDrafter> neural = neural_drafter_for(model, options);
  for (const std::string& name : options.drafters.value_or(std::vector<std::string>()))
    expect_drafter(name, model, options);

  std::vector<std::unique_ptr<Drafter>> free;
  if (wants(options, "suffix")) free.push_back(std::make_unique<CopyDrafter>(CopyDrafter::Source::context));
  if (wants(options, "prediction")) free.push_back(std::make_unique<CopyDrafter>(CopyDrafter::Source::prediction));
  if (wants(options, "ngram")) free.push_back(std::make_unique<PerTenant<NgramDrafter>>());
  if (wants(options, "recycle")) free.push_back(std::make_unique<PerTenant<RecycleDrafter>>());
  Speculator speculator(std::move(free), neural->load(backend), pins, std::move(clock));
  speculator.expect_mixture(mixture_of(model.parts()));
  return speculator;
}

}  // namespace hunch
