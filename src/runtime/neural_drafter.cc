#include "runtime/neural_drafter.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/hash.h"
#include "engine/limits.h"
#include "runtime/backend_choice.h"
#include "runtime/draft_transcript.h"
#include "runtime/model_parts.h"
#include "speculate/drafters/assistant_drafter.h"
#include "speculate/drafters/block_drafter.h"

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
  Graph layers() const override {
    const Architecture& architecture = *draft_.parts().architecture;
    return architecture.layers(0, architecture.shape().layers);
  }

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

// A drafter in a file of its own, which reads the target's taps and caches every position.
class DrafterFile : public NeuralDrafter {
 public:
  DrafterFile(Model target, BlockModel draft) : target_(std::move(target)), draft_(std::move(draft)) {}

  // A drafter that is trained again keeps its shape, so some of its weights count too.
  std::string fingerprint() const override {
    uint64_t hash = 0;
    for (const gguf::Tensor& tensor : draft_.parts().file.tensors()) {
      std::string start(std::min<uint64_t>(tensor.bytes(), 64), '\0');
      tensor.read_rows(0, std::as_writable_bytes(std::span(start)));
      hash = hash_bytes(start, hash);
    }
    return fmt::format("{} {};", name(), hash);
  }

 protected:
  const Architecture& target() const { return *target_.parts().architecture; }
  const BlockModel::Parts& draft() const { return draft_.parts(); }
  double relative_cost() const { return bytes_a_step() / target_.parts().bytes_a_step(); }

  // `layers` has the KV cache, and a pass has so many rows of logits.
  void add_memory_for(const Graph& layers, uint64_t rows, MemoryNeeds& needs, const BackendChoice& choice,
                      int context) const {
    for (const gguf::Tensor& tensor : draft().file.tensors()) needs.weights += choice.bytes_of(tensor);
    needs.cache += choice.cache_bytes(layers, context);
    // A prefill's taps, as they are computed and as they are handed over.
    const ModelShape shape = target().shape();
    needs.working += sizeof(float) * (uint64_t{2} * choice.prefill_rows * target().tap_width(taps(), shape.layers) +
                                      rows * shape.vocabulary);
  }

 private:
  Model target_;
  BlockModel draft_;
};

class BlockWeights final : public DrafterFile {
 public:
  BlockWeights(const Model& model, const BlockModel& file, const DFlashFile& contents, std::optional<PlainTree> plain)
      : DrafterFile(model, file), graphs_(contents, target()), block_size_(graphs_.layout().size), plain_(plain) {
    graphs_.fusion();  // recording checks the shapes
    graphs_.layers();
    graphs_.markov();
    graphs_.selector();
  }

  std::string_view name() const override { return "block"; }
  double bytes_a_step() const override { return graphs_.bytes_a_step(); }
  Taps taps() const override { return graphs_.taps(); }
  Graph layers() const override { return graphs_.layers(); }

  void add_memory(MemoryNeeds& needs, const BackendChoice& choice, int context) const override {
    add_memory_for(graphs_.layers(), BlockDrafter::kBlocksAPass * block_size_, needs, choice, context);
  }

  std::unique_ptr<DrafterWithWeights> load(Backend& backend) const override {
    constexpr double kCheapRows = 4;  // of a pass
    const double rows = std::max(block_size_ / kCheapRows, 1.0);
    return std::make_unique<BlockDrafter>(graphs_.compile(backend), rows * relative_cost(), plain_);
  }

 private:
  DFlash graphs_;
  int block_size_;
  std::optional<PlainTree> plain_;
};

// EAGLE-3, or Gemma 4's assistant.
class StepWeights final : public DrafterFile {
 public:
  StepWeights(const Model& model, const BlockModel& file)
      : DrafterFile(model, file),
        graphs_((is_assistant() ? record_assistant : record_eagle3)(draft().file, target())) {}

  std::string_view name() const override { return is_assistant() ? "assistant" : "eagle3"; }
  double bytes_a_step() const override { return graphs_.bytes_a_step(); }
  Taps taps() const override { return graphs_.taps; }
  Graph layers() const override { return graphs_.layer; }

  void add_memory(MemoryNeeds& needs, const BackendChoice& choice, int context) const override {
    constexpr int kQuestions = 32;  // in a pass for a few trees
    add_memory_for(graphs_.layer, kQuestions, needs, choice, context);
    needs.cache += sizeof(float) * MtpDrafter::kRowsToRead * target().tap_width(taps(), target().shape().layers);
  }

  std::unique_ptr<DrafterWithWeights> load(Backend& backend) const override {
    if (is_assistant())
      return std::make_unique<AssistantDrafter>(graphs_.compile(backend), relative_cost(), cache_format());
    return std::make_unique<MtpDrafter>(graphs_.compile(backend), MtpDrafter::Config{name(), relative_cost(), true});
  }

 private:
  bool is_assistant() const { return draft().kind == DrafterKind::assistant; }

  // All that its cache depends on, beside the target.
  std::string cache_format() const {
    std::string format = "assistant";
    for (const CacheShape& cache : graphs_.layer.caches()) format += fmt::format(" {}", cache.window);
    return format + ";";
  }

  StepGraphs graphs_;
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
  Taps taps() const override {
    const ModelShape shape = target_.parts().architecture->shape();
    return {shape.streams > 1 ? kAllStreams : shape.layers - 1};
  }
  std::string fingerprint() const override { return is_head_alone(owner_) ? hunch::fingerprint(owner_) : ""; }
  Graph layers() const override { return graphs_.layer; }

  void add_memory(MemoryNeeds& needs, const BackendChoice& choice, int context) const override {
    for (const auto& [tensor, share] : graphs_.layer.tensors()) {
      if (is_head_alone(owner_) && tensor.name.starts_with("blk.")) needs.weights += choice.bytes_of(tensor);
    }
    needs.cache += choice.cache_bytes(graphs_.layer, context);
    needs.working += sizeof(float) * MtpDrafter::kMaxWaiting * graphs_.entry.shapes()[0].width;
  }

  std::unique_ptr<DrafterWithWeights> load(Backend& backend) const override {
    return std::make_unique<MtpDrafter>(graphs_.compile(backend),
                                        MtpDrafter::Config{name(), bytes_a_step() / target_.parts().bytes_a_step()});
  }

 private:
  Model target_;
  Model owner_;
  MtpGraphs graphs_;
};

std::unique_ptr<NeuralDrafter> find_block(const Model& target, const EngineOptions& options) {
  if (!options.block_model) return nullptr;
  const std::optional<DFlashFile>& contents = options.block_model->parts().dflash;
  if (contents) return std::make_unique<BlockWeights>(target, *options.block_model, *contents, options.plain_tree);
  if (options.plain_tree) fail(ErrorKind::invalid_argument, "a plain tree needs a block drafter");
  return nullptr;
}

template <DrafterKind Kind>
std::unique_ptr<NeuralDrafter> find_file(const Model& target, const EngineOptions& options) {
  if (!options.block_model || options.block_model->parts().kind != Kind) return nullptr;
  return std::make_unique<StepWeights>(target, *options.block_model);
}

std::unique_ptr<NeuralDrafter> find_model(const Model& target, const EngineOptions& options) {
  if (!options.draft_model || is_head_alone(*options.draft_model)) return nullptr;
  return std::make_unique<DraftModel>(target, *options.draft_model);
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
    NeuralKind{"block", "a block drafter's file", find_block},
    NeuralKind{"eagle3", "an EAGLE-3 drafter's file", find_file<DrafterKind::eagle3>},
    NeuralKind{"assistant", "the file of a Gemma 4 assistant", find_file<DrafterKind::assistant>},
    NeuralKind{"model", "a draft model", find_model},
    NeuralKind{"mtp", "a model whose file has a multi-token prediction head", find_head}};

}  // namespace

std::span<const NeuralKind> neural_kinds() { return kNeuralKinds; }

std::unique_ptr<NeuralDrafter> neural_drafter_for(const Model& target, const EngineOptions& options) {
  auto drafter = std::make_unique<NeuralDrafter>();
  for (const NeuralKind& kind : kNeuralKinds) {
    std::unique_ptr<NeuralDrafter> found = kind.find(target, options);
    if (!found || !wants(options, kind.name)) continue;
    drafter = std::move(found);
    break;
  }
  drafter->reserve = options.drafter_reserve;
  return drafter;
}

void check_draft_model(const Model& target, const Model& draft) {
  draft.expect(Purpose::generation);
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
