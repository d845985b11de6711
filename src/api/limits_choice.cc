#include "api/limits_choice.h"

#include <algorithm>

#include "api/backend_choice.h"
#include "api/speculator_choice.h"
#include "base/arithmetic.h"
#include "base/expect.h"

namespace hunch {

Limits limits_for(const Model& model, const EngineOptions& options) {
  constexpr int kMaxPrefillRows = 4096;
  constexpr int kMinContext = 256;
  expect_within("the number of slots", options.slots, 1, kMaxRequests);
  expect_within("the number of prompt tokens in a pass", options.prefill_rows, 0, kMaxPrefillRows);
  Limits limits{.context = context_of(model, options),
                .prefill_rows = options.prefill_rows == 0 ? kPrefillRows : options.prefill_rows,
                .slots = options.slots,
                .prefix_bytes = options.prefix_cache_bytes,
                .windows = {options.accept_threshold, options.split_probability,
                            options.window.value_or(WindowPolicy::kMaxWidth), options.pipeline_depth}};
  validate(limits.windows);
  if (!options.memory_budget || has_stages(options)) return limits;  // a ring has a plan for its memory

  const uint64_t budget = *options.memory_budget;
  const BackendChoice backend(options);
  const auto needs = [&](int context) {
    return backend.memory_for(model, draft_models_in_use(model, options), context);
  };
  int fitting = std::min(kMinContext, limits.context);
  const MemoryNeeds least = needs(fitting);
  if (least.total() > budget) {
    fail(ErrorKind::io, "the memory budget of {} MiB is too small: the weights and a context of {} need {} MiB",
         budget >> 20, fitting, ceil_div(least.total(), uint64_t{1} << 20));
  }
  for (int most = limits.context; fitting < most;) {
    const int middle = needs(most).total() <= budget ? most : (fitting + most + 1) / 2;
    if (needs(middle).total() <= budget) {
      fitting = middle;
    } else {
      most = middle - 1;
    }
  }
  limits.context = fitting;
  limits.cache_bytes = budget - least.weights - least.working;
  return limits;
}

}  // namespace hunch
