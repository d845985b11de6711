#include "api/draft_models.h"

#include <algorithm>

#include "api/model_parts.h"

namespace hunch {

double DraftModels::bytes_a_step(const Model& target) const {
  if (block != nullptr) return DFlash(block->parts().dflash, *target.parts().architecture).bytes_a_step();
  if (mtp != nullptr) {
    const MtpGraphs graphs = mtp->parts().architecture->mtp(*target.parts().architecture);
    return graphs.layer.bytes_a_row() + graphs.short_head.bytes_a_row();
  }
  return model != nullptr ? model->parts().bytes_a_step() : 0;
}

Taps DraftModels::taps(const Model& target) const {
  if (mtp != nullptr) return {target.parts().architecture->shape().layers - 1};
  return block != nullptr ? DFlash(block->parts().dflash, *target.parts().architecture).taps() : Taps();
}

DraftModels draft_models_in_use(const Model& target, const EngineOptions& options) {
  if (options.block_model && wants(options, "block")) return {.block = &*options.block_model};
  if (has_draft_model(options) && wants(options, "model")) return {.model = &*options.draft_model};
  return {.mtp = wants(options, "mtp") ? owner_of_mtp(target, options) : nullptr};
}

bool wants(const EngineOptions& options, std::string_view drafter) {
  if (options.plain_tree) return drafter == "block";
  return !options.drafters || std::ranges::count(*options.drafters, drafter) > 0;
}

bool has_draft_model(const EngineOptions& options) {
  return options.draft_model && !options.draft_model->parts().architecture->shape().is_mtp_alone;
}

const Model* owner_of_mtp(const Model& target, const EngineOptions& options) {
  if (options.draft_model && !has_draft_model(options)) return &*options.draft_model;
  return target.parts().architecture->shape().has_mtp ? &target : nullptr;
}

}  // namespace hunch
