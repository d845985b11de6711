#include "hunch/draft_choice.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "runtime/model_parts.h"
#include "runtime/neural_drafter.h"

namespace hunch {
namespace {

struct Known {
  std::string_view name;
  uint64_t megabytes;  // of memory at Q8_0, with a full cache
};

// The general draft model serves a target of any vocabulary, but knows mostly English and code.
constexpr Known kGeneral{"HuggingFaceTB/SmolLM2-135M-Instruct", 210};
constexpr Known kSmallQwen2{"Qwen/Qwen2.5-0.5B-Instruct", 600};
constexpr Known kSmallQwen3{"Qwen/Qwen3-0.6B", 920};
constexpr Known kSmallQwen35{"Qwen/Qwen3.5-0.8B", 950};
constexpr Known kSmallGemma3{"google/gemma-3-270m-it", 390};

// For a target that reads less in a pass, three passes of the general draft model take over half as long as its one.
constexpr double kLeastBytesAStep = 850e6;

// A family is known by its shape, which also finds its fine-tunes and files under any name.
struct Pair {
  std::string_view architecture;
  int layers;
  int width;
  int vocabulary;
  Known relative;
};

// A relative pays when it is about a tenth of the target or less.
constexpr std::array kPairs = {
    Pair{"llama", 24, 2048, 49152, kGeneral},           // SmolLM2-1.7B
    Pair{"qwen2", 28, 3584, 152064, kSmallQwen2},       // Qwen2.5-7B
    Pair{"qwen2", 48, 5120, 152064, kSmallQwen2},       // 14B
    Pair{"qwen2", 64, 5120, 152064, kSmallQwen2},       // 32B
    Pair{"qwen2", 80, 8192, 152064, kSmallQwen2},       // 72B
    Pair{"qwen3", 36, 4096, 151936, kSmallQwen3},       // Qwen3-8B
    Pair{"qwen3", 40, 5120, 151936, kSmallQwen3},       // 14B
    Pair{"qwen3", 64, 5120, 151936, kSmallQwen3},       // 32B
    Pair{"qwen3moe", 94, 4096, 151936, kSmallQwen3},    // 235B-A22B
    Pair{"qwen35", 64, 5120, 248320, kSmallQwen35},     // Qwen3.5-27B
    Pair{"qwen35moe", 48, 3072, 248320, kSmallQwen35},  // 122B-A10B
    Pair{"qwen35moe", 60, 4096, 248320, kSmallQwen35},  // 397B-A17B
    Pair{"gemma3", 48, 3840, 262144, kSmallGemma3},     // Gemma 3 12B
    Pair{"gemma3", 62, 5376, 262144, kSmallGemma3},     // 27B
};

const Known* relative_of(const Model& target) {
  constexpr int kMaxPadding = 512;
  const ModelShape shape = target.parts().architecture->shape();
  for (const Pair& pair : kPairs) {
    if (target.parts().file.metadata().string("general.architecture") == pair.architecture &&
        shape.layers == pair.layers && shape.width == pair.width &&
        std::abs(shape.vocabulary - pair.vocabulary) <= kMaxPadding) {
      return &pair.relative;
    }
  }
  return nullptr;
}

DraftChoice::Candidate candidate_of(const Known& known) {
  return {std::string(known.name), known.megabytes * 1'000'000};
}

// Opens a draft model that is usable at once. It gives nothing if the model must first be downloaded or converted, here
// or by another process. `is_on_disk` then tells whether that work needs no network.
std::optional<Model> ready_model(const std::string& name, HubOptions hub, const Reporter& reporter, bool& is_on_disk) {
  hub.offline = true;
  // Only slow work asks whether it is cancelled, and offline there is none unless the files are on disk.
  const Reporter no_waiting{.is_cancelled = [&] { return is_on_disk = true; }};
  try {
    return Model(resolve_model("hf://" + name, hub, no_waiting), hub, reporter);
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool has_room_for(const DraftChoice::Candidate& candidate, const Model& target, EngineOptions options) {
  constexpr int kUsefulContext = 2048;  // that the draft model must leave room for
  options.context = std::min(options.context > 0 ? options.context : target.context_length(), kUsefulContext);
  const ModelInfo info = describe(target, options);
  const uint64_t available = options.checks_memory ? info.available_memory.value_or(UINT64_MAX) : UINT64_MAX;
  // Stages can take over the target's layers, but the draft model must not crowd out this machine's share.
  const uint64_t needed =
      candidate.memory_bytes + (options.stages.joins.empty() ? info.memory.total() : candidate.memory_bytes);
  return needed <= std::min(available, options.memory_budget.value_or(UINT64_MAX));
}

}  // namespace

DraftChoice choose_drafter(const Model& target) {
  if (target.parts().architecture->shape().has_mtp)
    return {"mtp", {}, "its file has a prediction head, which was trained for it"};
  const Known* relative = relative_of(target);
  const double bytes = target.parts().bytes_a_step();
  if (relative == nullptr && bytes < kLeastBytesAStep)
    return {.reason = fmt::format("a pass reads only {:.0f} MB, so a draft model would cost more than it saves",
                                  bytes / 1e6)};
  if (relative == nullptr)
    return {"model", {candidate_of(kGeneral)}, "it has no small relative, so this one guesses its text by bytes"};
  DraftChoice choice{"model", {candidate_of(*relative)}, "it is a small relative with the same tokens"};
  if (relative->name != kGeneral.name) choice.candidates.push_back(candidate_of(kGeneral));
  return choice;
}

std::optional<std::string> paired_draft_model(const Model& target) {
  const DraftChoice choice = choose_drafter(target);
  return choice.candidates.empty() ? std::nullopt : std::optional("hf://" + choice.candidates[0].name);
}

std::string add_default_drafter(EngineOptions& options, const Model& target, const HubOptions& hub,
                                const std::function<void(std::string_view line)>& on_notice) {
  if (options.draft_model || options.block_model || !wants(options, "model")) return {};
  std::vector<DraftChoice::Candidate> candidates = choose_drafter(target).candidates;
  if (candidates.empty()) return {};
  const auto go_without = [&](const std::string& why) {
    options.missing_drafter = why;
    return "Going on without a draft model: " + why;
  };
  std::erase_if(candidates, [&](const auto& candidate) { return !has_room_for(candidate, target, options); });
  if (candidates.empty()) return go_without("there is no memory left for it");

  std::vector<DraftChoice::Candidate> wanted;
  for (const DraftChoice::Candidate& candidate : candidates) {
    bool is_on_disk = false;
    options.draft_model = ready_model(candidate.name, hub, {.on_notice = on_notice}, is_on_disk);
    if (options.draft_model) {
      if (wanted.empty() || options.draft_download) return "Drafting with " + candidate.name;
      options.draft_download = std::make_shared<DraftDownload>(wanted, hub);
      return fmt::format("Drafting with {}, and fetching {} for the next start", candidate.name, wanted[0].name);
    }
    if (is_on_disk || !hub.offline) wanted.push_back(candidate);
  }
  if (options.draft_download) return {};
  if (wanted.empty()) return go_without(fmt::format("{} is not downloaded, and downloads are off", candidates[0].name));
  options.draft_download = std::make_shared<DraftDownload>(wanted, hub, on_notice);
  return fmt::format("Fetching the draft model {} in the background", wanted[0].name);
}

}  // namespace hunch
