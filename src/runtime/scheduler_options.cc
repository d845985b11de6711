#include "runtime/scheduler_options.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "base/expect.h"
#include "base/hash.h"
#include "runtime/backend_choice.h"
#include "runtime/model_hash.h"
#include "runtime/model_parts.h"

namespace hunch {
namespace {

constexpr int kMinContext = 256;  // that a memory budget must hold

// The size of the whole KV cache, if `bytes` hold the fraction `share` of it.
size_t whole_of(uint64_t bytes, double share) {
  return share > 1e-6 && bytes < SIZE_MAX >> 21 ? static_cast<size_t>(static_cast<double>(bytes) / share) : SIZE_MAX;
}

}  // namespace

int prefill_rows_for(const std::optional<DevicePlan>& plan) {
  return plan && plan->layers == plan->all_layers ? kGpuPrefillRows : kPrefillRows;
}

bool has_budget_for_images(const Model& model, const EngineOptions& options, const std::optional<DevicePlan>& plan) {
  if (!options.memory_budget || has_stages(options)) return true;
  // An encoder that nobody has named must not leave a user of text with a useless context.
  constexpr int kUsefulContext = 8192;
  const int context = model.modelfile().projector ? kMinContext : kUsefulContext;
  const MemoryNeeds least = BackendChoice(options).memory_with_images(model, *neural_drafter_for(model, options),
                                                                      std::min(context, context_of(model, options)));
  return (plan ? plan->beside(least) : least).total() <= *options.memory_budget;
}

Limits limits_for(const Model& model, const EngineOptions& options, const std::optional<DevicePlan>& plan) {
  constexpr int kMaxPrefillRows = 4096;
  expect_within("the number of slots", options.slots, 1, kMaxRequests);
  expect_within("the number of prompt tokens in a pass", options.prefill_rows, 0, kMaxPrefillRows);
  Limits limits{.context = context_of(model, options),
                .prefill_rows = options.prefill_rows == 0 ? prefill_rows_for(plan) : options.prefill_rows,
                .slots = options.slots,
                .prefix_bytes = options.prefix_cache_bytes,
                .windows = {options.accept_threshold, options.split_probability,
                            options.window.value_or(WindowPolicy::kMaxWidth), options.pipeline_depth}};
  validate(limits.windows);
  if (plan) {
    limits.context = plan->context;
    limits.cache_bytes = whole_of(plan->cache_room, plan->cache_share);
  }
  if (!options.memory_budget || has_stages(options)) return limits;  // a ring's plan sets its own limits

  const uint64_t budget = *options.memory_budget;
  const BackendChoice backend(options);
  const std::unique_ptr<NeuralDrafter> draft = neural_drafter_for(model, options);
  const bool sees = model.sees_images() && has_budget_for_images(model, options, plan);
  const uint64_t images = sees ? backend.memory_for_images(model).total() : 0;
  const auto needs = [&](int context) {
    MemoryNeeds all = backend.memory_for(model, *draft, context);
    all.working += images;
    return plan ? plan->beside(all) : all;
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
  const uint64_t room = budget - least.weights - least.working;
  limits.cache_bytes =
      std::min(limits.cache_bytes, plan && plan->has_own_memory() ? whole_of(room, 1 - plan->cache_share) : room);
  return limits;
}

std::optional<ArchiveOptions> archive_options(const Model& model, const EngineOptions& options) {
  if (options.cache_folder.empty()) return std::nullopt;
  const Architecture& architecture = *model.parts().architecture;
  RememberedHashes remembered(model, options.hashes_folder);
  const uint64_t weights =
      has_stages(options) ? 0 : hash_of_weights(architecture.layers(0, architecture.shape().layers), true, remembered);
  const std::string setup = fmt::format("{} {} {}", hash_of_header(model.parts().file),
                                        static_cast<int>(options.key_cache), static_cast<int>(options.value_cache));
  return ArchiveOptions{.folder = options.cache_folder,
                        .max_bytes = options.cache_folder_bytes,
                        .model = hash_bytes(setup, weights),
                        .vocabulary_size = model.vocabulary_size(),
                        .log = options.cache_log};
}

}  // namespace hunch
