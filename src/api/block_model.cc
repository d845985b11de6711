#include "hunch/block_model.h"

#include "api/model_parts.h"
#include "base/error.h"

namespace hunch {

BlockModel::BlockModel(const std::filesystem::path& gguf_file) : parts_(std::make_shared<const Parts>(gguf_file)) {}

bool BlockModel::is_in(const std::filesystem::path& gguf_file) { return is_dflash(gguf::Reader(gguf_file)); }

void check_block_model(const Model& target, const BlockModel& draft) {
  const DFlash drafter(draft.parts().dflash, *target.parts().architecture);
  drafter.fusion();  // recording checks the shapes
  drafter.layers();
  drafter.markov();
  drafter.layout();
}

}  // namespace hunch
