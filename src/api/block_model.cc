#include "hunch/block_model.h"

#include "base/error.h"
#include "runtime/model_parts.h"

namespace hunch {

void check_block_model(const Model& target, const BlockModel& draft) {
  const DFlash drafter(draft.parts().dflash, *target.parts().architecture);
  drafter.fusion();  // recording checks the shapes
  drafter.layers();
  drafter.markov();
  drafter.layout();
}

}  // namespace hunch
