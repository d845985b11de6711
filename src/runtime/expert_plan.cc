#include "runtime/expert_plan.h"

#include <algorithm>

#include "base/size_text.h"
#include "base/system.h"
#include "engine/limits.h"
#include "runtime/backend_choice.h"
#include "runtime/device_plan.h"
#include "runtime/model_parts.h"

namespace hunch {
namespace {

// Of the memory that the dense weights leave, the experts always keep a quarter, and cached prefixes get no more. The
// rest is the KV cache's, and the experts use it while that does not.
constexpr int kSharesOfSpare = 4;

uint64_t less(uint64_t bytes, uint64_t taken) { return bytes - std::min(bytes, taken); }

// Swap is left out: the model's file is as quick to read, and needs no writing.
uint64_t ram_for(const EngineOptions& options) {
  const std::optional<uint64_t> available = options.checks_memory ? os::available_ram() : std::nullopt;
  if (!available) return UINT64_MAX;
  // A budget is shared with the process's other models, which whoever set it unloads as needed.
  return *available + (options.memory_budget ? os::resident_memory() : 0);
}

// A prompt reads nearly every expert for each chunk, so a chunk is as large as a tenth of the memory allows.
int prefill_rows_within(uint64_t bytes, const ExpertSizes& sizes) {
  constexpr uint64_t kMostRows = 2048;  // beyond which other requests would wait long, for little gain
  const uint64_t rows = std::min(bytes / 10 / sizes.scratch_a_row, kMostRows);
  return std::max(static_cast<int>(rows / kPrefillRows), 1) * kPrefillRows;
}

}  // namespace

ExpertSizes::ExpertSizes(const Model& model, const BackendChoice& choice)
    : ExpertSizes(model.parts().architecture->layers(0, model.parts().architecture->shape().layers), choice) {}

ExpertSizes::ExpertSizes(const Graph& graph, const BackendChoice& choice) {
  for (const Op& op : graph.ops()) {
    const auto* experts = std::get_if<op::Experts>(&op.kind);
    if (experts == nullptr) continue;
    uint64_t one = 0, numbers = 0;
    for (const ExpertStack* stack : {&experts->gate, experts->up ? &*experts->up : nullptr, &experts->down}) {
      if (stack == nullptr) continue;
      const gguf::Tensor& all = stack->weights;
      one += all.slice(0, stack->rows).bytes();
      // The gates and the values may be the halves of one tensor.
      loaded += choice.bytes_of(all) / (all.shape[1] / stack->rows);
      const bool is_staged_as_floats = !gguf::format_of(all.type).coding_id;
      numbers += stack->rows + (is_staged_as_floats ? all.width() : all.width() / 3);
    }
    a_token += experts->used * one;
    largest = std::max(largest, one);
    scratch_a_row = std::max(scratch_a_row, experts->used * numbers * sizeof(float));
  }
}

EngineOptions with_expert_cache(const Model& model, EngineOptions options, const NeuralDrafter& draft) {
  const ExpertSizes sizes(model, BackendChoice(options));
  const bool can_page = sizes.loaded > 0 && model.purpose() == Purpose::generation && !has_stages(options);
  if (options.expert_cache_bytes) {
    if (!can_page) fail(ErrorKind::invalid_argument, "`expert_cache_bytes` needs a mixture that runs on one machine");
    options.device.name = "cpu";
    return options;
  }
  if (!can_page) return options;

  const uint64_t ram = ram_for(options);
  const uint64_t budget = options.memory_budget.value_or(UINT64_MAX);
  EngineOptions quiet = options;
  std::vector<std::string> reasons;  // why no GPU is used, which a later plan says unless the experts are paged
  quiet.device.log = [&](std::string_view line) { reasons.emplace_back(line); };
  const std::optional<DevicePlan> plan = plan_device(model, draft, quiet);
  const int context = useful_context(model, options);
  const MemoryNeeds whole = BackendChoice(options).memory_for(model, draft, context);
  if ((plan ? plan->beside(whole) : whole).total() <= std::min(ram, budget)) return options;
  if (plan && !is_auto(options.device)) return options;

  // The cache fills all that it is given, so the system and what is not counted must be left some.
  const uint64_t room = std::min(budget, less(ram, std::clamp<uint64_t>(ram / 16, 128 << 20, uint64_t{2} << 30)));
  EngineOptions paged = options;
  paged.device.name = "cpu";
  paged.memory_budget = room;
  paged.expert_cache_bytes = 0;
  const auto spare = [&] {  // An image encoder that has no room is left out.
    const BackendChoice choice(paged);
    const uint64_t seeing = less(room, choice.memory_with_images(model, draft, 1).total());
    return seeing > 0 ? seeing : less(room, choice.memory_for(model, draft, 1).total());
  };
  if (paged.prefill_rows == 0) paged.prefill_rows = prefill_rows_within(spare(), sizes);
  const uint64_t left = spare();
  paged.expert_cache_bytes = std::max(left / kSharesOfSpare, sizes.largest);
  paged.prefix_cache_bytes = std::min(paged.prefix_cache_bytes, left / kSharesOfSpare);
  // Small experts may take less than what it takes to read them.
  if (BackendChoice(paged).memory_for(model, draft, context).total() >= whole.total()) return options;
  if (plan)
    reasons.push_back(fmt::format("Running on the CPU, since the model does not fit in {} and RAM together",
                                  plan->backend.device.name));
  if (options.device.log) std::ranges::for_each(reasons, options.device.log);
  if (left > 0) return paged;
  paged.memory_budget = options.memory_budget;  // so that the error names the true cause
  return paged;
}

uint64_t lendable_bytes(const Model& model, const EngineOptions& options, const NeuralDrafter& draft, int context) {
  if (!options.expert_cache_bytes || !options.memory_budget) return 0;
  return less(*options.memory_budget, BackendChoice(options).memory_with_images(model, draft, context).total());
}

std::string describe_expert_cache(const Model& model, const EngineOptions& options, const NeuralDrafter& draft) {
  const uint64_t all = ExpertSizes(model, BackendChoice(options)).loaded;
  const uint64_t cached = options.expert_cache_bytes.value_or(0) + lendable_bytes(model, options, draft, 1);
  return fmt::format(
      "The CPU reads experts from the disk as they are needed, since memory holds at most {} of their {}",
      size_text(std::min(cached, all)), size_text(all));
}

}  // namespace hunch
