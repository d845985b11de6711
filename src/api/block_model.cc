#include "hunch/block_model.h"

#include "runtime/model_parts.h"
#include "runtime/neural_drafter.h"

namespace hunch {

// DFlashFile refuses a file that is no drafter at all.
BlockModel::Parts::Parts(gguf::Reader reader)
    : file(std::move(reader)), kind(drafter_kind(file).value_or(DrafterKind::block)) {
  if (kind == DrafterKind::block) dflash.emplace(file);
}

void check_block_model(const Model& target, const BlockModel& draft) {
  neural_drafter_for(target, {.block_model = draft});
}

}  // namespace hunch
