#include "runtime/speculator_choice.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/expect.h"
#include "hunch/draft_choice.h"
#include "runtime/model_parts.h"
#include "speculate/drafters/registry.h"

namespace hunch {
namespace {

void expect_drafter(const std::string& name, const Model& model, const EngineOptions& options) {
  const bool is_awaited = name == "model" ? options.drafter_reserve.awaits_model : options.drafter_reserve.awaits_taps;
  for (const NeuralKind& kind : neural_kinds()) {
    if (kind.name == name && !is_awaited && !kind.find(model, options))
      fail(ErrorKind::invalid_argument, "the drafter '{}' needs {}", name, kind.needs);
  }
  const std::vector<std::string> names = drafter_names();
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
  return {.nodes = tree.budget, .passes = 1, .uses_raw_priors = true, .chain_seed = tree.chain_seed};
}

}  // namespace

std::vector<std::string> drafter_names() {
  std::vector<std::string> names;
  names.reserve(kLookupDrafters.size() + neural_kinds().size());
  for (const LookupDrafterKind& kind : kLookupDrafters) names.emplace_back(kind.name);
  for (const NeuralKind& kind : neural_kinds()) names.emplace_back(kind.name);
  return names;
}

Speculator make_speculator(const Model& model, const EngineOptions& options, Backend& backend,
                           Speculator::Clock clock) {
  const Pins pins = pins_of(options);
  const std::unique_ptr<NeuralDrafter> neural = neural_drafter_for(model, options);
  for (const std::string& name : options.drafters.value_or(std::vector<std::string>()))
    expect_drafter(name, model, options);

  std::vector<std::unique_ptr<Drafter>> lookup;
  for (const LookupDrafterKind& kind : kLookupDrafters) {
    if (wants(options, kind.name)) lookup.push_back(kind.make());
  }
  Speculator speculator(std::move(lookup), neural->load(backend), pins, std::move(clock));
  // With its place kept, a draft model can join in within a reply.
  if (!speculator.has_neural() && options.drafter_reserve.awaits_model) speculator.replace_neural(nullptr);
  speculator.expect_mixture(mixture_of(model.parts()));
  return speculator;
}

}  // namespace hunch
