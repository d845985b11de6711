#pragma once

#include "graph/language_model.h"
#include "hunch/engine.h"

namespace hunch {

// What drafts beside the target. At most one is set.
struct DraftModels {
  const Model* model = nullptr;
  const BlockModel* block = nullptr;
  const Model* mtp = nullptr;  // whose file has the prediction head; mostly the target

  // The weights that one of its passes reads through.
  double bytes_a_step(const Model& target) const;
  Taps taps(const Model& target) const;
};

// What the options give and let draft.
DraftModels draft_models_in_use(const Model& target, const EngineOptions& options);

bool wants(const EngineOptions& options, std::string_view drafter);
// `draft_model` may also be a prediction head that was published apart from its model.
bool has_draft_model(const EngineOptions& options);
// The model whose file has a prediction head for the target, or null.
const Model* owner_of_mtp(const Model& target, const EngineOptions& options);

}  // namespace hunch
