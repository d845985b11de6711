#include "runtime/received_layers.h"

#include "base/arithmetic.h"
#include "base/expect.h"
#include "distributed/ring/wire_limits.h"
#include "runtime/model_layers.h"
#include "runtime/received_file.h"

namespace hunch {
namespace {

// A model's graphs, with no tokenizer and no template.
struct BareModel {
  explicit BareModel(const std::shared_ptr<const InputFile>& source)
      : file(source->path(), [&](const std::filesystem::path&) { return source; }),
        architecture(open_architecture(file)) {
    if (architecture->shape().purpose() != Purpose::generation)
      fail(ErrorKind::invalid_argument, "stages run only models that generate text");
    // Timing the first layer would load the embedding table, whose size no check of a stage's memory covers.
    if (architecture->shape().last_cut < 1) fail(ErrorKind::invalid_argument, "the model cannot be cut into stages");
  }

  gguf::Reader file;
  std::unique_ptr<Architecture> architecture;
};

}  // namespace

struct ReceivedLayers::Opened {
  // Arithmetic takes as long on zeros, so the machine is timed on this model's layers before any has been sent.
  Opened(std::shared_ptr<ReceivedFile> source, const EngineOptions& options)
      : file(std::move(source)),
        model(file),
        blank(file->with_blanks()),
        layers(*model.architecture, *blank.architecture, options) {}

  std::shared_ptr<ReceivedFile> file;
  BareModel model;
  BareModel blank;
  ModelLayers layers;
};

ReceivedLayers::ReceivedLayers(EngineOptions options, const std::filesystem::path& folder, uint64_t folder_bytes)
    : options_(std::move(options)), folder_(folder, folder_bytes) {
  // Mistakes in the options show now, and not when a coordinator comes.
  BackendChoice(options_).open();
  expect_device(options_);
}

ReceivedLayers::~ReceivedLayers() = default;

void ReceivedLayers::open(const ring::wire::Order::Open& order, CacheTypes cache_types, const ring::Supply& supply) {
  if (opened_ && cache_types.keys == options_.key_cache && cache_types.values == options_.value_cache) {
    opened_->file->set_supply(&supply);
    if (opened_->file->is_still_supplied(order.pieces())) return;
  }
  opened_.reset();
  options_.key_cache = cache_types.keys;
  options_.value_cache = cache_types.values;
  const auto file = std::make_shared<ReceivedFile>(folder_, order.pieces());
  file->set_supply(&supply);
  file->obtain({order.first_needed().begin(), order.first_needed().end()}, 0, "");
  opened_ = std::make_unique<Opened>(file, options_);
}

void ReceivedLayers::close() {
  if (opened_) opened_->file->set_supply(nullptr);
}

const ring::Layers::Facts& ReceivedLayers::facts() const { return opened_->layers.facts(); }

planner::Machine ReceivedLayers::machine() {
  planner::Machine machine = opened_->layers.machine();
  // The planner counts weights as they are once loaded, which can be a little less than they take in a file.
  // On disk, each piece is also rounded up to whole blocks.
  const uint64_t rounding = opened_->file->size() / ring::kPieceBytes * PieceFolder::kBlockBytes;
  const auto weights = static_cast<double>(facts().demand.sum(0, facts().layers()).weights);
  const double usable = 0.98 * weights / (weights + static_cast<double>(rounding));
  machine.storage = static_cast<uint64_t>(usable * static_cast<double>(folder_.room()));
  return machine;
}

int ReceivedLayers::tap_width(const Taps& taps, int end) const {
  const int width = opened_->layers.tap_width(taps, end);
  expect_within("for a stage without a model, the width of a row with its taps", facts().width + width, 1,
                ring::kMaxReceiverWidth);
  return width;
}

std::unique_ptr<LocalStage> ReceivedLayers::load(int first, int end, const Taps& taps, const Progress& progress) {
  std::set<uint32_t> indices, loaded;
  uint64_t bytes = 0;
  for (int layer = first; layer < end; ++layer) {
    const Graph graph = graph_of(*opened_->model.architecture, layer);
    for (const auto& [tensor, share] : graph.tensors()) {
      if (tensor.file != opened_->file) continue;  // worked out from others, whose pieces its reads will fetch
      // A back end keeps a layer's matrices, but reads its vectors for each new stage.
      const bool is_loaded = opened_->layers.holds(layer) && tensor.rows() > 1;
      const uint64_t last = ceil_div(tensor.offset + tensor.bytes(), ring::kPieceBytes);
      for (uint64_t index = tensor.offset / ring::kPieceBytes; index < last; ++index)
        (is_loaded ? loaded : indices).insert(index);
      bytes += is_loaded ? 0 : tensor.bytes();
    }
  }
  opened_->file->touch(loaded);  // so that the folder has them after a restart
  opened_->file->obtain({indices.begin(), indices.end()}, bytes, fmt::format("layers {} to {}", first, end - 1));
  return opened_->layers.load(first, end, taps, progress);
}

}  // namespace hunch
