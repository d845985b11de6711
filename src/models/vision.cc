// Reading a vision model's settings, and checking its file. vision_graphs.cc has the arithmetic.

#include "models/vision.h"

#include <cmath>
#include <set>

#include "base/error.h"
#include "models/weights.h"

namespace hunch {
namespace {

using VisionFamily = ImageSettings::Family;

VisionFamily vision_family_of(const gguf::Metadata& keys) {
  if (keys.string("general.architecture") != "clip" || !keys.flag("clip.has_vision_encoder").value_or(true))
    fail(ErrorKind::bad_file, "the file is no image encoder (mmproj)");
  const std::string_view name =
      keys.string("clip.vision.projector_type").value_or(keys.string("clip.projector_type").value_or(""));
  if (name == "idefics3") return VisionFamily::smolvlm;
  if (name == "gemma3") return VisionFamily::gemma3;
  if (name == "gemma4v") return VisionFamily::gemma4;
  if (name == "qwen3vl_merger") return VisionFamily::qwen35;
  fail(ErrorKind::unsupported,
       "the image encoder '{}' is not supported; hunch runs those of SmolVLM, Gemma 3, Gemma 4 and Qwen3.5",
       name.substr(0, 100));
}

std::array<float, 3> read_colours(const gguf::Metadata& keys, std::string_view key, double lowest) {
  const gguf::Value::Reals* list = keys.reals(key);
  if (list == nullptr) return {0.5f, 0.5f, 0.5f};
  if (list->size() != 3 || !std::ranges::all_of(*list, [&](double each) { return each >= lowest && each <= 255; }))
    fail(ErrorKind::bad_file, "the image encoder's {} must be three usable numbers", key);
  return {static_cast<float>((*list)[0]), static_cast<float>((*list)[1]), static_cast<float>((*list)[2])};
}

}  // namespace

Vision::Vision(gguf::Reader file, int text_width)
    : file_(std::move(file)), settings_{vision_family_of(file_.metadata())} {
  Keys keys(file_.metadata(), "clip.vision");
  read_sizes(keys);
  mean_ = read_colours(file_.metadata(), "clip.vision.image_mean", 0);
  deviation_ = read_colours(file_.metadata(), "clip.vision.image_std", 1e-6);
  if (!file_.metadata().flag("clip.use_gelu").value_or(true) || file_.metadata().flag("clip.use_silu").value_or(false))
    fail(ErrorKind::unsupported, "the image encoder has another activation than GELU");

  const std::vector<Graph> all = graphs();
  refuse_unused_tensors(all);
  if (const int width = all.back().shape(all.back().ops().back().operands[0]).width; width != text_width) {
    fail(ErrorKind::invalid_argument, "the image encoder is for a model of width {}, and this one has {}", width,
         text_width);
  }
}

// The defaults are those of the families' own processors.
void Vision::read_sizes(Keys& keys) {
  const Family family = settings_.family;
  layers_ = keys.integer("block_count", 1, 256);
  width_ = keys.integer("embedding_length", 4, 1 << 14);
  heads_ = keys.integer("attention.head_count", 1, width_ / 4);
  patch_ = keys.integer("patch_size", 1, 64);
  epsilon_ = static_cast<float>(keys.real("attention.layer_norm_epsilon", 0, 1, 1e-6));
  merge_ = family == Family::qwen35 ? keys.integer("spatial_merge_size", 1, 16, 2)
                                    : keys.integer("projector.scale_factor", 1, 16,
                                                   family == Family::gemma3   ? 4
                                                   : family == Family::gemma4 ? 3
                                                                              : 2);
  const int cell = settings_.cell = patch_ * merge_;
  const int most_cells = kMaxExtendRows / patches_a_cell();
  layout_ = {.cell = cell, .is_joint = family == Family::gemma3, .has_grid_positions = family == Family::qwen35};

  const gguf::Tensor& table = Weights(file_)["v.position_embd"];
  const auto places = static_cast<int>(std::min<int64_t>(table.rows(), 1 << 22));
  table_side_ = family == Family::gemma4 ? places / 2 : static_cast<int>(std::lround(std::sqrt(places)));
  if (table_side_ == 0 || places != (family == Family::gemma4 ? 2 : table_side_) * table_side_)
    fail(ErrorKind::bad_file, "tensor {} is no table of a picture's positions", table.name);

  if (family == Family::gemma4) {
    // The small models, which have these widths, read a picture causally. llama.cpp's files do not say so.
    const int64_t text_width = Weights(file_)["mm.input_projection"].rows();
    layout_.is_joint = keys.flag("is_joint", text_width != 1536 && text_width != 2560);
    constexpr int kUsualCells = 280;
    settings_.max_cells = std::min(keys.integer("max_soft_tokens", 1, INT32_MAX, kUsualCells), most_cells);
  } else if (family == Family::qwen35) {
    constexpr int kUsualLeast = 256 * 256;
    const int area = cell * cell;
    settings_.max_cells = std::clamp(keys.integer("image_max_pixels", 1, INT32_MAX, INT32_MAX) / area, 1, most_cells);
    settings_.min_cells =
        std::clamp(keys.integer("image_min_pixels", 1, INT32_MAX, kUsualLeast) / area, 1, settings_.max_cells);
  } else {
    const int side = settings_.side = keys.integer("image_size", cell, 1 << 12);
    settings_.max_cells = side / cell * (side / cell);
    if (side % cell != 0 || side / patch_ != table_side_ || settings_.max_cells > most_cells)
      fail(ErrorKind::bad_file, "the image encoder's size of {} does not fit its patches and positions", side);
    if (family == Family::smolvlm) settings_.longest_edge = keys.integer("preproc_image_size", 1, 1 << 12, 4 * side);
  }
}

// As for a text model, running without a tensor would give wrong answers in silence. Those for sound do not count.
void Vision::refuse_unused_tensors(const std::vector<Graph>& graphs) const {
  std::set<std::string> used;
  for (const Graph& graph : graphs) {
    for (const TensorUse& use : graph.tensors()) used.insert(use.tensor.name);
  }
  for (const gguf::Tensor& tensor : file_.tensors()) {
    const bool is_for_sound = tensor.name.starts_with("a.") || tensor.name.starts_with("mm.a.");
    if (!used.contains(tensor.name) && !is_for_sound)
      fail(ErrorKind::unsupported, "the image encoder has the tensor {}, which hunch does not know how to use",
           tensor.name);
  }
}

void Vision::check(const ImageTile& tile) const {
  const int cell = settings_.cell, longest = settings_.family == Family::gemma4 ? table_side_ * patch_ : 1 << 20;
  const auto fits = [&](int side) {
    return side > 0 && side <= longest && side % cell == 0 && (settings_.side == 0 || side == settings_.side);
  };
  if (!fits(tile.width) || !fits(tile.height) ||
      int64_t{layout_.columns(tile)} * layout_.rows(tile) > settings_.max_cells ||
      tile.rgb.size() != size_t{3} * tile.width * tile.height)
    fail(ErrorKind::invalid_argument, "the model's encoder takes no tile of {} by {} pixels in {} bytes", tile.width,
         tile.height, tile.rgb.size());
}

uint64_t Vision::working_bytes() const {
  int64_t widest = 0;
  for (const gguf::Tensor& tensor : file_.tensors()) {
    if (tensor.name.starts_with("v.blk.0.")) widest = std::max(widest, tensor.width());
  }
  // A layer's values in and out, its queries, keys and values, and the FFN's rows as computed and as staged.
  return sizeof(float) * settings_.max_cells * patches_a_cell() * (int64_t{10} * width_ + 4 * widest);
}

}  // namespace hunch
