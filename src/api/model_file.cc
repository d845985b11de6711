// How models and block drafters open their files, and notice that those have changed.

#include <algorithm>
#include <vector>

#include "hub/converted_cache.h"
#include "hub/encoder_search.h"
#include "runtime/model_parts.h"

namespace hunch {
namespace {

std::shared_ptr<const Model::Parts> open_parts(const std::filesystem::path& file, const HubOptions& hub,
                                               const Reporter& reporter, Modelfile modelfile) {
  auto parts = std::make_shared<Model::Parts>(hub::open_gguf(file, hub, reporter), std::move(modelfile));
  const ModelShape shape = parts->architecture->shape();
  if (shape.purpose() != Purpose::generation && !parts->modelfile.projector) return parts;
  parts->why_no_images =
      hub::offer_encoders(file, parts->file, parts->modelfile, hub, reporter,
                          [&](gguf::Reader encoder) { parts->vision.emplace(std::move(encoder), shape.width); });
  return parts;
}

}  // namespace

Model::Model(const std::filesystem::path& gguf_file) : Model(gguf_file, {.offline = true}, {}) {}

Model::Model(const std::filesystem::path& gguf_file, const HubOptions& hub, const Reporter& reporter)
    : Model(gguf_file, hub, reporter, {}) {}

Model::Model(const std::filesystem::path& gguf_file, const HubOptions& hub, const Reporter& reporter,
             Modelfile modelfile)
    : parts_(open_parts(gguf_file, hub, reporter, std::move(modelfile))) {}

bool Model::has_changed() const {
  return parts_->file.has_changed() || (parts_->vision && parts_->vision->file().has_changed());
}

void Model::check_weights() const {
  constexpr uint64_t kChunkBytes = 1 << 20;
  std::vector<std::byte> chunk;
  for (const gguf::Tensor& tensor : parts_->file.tensors()) {
    for (uint64_t done = 0; done < tensor.bytes(); done += chunk.size()) {
      chunk.resize(std::min(kChunkBytes, tensor.bytes() - done));
      tensor.file->read(tensor.offset + done, chunk);
    }
  }
}

BlockModel::BlockModel(const std::filesystem::path& gguf_file) : BlockModel(gguf_file, {.offline = true}, {}) {}

BlockModel::BlockModel(const std::filesystem::path& gguf_file, const HubOptions& hub, const Reporter& reporter)
    : parts_(std::make_shared<const Parts>(hub::open_gguf(gguf_file, hub, reporter))) {}

bool BlockModel::has_changed() const { return parts_->file.has_changed(); }

bool BlockModel::is_in(const std::filesystem::path& gguf_file) {
  return drafter_kind(hub::open_gguf(gguf_file)).has_value();
}

}  // namespace hunch
