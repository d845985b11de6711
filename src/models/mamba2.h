#pragma once

#include "models/keys.h"
#include "models/layer.h"

namespace hunch {

// The Mamba2 mixer of the hybrid families.
class Mamba2 {
 public:
  Mamba2(Keys& keys, float epsilon);

  // The result is narrowed.
  Value record(const Layer& l, Value h) const;

 private:
  StateShape shape_;
  float epsilon_;
};

}  // namespace hunch
