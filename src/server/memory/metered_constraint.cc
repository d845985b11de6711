#include "server/memory/metered_constraint.h"

#include <span>
#include <string>
#include <utility>

#include "hunch/error.h"
#include "server/memory/meter.h"

namespace hunch::server {
namespace {

// A parser that failed halfway could not go on with the reply's own path after a guess. So each step is allowed what it
// needs, which the grammar's limits bound, and the budget is checked between steps.
class MeteredConstraint final : public Constraint {
 public:
  MeteredConstraint(std::shared_ptr<const Constraint> inner, std::shared_ptr<Reservation> memory)
      : memory_(std::move(memory)), inner_(std::move(inner)) {}
  ~MeteredConstraint() override {
    const Meter meter(memory_.get(), Meter::Shortage::is_allowed);
    inner_.reset();
  }

  std::shared_ptr<const Constraint> after(Token token) const override {
    return metered(step([&] { return inner_->after(token); }), memory_);
  }
  void mask(std::span<float> logits) const override {
    step([&] { inner_->mask(logits); });
  }
  std::string forced() const override {
    return step([&] { return inner_->forced(); });
  }

 private:
  template <class Step>
  auto step(Step take) const -> decltype(take()) {
    if (!memory_->try_add(0)) throw Error(ErrorKind::io, "the server is out of memory for the reply's grammar");
    const Meter meter(memory_.get(), Meter::Shortage::is_allowed);
    return take();
  }

  const std::shared_ptr<Reservation> memory_;
  std::shared_ptr<const Constraint> inner_;
};

}  // namespace

std::shared_ptr<const Constraint> metered(std::shared_ptr<const Constraint> constraint,
                                          std::shared_ptr<Reservation> memory) {
  if (!constraint || !memory) return constraint;
  return std::make_shared<MeteredConstraint>(std::move(constraint), std::move(memory));
}

}  // namespace hunch::server
