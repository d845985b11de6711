#pragma once

#include <memory>
#include <span>
#include <string>

#include "hunch/types.h"

namespace hunch {

// What a reply may go on with, at one place in it. Each answer depends only on the tokens that led here, so drafts may
// explore other places without changing the reply. All places of one reply are used from one thread at a time.
class Constraint {
 public:
  virtual ~Constraint() = default;

  // The place after `token`, or null if it is forbidden. An end token is allowed only where the reply is complete.
  virtual std::shared_ptr<const Constraint> after(Token token) const = 0;
  // Sets the logit of each forbidden token to minus infinity.
  virtual void mask(std::span<float> logits) const = 0;
  // The start of the bytes that must come next. Empty where there is a choice.
  virtual std::string forced() const = 0;
};

}  // namespace hunch
