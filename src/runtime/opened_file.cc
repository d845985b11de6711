#include "runtime/opened_file.h"

#include "runtime/model_parts.h"

namespace hunch {

OpenedFile OpenedFile::open(gguf::Reader file) {
  if (drafter_kind(file))
    return {.block_model = BlockModel(std::make_shared<const BlockModel::Parts>(std::move(file)))};
  return {.model = Model(std::make_shared<const Model::Parts>(std::move(file)))};
}

const gguf::Reader* OpenedFile::reader() const {
  return block_model ? &block_model->parts().file : model ? &model->parts().file : nullptr;
}

EngineOptions OpenedFile::as_drafter_in(EngineOptions options) const {
  options.draft_model = model;
  options.block_model = block_model;
  return options;
}

}  // namespace hunch
