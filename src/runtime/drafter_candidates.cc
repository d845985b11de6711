#include "runtime/drafter_candidates.h"

#include <fmt/format.h>

#include "engine/limits.h"
#include "hub/download/http.h"
#include "runtime/known_drafters.h"
#include "runtime/model_parts.h"

namespace hunch {
namespace {

// For a target that reads less in a pass, three passes of the general draft model take over half as long as its one.
constexpr double kLeastBytesAStep = 850e6;

ModelIdentity identity_of(const Model& target, const hub::Origin& origin) {
  constexpr int kMostBases = 4;
  const gguf::Metadata& keys = target.parts().file.metadata();
  const auto text = [&](const std::string& key) {  // one of another type is no reason to refuse the model
    const auto entry = keys.entries().find(key);
    const auto* strings =
        entry == keys.entries().end() ? nullptr : std::get_if<gguf::Value::Strings>(&entry->second.items);
    return strings == nullptr || strings->empty() ? std::string() : strings->front();
  };
  const ModelShape shape = target.parts().architecture->shape();
  ModelIdentity identity{.architecture = keys.string("general.architecture").value_or(""),
                         .layers = shape.layers,
                         .width = shape.width,
                         .vocabulary = shape.vocabulary,
                         .names = origin.names(),
                         .is_for_chat = origin.is_ollamas() || !text("tokenizer.chat_template").empty()};
  for (const char* key : {"general.name", "general.finetune", "general.version"}) identity.names.push_back(text(key));
  for (int base = 0; base < kMostBases; ++base)
    identity.base_names.push_back(text(fmt::format("general.base_model.{}.name", base)));
  return identity;
}

// For a drafter that reads taps: those of a prefill, and the logits of as many blocks as share a pass.
uint64_t working_bytes_beside(const Model& target) {
  constexpr uint64_t kUsualTaps = 5, kLogitRows = 256;
  const ModelShape shape = target.parts().architecture->shape();
  return sizeof(float) * (2 * kUsualTaps * kPrefillRows * shape.width + kLogitRows * shape.vocabulary);
}

// As EngineOptions::drafters names it. Gemma 4's assistants are also published as mtp-*.
std::string kind_by_name(std::string_view path, std::string_view architecture) {
  const std::string name = hub::lower_case(path.substr(path.rfind('/') + 1));
  if (architecture == "gemma4" && (name.starts_with("mtp-") || name.ends_with("-assistant"))) return "assistant";
  if (name.starts_with("mtp-")) return "mtp";
  return name.find("eagle3") != std::string::npos ? "eagle3" : "block";
}

// Its weights have 16 bits, and are converted to 8.5.
DrafterCandidate from_table(const KnownDrafter& known, std::string drafter, std::string reason, uint64_t other_bytes) {
  const std::string name(known.repository);
  const uint64_t bytes = known.megabytes * 1'000'000;
  return {{std::move(drafter), name, std::move(reason), bytes, bytes * 17 / 32 + other_bytes}, {{name}}};
}

DrafterCandidate draft_model_from(const KnownDrafter& known, std::string reason) {
  // A draft model's KV cache is short, and takes about a seventh as much as its weights.
  return from_table(known, "model", std::move(reason), 60'000'000 + known.megabytes * 80'000);
}

DrafterCandidate from_sibling(const hub::Origin::Drafter& sibling, const hub::Origin& origin, std::string drafter,
                              uint64_t other_bytes) {
  const std::filesystem::path file = origin.folder() / sibling.name;
  DrafterCandidate candidate{{.drafter = std::move(drafter),
                              .download_bytes = sibling.is_on_disk ? 0 : sibling.bytes,
                              .memory_bytes = sibling.bytes + sibling.bytes / 20 + other_bytes}};
  if (origin.repository().empty()) {
    candidate.file = file;
    candidate.name = file.string();
    candidate.reason = "it lies beside the model";
  } else {
    candidate.name = fmt::format("{}:{}", origin.repository(), sibling.name);
    candidate.reason = "it is in the model's repository";
    candidate.repository = {origin.repository(), sibling.name, origin.commit()};
  }
  return candidate;
}

}  // namespace

const std::filesystem::path& path_of(const gguf::Reader& file) { return file.tensors().at(0).file->path(); }

std::vector<DrafterCandidate> candidates_for(const Model& target, const hub::Origin& origin) {
  std::vector<DrafterCandidate> candidates;
  if (target.parts().architecture->shape().has_mtp)
    candidates.push_back({{.drafter = "mtp", .reason = "it is in the model's file, and was trained with it"}});
  const ModelIdentity identity = identity_of(target, origin);
  const uint64_t working = working_bytes_beside(target);
  for (const hub::Origin::Drafter& sibling : origin.drafters())
    candidates.push_back(from_sibling(sibling, origin, kind_by_name(sibling.name, identity.architecture), working));
  for (const KnownDrafter& known : published_drafters(identity))
    candidates.push_back(from_table(known, kind_by_name(known.repository, identity.architecture),
                                    "it was trained for this model", working));

  const KnownDrafter* relative = small_relative(identity);
  if (relative != nullptr)
    candidates.push_back(draft_model_from(*relative, "it is a small relative with the same tokens"));
  if (relative != nullptr ? relative->repository != kGeneralDrafter.repository
                          : target.parts().bytes_a_step() >= kLeastBytesAStep) {
    candidates.push_back(draft_model_from(kGeneralDrafter, "it guesses any model's text by bytes"));
  }
  return candidates;
}

}  // namespace hunch
