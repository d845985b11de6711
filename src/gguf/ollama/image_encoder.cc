#include "gguf/ollama/image_encoder.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/arithmetic.h"
#include "base/error.h"
#include "gguf/computed.h"
#include "gguf/ollama/header.h"
#include "gguf/writer.h"

namespace hunch::gguf::ollama {
namespace {

// A GGUF file that exists nowhere: a new header, and tensors that stay where they are.
class AssembledFile final : public InputFile {
 public:
  AssembledFile(const Metadata& keys, const std::vector<Tensor>& tensors, std::shared_ptr<const InputFile> source)
      : InputFile(source->path(), Unopened()),
        source_(std::move(source)),
        header_(header_of(keys, std::vector<TensorInfo>(tensors.begin(), tensors.end()))),
        size_(round_up(header_.size(), alignment_of(keys))) {
    for (const Tensor& tensor : tensors) {
      tensors_.emplace(size_, tensor);
      size_ += round_up(tensor.bytes(), alignment_of(keys));
    }
  }

  uint64_t size() const override { return size_; }
  bool has_changed() const override { return source_->has_changed(); }

  // A read gives the header or the one tensor in which it starts, and zeros after that.
  void read(uint64_t offset, std::span<std::byte> out) const override {
    const auto within = [&](uint64_t end) { return std::min<uint64_t>(out.size(), end - std::min(offset, end)); };
    size_t given = 0;
    if (const auto after = tensors_.upper_bound(offset); after != tensors_.begin()) {
      const auto& [start, tensor] = *std::prev(after);
      given = within(start + tensor.bytes());
      if (given > 0) tensor.file->read(tensor.offset + offset - start, out.first(given));
    } else {
      given = within(header_.size());
      if (given > 0) std::ranges::copy(std::as_bytes(std::span(header_)).subspan(offset, given), out.begin());
    }
    std::ranges::fill(out.subspan(given), std::byte{0});
  }

 private:
  std::shared_ptr<const InputFile> source_;
  std::string header_;
  uint64_t size_;
  std::map<uint64_t, Tensor> tensors_;  // by where they start
};

// Parts of names. No family uses one of them in another sense.
constexpr auto kEncoderRenamings = std::to_array<Renaming>({
    {"v.patch_embedding.", "v.patch_embd."},
    {"v.patch_embed.", "v.patch_embd."},
    {"v.position_embedding.", "v.position_embd."},
    {"v.pos_embed.", "v.position_embd."},
    {"v.post_layernorm.", "v.post_ln."},
    {"v.merger.norm.", "v.post_ln."},
    {"v.merger.linear_fc1.", "mm.0."},
    {"v.merger.linear_fc2.", "mm.2."},
    {"mm.mm_", "mm."},
    {".layer_norm1.", ".ln1."},
    {".layer_norm2.", ".ln2."},
    {".norm1.", ".ln1."},
    {".norm2.", ".ln2."},
    {".attn_output.", ".attn_out."},
    {".mlp.fc1.", ".ffn_up."},
    {".mlp.fc2.", ".ffn_down."},
    {".mlp.linear_fc1.", ".ffn_up."},
    {".mlp.linear_fc2.", ".ffn_down."},
});

std::vector<Tensor> encoder_tensors(const Reader& model) {
  std::vector<Tensor> tensors;
  for (Tensor tensor : model.other_tensors()) {
    // Gemma 4's v.clamp_data repeats the bounds that each matrix has beside it.
    if (!(tensor.name.starts_with("v.") || tensor.name.starts_with("mm.")) || tensor.name.starts_with("mm.a.") ||
        tensor.name == "v.clamp_data")
      continue;
    for (const auto& [from, to] : kEncoderRenamings) {
      if (const size_t at = tensor.name.find(from); at != std::string::npos) tensor.name.replace(at, from.size(), to);
    }
    tensors.push_back(std::move(tensor));
  }
  return tensors;
}

// Qwen's kernel spans two frames, which take turns within each colour of each output.
void split_frames(Header& file) {
  const std::optional<Tensor> both = file.take("v.patch_embd.weight");
  if (!both) return;
  const std::vector<int64_t>& shape = both->shape;
  if (shape.size() != 4 || shape[2] != 2 || shape[3] % 3 != 0 || format_of(both->type).block_weights != 1)
    fail(ErrorKind::bad_file, "tensor {} is no convolution over two frames", both->name);
  const Tensor planes = reshaped(*both, both->name, {shape[0] * shape[1], 2 * shape[3]});
  for (const int frame : {0, 1}) {
    file.put(reshaped(every_second_row(planes, frame), both->name + (frame == 0 ? "" : ".1"),
                      {shape[0], shape[1], 3, shape[3] / 3}));
  }
}

void set_default_colours(const Header& file, double mean, double deviation) {
  for (const auto& [name, value] : {std::pair("vision.image_mean", mean), {"vision.image_std", deviation}}) {
    if (!file.has(name)) file.keys.set(file.key(name), {ValueType::f32, true, Value::Reals(3, value)});
  }
}

void translate_gemma3_encoder(const Header& file, const Metadata& model) {
  file.keys.set_string("clip.projector_type", "gemma3");
  set_default_colours(file, 0.5, 0.5);
  const auto cells = std::lround(std::sqrt(model.bounded("gemma3.mm.tokens_per_image", 1, 1 << 16, 256)));
  file.set("vision.projector.scale_factor",
           file.count("vision.image_size") / std::max(file.count("vision.patch_size"), 1) / cells);
}

void translate_qwen35_encoder(Header& file) {
  file.keys.set_string("clip.projector_type", "qwen3vl_merger");
  set_default_colours(file, 0.5, 0.5);
  for (const auto& [from, to] : {Renaming("vision.shortest_edge", "vision.image_min_pixels"),
                                 {"vision.longest_edge", "vision.image_max_pixels"}}) {
    if (file.has(from)) file.keys.set(file.key(to), file.keys.entries().at(file.key(from)));
  }
  split_frames(file);
}

}  // namespace

std::optional<Reader> image_encoder_within(const Reader& model) {
  std::vector<Tensor> tensors = encoder_tensors(model);
  if (tensors.empty()) return std::nullopt;
  const std::shared_ptr<const InputFile> source = tensors[0].file;
  const std::string architecture(model.metadata().string("general.architecture").value_or(""));
  Metadata keys;
  keys.set_string("general.architecture", "clip");
  keys.set_string("general.type", "mmproj");
  keys.set_flag("clip.has_vision_encoder", true);
  keys.set_flag("clip.use_gelu", true);
  for (const auto& [key, value] : model.metadata().entries()) {
    if (key.starts_with(architecture + ".vision.")) keys.set("clip" + key.substr(architecture.size()), value);
  }
  Header file(keys, std::move(tensors));
  file.set("vision.projection_dim", model.metadata().bounded(architecture + ".embedding_length", 0, INT32_MAX, 0));
  if (architecture == "gemma3") {
    translate_gemma3_encoder(file, model.metadata());
  } else if (architecture == "gemma4") {
    keys.set_string("clip.projector_type", "gemma4v");
    set_default_colours(file, 0, 1);
  } else if (architecture == "qwen35" || architecture == "qwen35moe") {
    translate_qwen35_encoder(file);
  } else {
    fail(ErrorKind::unsupported, "the image encoder of {} is not supported", architecture);
  }
  std::shared_ptr<const InputFile> assembled = std::make_shared<const AssembledFile>(keys, file.tensors(), source);
  return Reader(assembled->path(), [&](const std::filesystem::path&) { return assembled; });
}

}  // namespace hunch::gguf::ollama
