#include "runtime/neural_drafter.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/hash.h"
#include "engine/limits.h"
#include "hunch/draft_choice.h"
#include "runtime/backend_choice.h"
#include "runtime/draft_transcript.h"
#include "runtime/model_parts.h"
#include "speculate/drafters/block_drafter.h"
#include "speculate/drafters/mtp_drafter.h"

namespace hunch {
namespace {

bool is_head_alone(const Model& model) { return model.parts().architecture->shape().is_mtp_alone; }

// Models of one family often pad their vocabularies differently, and fine-tunes rename control tokens.
bool have_same_tokens(const Model& first, const Model& second) {
  constexpr int kMaxPadding = 512;
  const text::Tokenizer& ours = first.parts().tokenizer;
  const text::Tokenizer& theirs = second.parts().tokenizer;
  if (std::abs(ours.size() - theirs.size()) > kMaxPadding) return false;
  for (Token token = 0; token < std::min(ours.size(), theirs.size()); ++token) {
    if (ours.portable_piece(token) != theirs.portable_piece(token) && ours.piece(token) != theirs.piece(token))
      return false;
  }
  return true;
}

class DraftModel final : public NeuralDrafter {
 public:
  DraftModel(Model target, Model draft) : target_(std::move(target)), draft_(std::move(draft)) {}

  std::string_view name() const override { return "model"; }
  double bytes_a_step() const override { return draft_.parts().bytes_a_step(); }
  std::string fingerprint() const override { return hunch::fingerprint(draft_); }

  void add_memory(MemoryNeeds& needs, const BackendChoice& choice, int context) const override {
    choice.add_model(needs, draft_, std::min(context, ModelDrafter::kMaxHeld));
  }

  std::unique_ptr<DrafterWithWeights> load(Backend& backend) const override {
    // Beside a much larger model, a pass is mostly reading its weights, and five bits guess about as well as eight.
    constexpr double kMostOfTarget = 0.25;
    const double relative_cost = bytes_a_step() / target_.parts().bytes_a_step();
    const gguf::Reader file = relative_cost < kMostOfTarget ? draft_.parts().file.narrowed() : draft_.parts().file;
    LanguageModel compiled = open_architecture(file)->compile(backend);
    ModelDrafter::Config config{.vocabulary = draft_.vocabulary_size(),
                                .context = std::min(draft_.context_length(), compiled.short_context),
                                .relative_cost = relative_cost};
    if (!have_same_tokens(target_, draft_))
      return std::make_unique<ByteDrafter>(std::move(compiled), config, vocabularies_of(target_, draft_));
    config.vocabulary = std::min(config.vocabulary, target_.vocabulary_size());
    return std::make_unique<ModelDrafter>(std::move(compiled), config);
  }

 private:
  Model target_;
  Model draft_;
};

// Keeps a draft model's place and memory until the engine puts the real one there.
class AwaitedModel final : public NeuralDrafter {
 public:
  explicit AwaitedModel(uint64_t bytes) : bytes_(bytes) {}

  std::string_view name() const override { return "model"; }
  void add_memory(MemoryNeeds& needs, const BackendChoice&, int) const override { needs.weights += bytes_; }
  std::unique_ptr<DrafterWithWeights> load(Backend&) const override { return std::make_unique<Silent>(); }

 private:
  class Silent final : public DrafterWithWeights {
    std::string_view name() const override { return "model"; }
    std::vector<std::vector<Proposal>> propose(std::span<const Query> queries) override {
      return std::vector<std::vector<Proposal>>(queries.size());
    }
    double relative_cost() const override { return 1; }
    int backlog(SequenceId, std::span<const Token>) const override { return 0; }
    int prefill(SequenceId, std::span<const Token>, int) override { return 0; }
    bool can_answer(SequenceId, std::span<const Token>) const override { return false; }
  };

  uint64_t bytes_;
};

// It borrows the target's embedding table and head, and caches every position.
class BlockWeights final : public NeuralDrafter {
 public:
  BlockWeights(Model target, BlockModel draft, std::optional<PlainTree> plain)
      : target_(std::move(target)),
        draft_(std::move(draft)),
        graphs_(draft_.parts().dflash, *target_.parts().architecture),
        plain_(plain) {}

  std::string_view name() const override { return "block"; }
  double bytes_a_step() const override { return graphs_.bytes_a_step(); }
  Taps taps() const override { return graphs_.taps(); }

  // A drafter that is trained again keeps its shape, so some of its weights count too.
  std::string fingerprint() const override {
    uint64_t hash = 0;
    for (const gguf::Tensor& tensor : draft_.parts().file.tensors()) {
      std::string start(std::min<uint64_t>(tensor.bytes(), 64), '\0');
      tensor.read_rows(0, std::as_writable_bytes(std::span(start)));
      hash = hash_bytes(start, hash);
    }
    return fmt::format("block {};", hash);
  }

  void add_memory(MemoryNeeds& needs, const BackendChoice& choice, int context) const override {
    for (const gguf::Tensor& tensor : draft_.parts().file.tensors()) needs.weights += choice.bytes_of(tensor);
    needs.cache += choice.cache_bytes(graphs_.layers(), context);
    // A prefill's taps, as they are computed and as they are handed over, and a pass's logits.
    const ModelShape shape = target_.parts().architecture->shape();
    needs.working += sizeof(float) * (2 * taps().size() * kPrefillRows * shape.width +
                                      BlockDrafter::kBlocksAPass * draft_.parts().dflash.block_size * shape.vocabulary);
  }

  std::unique_ptr<DrafterWithWeights> load(Backend& backend) const override {
    constexpr double kCheapRows = 4;  // of a pass
    const double rows = std::max(draft_.parts().dflash.block_size / kCheapRows, 1.0);
    return std::make_unique<BlockDrafter>(graphs_.compile(backend),
                                          rows * bytes_a_step() / target_.parts().bytes_a_step(), plain_);
  }

 private:
  Model target_;
  BlockModel draft_;
  DFlash graphs_;
  std::optional<PlainTree> plain_;
};

// It borrows the target's embedding table and head, and its own weights may be in the target's file.
class PredictionHead final : public NeuralDrafter {
 public:
  PredictionHead(Model target, Model owner)
      : target_(std::move(target)),
        owner_(std::move(owner)),
        graphs_(owner_.parts().architecture->mtp(*target_.parts().architecture)) {}

  std::string_view name() const override { return "mtp"; }
  double bytes_a_step() const override { return graphs_.layer.bytes_a_row() + graphs_.short_head.bytes_a_row(); }
  Taps taps() const override { return {target_.parts().architecture->shape().layers - 1}; }
  std::string fingerprint() const override { return is_head_alone(owner_) ? hunch::fingerprint(owner_) : ""; }

  void add_memory(MemoryNeeds& needs, const BackendChoice& choice, int context) const override {
    for (const auto& [tensor, share] : graphs_.layer.tensors()) {
      if (is_head_alone(owner_) && tensor.name.starts_with("blk.")) needs.weights += choice.bytes_of(tensor);
    }
    needs.cache += choice.cache_bytes(graphs_.layer, context);
    needs.working += sizeof(float) * MtpDrafter::kMaxWaiting * target_.parts().architecture->shape().width;
  }

  std::unique_ptr<DrafterWithWeights> load(Backend& backend) const override {
    return std::make_unique<MtpDrafter>(graphs_.compile(backend), bytes_a_step() / target_.parts().bytes_a_step());
  }

 private:
  Model target_;
  Model owner_;
  MtpGraphs graphs_;
};

std::unique_ptr<NeuralDrafter> find_block(const Model& target, const EngineOptions& options) {
  if (!options.block_model) return nullptr;
  check_block_model(target, *options.block_model);
  return std::make_unique<BlockWeights>(target, *options.block_model, options.plain_tree);
}

std::unique_ptr<NeuralDrafter> find_model(const Model& target, const EngineOptions& options) {
  if (options.draft_model)
    return is_head_alone(*options.draft_model) ? nullptr : std::make_unique<DraftModel>(target, *options.draft_model);
  return options.draft_download ? std::make_unique<AwaitedModel>(options.draft_download->memory_bytes()) : nullptr;
}

// `draft_model` may be a head that was published apart from its model.
std::unique_ptr<NeuralDrafter> find_head(const Model& target, const EngineOptions& options) {
  if (options.draft_model && is_head_alone(*options.draft_model)) {
    check_draft_model(target, *options.draft_model);
    return std::make_unique<PredictionHead>(target, *options.draft_model);
  }
  return target.parts().architecture->shape().has_mtp ? std::make_unique<PredictionHead>(target, target) : nullptr;
}

constexpr std::array kNeuralKinds = {
    NeuralKind{"block", "a block drafter's file", find_block}, NeuralKind{"model", "a draft model", find_model},
    NeuralKind{"mtp", "a model whose file has a multi-token prediction head", find_head}};

}  // namespace

std::span<const NeuralKind> neural_kinds() { return kNeuralKinds; }

std::unique_ptr<NeuralDrafter> neural_drafter_for(const Model& target, const EngineOptions& options) {
  for (const NeuralKind& kind : kNeuralKinds) {
    std::unique_ptr<NeuralDrafter> found = kind.find(target, options);
    if (found && wants(options, kind.name)) return found;
  }
  return std::make_unique<NeuralDrafter>();
}

void check_draft_model(const Model& target, const Model& draft) {
  if (!is_head_alone(draft)) return;
  const Architecture& head = *draft.parts().architecture;
  if (head.embedding().shape != target.parts().architecture->embedding().shape || !have_same_tokens(target, draft)) {
    fail(ErrorKind::invalid_argument, "the prediction head is for another model, of width {} and with {} tokens",
         head.shape().width, head.shape().vocabulary);
  }
}

bool wants(const EngineOptions& options, std::string_view drafter) {
  if (options.plain_tree) return drafter == "block";
  return !options.drafters || std::ranges::count(*options.drafters, drafter) > 0;
}

std::string fingerprint(const Model& model) {
  const ModelShape shape = model.parts().architecture->shape();
  return fmt::format("{} {} {} {};", shape.layers, shape.width, shape.vocabulary, model.parts().bytes_a_step());
}

}  // namespace hunch
