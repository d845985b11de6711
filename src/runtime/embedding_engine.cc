// An Engine for an embedding model or a reranker.

#include <algorithm>

#include "engine/passage_queue.h"
#include "runtime/engine_impl.h"
#include "runtime/model_parts.h"
#include "runtime/placement.h"
#include "runtime/scheduler_options.h"

namespace hunch {
namespace {

// A small encoder's pass is short, so it can have more rows than a decoder's, and fewer are left empty by whole texts.
constexpr int kEncoderRows = 256;

PassageQueue::Setup setup_for(const Model& model, const EngineOptions& options, const ModelPlacement& placement) {
  const Pooling pooling = *model.parts().architecture->shape().pooling;
  const EmbeddingInfo& info = embedding_info(model);
  const Limits limits = limits_for(model, options, placement.plan());
  return {.pooling = pooling,
          .dimensions = info.dimensions,
          .normalizes = info.normalizes,
          .vocabulary = model.vocabulary_size(),
          .context = limits.context,
          .slots = limits.slots,
          .pass_rows = options.prefill_rows == 0 && !pooling.is_causal ? kEncoderRows : limits.prefill_rows};
}

class EmbeddingEngine final : public Engine::Impl {
 public:
  EmbeddingEngine(Model model, const EngineOptions& options)
      : model_(std::move(model)),
        placement_(model_, options),
        queue_(placement_.load(), setup_for(model_, options, placement_)) {}

  RequestId submit(Request request) override {
    expect_passages(request);
    return queue_.submit(std::move(request));
  }
  void check(const Request& request) const override {
    expect_passages(request);
    queue_.check(request);
  }
  bool step() override { return queue_.step(); }
  void cancel(RequestId id) override { queue_.cancel(id); }
  std::optional<Reply> take_reply(RequestId id) override { return queue_.take_reply(id); }
  void share_memory(uint64_t /*cache_bytes*/, bool is_held) override { queue_.hold(is_held); }
  int context() const override { return queue_.context(); }

  EngineStatus status() const override {
    EngineStatus status = queue_.status();
    if (const std::optional<Device> device = placement_.device()) status.device = device->name;
    return status;
  }

 private:
  void expect_passages(const Request& request) const {
    if (!request.prompt.empty()) model_.expect(Purpose::generation);
  }

  Model model_;
  ModelPlacement placement_;
  PassageQueue queue_;
};

}  // namespace

std::unique_ptr<Engine::Impl> open_embedding_engine(const Model& model, const EngineOptions& options) {
  if (has_stages(options)) fail(ErrorKind::invalid_argument, "a model that does not generate runs on one machine");
  if (options.draft_model || options.block_model)
    fail(ErrorKind::invalid_argument, "a model that does not generate has no use for a drafter");
  return std::make_unique<EmbeddingEngine>(model, options);
}

}  // namespace hunch
