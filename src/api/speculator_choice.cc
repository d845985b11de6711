#include "api/speculator_choice.h"

#include <fmt/format.h>

#include <algorithm>

#include "api/model_parts.h"
#include "base/error.h"
#include "base/expect.h"
#include "speculate/drafters/copy_drafter.h"
#include "speculate/drafters/model_drafter.h"
#include "speculate/drafters/ngram_drafter.h"
#include "speculate/drafters/per_tenant.h"
#include "speculate/drafters/recycle_drafter.h"

namespace hunch {
namespace {

constexpr std::array<std::string_view, 5> kNames = {"suffix", "prediction", "ngram", "recycle", "model"};

bool wants(const EngineOptions& options, std::string_view drafter) {
  return !options.drafters || std::ranges::count(*options.drafters, drafter) > 0;
}

std::unique_ptr<CostlyDrafter> model_drafter(const Model& target, const Model& draft, Backend& backend) {
  return std::make_unique<ModelDrafter>(
      draft.parts().architecture->compile(backend),
      ModelDrafter::Config{.vocabulary = std::min(target.vocabulary_size(), draft.vocabulary_size()),
                           .context = draft.context_length(),
                           .relative_cost = draft.parts().bytes_a_step() / target.parts().bytes_a_step()});
}

}  // namespace

const Model* draft_model_in_use(const EngineOptions& options) {
  return options.draft_model && wants(options, "model") ? &*options.draft_model : nullptr;
}

Speculator make_speculator(const Model& model, const EngineOptions& options, Backend& backend,
                           Speculator::Clock clock) {
  expect_within("the tree size", options.tree_size.value_or(0), 0, 255);
  expect_within("the number of draft passes", options.draft_passes.value_or(0), 0, 64);
  if (options.draft_model) check_draft_model(model, *options.draft_model);
  const std::vector<std::string> listed = options.drafters.value_or(std::vector<std::string>());
  for (const std::string& name : listed) {
    if (std::find(kNames.begin(), kNames.end(), name) == kNames.end()) {
      fail(ErrorKind::invalid_argument, "there is no drafter '{}'; the drafters are {}", name, fmt::join(kNames, ", "));
    }
    if (name == "model" && !options.draft_model)
      fail(ErrorKind::invalid_argument, "the drafter 'model' needs a draft model");
  }

  std::vector<std::unique_ptr<Drafter>> free;
  if (wants(options, "suffix")) free.push_back(std::make_unique<CopyDrafter>(CopyDrafter::Source::context));
  if (wants(options, "prediction")) free.push_back(std::make_unique<CopyDrafter>(CopyDrafter::Source::prediction));
  if (wants(options, "ngram")) free.push_back(std::make_unique<PerTenant<NgramDrafter>>());
  if (wants(options, "recycle")) free.push_back(std::make_unique<PerTenant<RecycleDrafter>>());
  const Model* draft = draft_model_in_use(options);
  return Speculator(std::move(free), draft != nullptr ? model_drafter(model, *draft, backend) : nullptr,
                    {options.tree_size, options.draft_passes}, std::move(clock));
}

}  // namespace hunch
