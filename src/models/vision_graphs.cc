// The graphs of the vision models: SigLIP for SmolVLM and Gemma 3, and Gemma 4's and Qwen3.5's own.

#include <cmath>

#include "base/exact_math.h"
#include "gguf/computed.h"
#include "graph/language_model.h"
#include "models/encoder.h"
#include "models/vision.h"

namespace hunch {
namespace {

// A convolution whose stride is its size is a matrix over whole patches.
gguf::Tensor as_matrix(const gguf::Tensor& kernel) {
  const std::vector<int64_t>& shape = kernel.shape;
  if (shape.size() != 4) return kernel;
  if (gguf::format_of(kernel.type).block_weights > 1)
    fail(ErrorKind::unsupported, "tensor {} is a quantised convolution", kernel.name);
  return gguf::reshaped(kernel, kernel.name, {shape[0] * shape[1] * shape[2], shape[3]});
}

// Over a quarter of a head's channel pairs for each of `axes`, from channel `first` on.
Rope axial_rope(int head_width, double base, std::initializer_list<Axis> axes, int first = 0) {
  Rope rope{.head_width = head_width, .pairs_halves = true, .first = first};
  const int pairs = head_width / 4;
  for (const Axis axis : axes) {
    for (int pair = 0; pair < pairs; ++pair) {
      rope.frequencies.push_back(exact::pow(base, -pair / static_cast<double>(pairs)));
      rope.axes.push_back(axis);
    }
  }
  return rope;
}

// Records the parts of one layer.
struct VisionLayer {
  Graph& g;
  Weights w;
  int heads;
  float epsilon;

  Value norm(Value x, std::string_view name) const { return layer_norm(g, w, x, name, epsilon); }
  Value rms_norm(Value x, std::string_view name) const { return g.rms_norm(x, w[name], epsilon); }

  // Gemma 4 may keep a matrix's inputs and outputs within the range that they had in training.
  Value clamped(Value x, std::string_view name, std::string_view side) const {
    const auto bound = [&](std::string_view end, float fallback) {
      const std::optional<gguf::Tensor> tensor = w.optional(name, fmt::format(".{}_{}", side, end));
      if (!tensor || tensor->width() * tensor->rows() != 1) return fallback;  // any other is refused as unused
      g.note(*tensor);
      return tensor->read_floats()[0];
    };
    const row::Clamp clamp{bound("min", -INFINITY), bound("max", INFINITY)};
    if (!(clamp.low <= clamp.high)) fail(ErrorKind::bad_file, "the image encoder's bounds of {} are no range", name);
    return clamp.low == -INFINITY && clamp.high == INFINITY ? x : g.row_wise(clamp, {x});
  }
  Value linear(Value x, std::string_view name) const {
    return clamped(biased_linear(g, w, clamped(x, name, "input"), name), name, "output");
  }

  Qkv project(Value x) const {
    if (w.find("attn_qkv") == nullptr) return {linear(x, "attn_q"), linear(x, "attn_k"), linear(x, "attn_v")};
    const int width = g.shape(x).width;
    const Value all = linear(x, "attn_qkv");
    if (g.shape(all).width != 3 * width) fail(ErrorKind::bad_file, "tensor {} has a wrong shape", w["attn_qkv"].name);
    return {g.columns(all, {0, width}), g.columns(all, {width, width}), g.columns(all, {2 * width, width})};
  }

  int head_width(const Qkv& qkv) const {
    const int width = g.shape(qkv.q).width / heads;
    if (width < 4) fail(ErrorKind::bad_file, "the image encoder's heads have {} channels", width);
    return width;
  }

  // SigLIP's layer, to which Qwen3.5 adds rotary positions.
  Value usual(Value x, bool rotates) const {
    Qkv qkv = project(norm(x, "ln1"));
    if (rotates) {
      const Rope rope = axial_rope(head_width(qkv), 10000, {Axis::row, Axis::column});
      qkv = {g.rope(qkv.q, rope), g.rope(qkv.k, rope), qkv.v};
    }
    x = g.add(x, linear(g.full_attention(qkv.q, qkv.k, qkv.v, heads), "attn_out"));
    // Files from before May 2025 have the names of the two matrices exchanged.
    const bool is_swapped = w["ffn_up"].width() != g.shape(x).width;
    const Value raised = g.activate(linear(norm(x, "ln2"), is_swapped ? "ffn_down" : "ffn_up"), Activation::gelu);
    return g.add(x, linear(raised, is_swapped ? "ffn_up" : "ffn_down"));
  }

  // As in Gemma 4's text model. Each half of a head turns by itself, the first by the column.
  Value gemma4(Value x) const {
    constexpr double kBase = 100;
    const Qkv qkv = project(rms_norm(x, "ln1"));
    const int width = head_width(qkv);
    const auto turned = [&](Value y, std::string_view gain) {
      y = g.rope(g.head_norm(y, w[gain], width, epsilon), axial_rope(width, kBase, {Axis::column}));
      return g.rope(y, axial_rope(width, kBase, {Axis::row}, width / 2));
    };
    const Value queries = turned(qkv.q, "attn_q_norm"), keys = turned(qkv.k, "attn_k_norm");
    const Value attended = g.full_attention(queries, keys, g.head_norm(qkv.v, {}, width, epsilon), heads, 1);
    x = g.add(x, rms_norm(linear(attended, "attn_out"), "attn_post_norm"));
    const Value h = rms_norm(x, "ln2");
    const Value gates = linear(h, "ffn_gate");
    const Value raised = g.gate(gates, linear(h, "ffn_up"), Activation::gelu);
    x = g.add(x, rms_norm(linear(raised, "ffn_down"), "ffn_post_norm"));
    // Ollama's files may have a factor for each layer.
    const gguf::Tensor* factor = w.find("out_scale");
    if (factor == nullptr || factor->width() * factor->rows() != 1) return x;
    g.note(*factor);
    return g.scale(x, factor->read_floats()[0]);
  }
};

}  // namespace

std::vector<Graph> Vision::graphs() const {
  std::vector<Graph> all = {entry()};
  for (int index = 0; index < layers_; ++index) all.push_back(layer(index));
  all.push_back(projector());
  return all;
}

int Vision::places_a_patch() const {
  return settings_.family == Family::qwen35 ? 4 : settings_.family == Family::gemma4 ? 2 : 1;
}

Graph Vision::entry() const {
  Graph g;
  const Weights w(file_);
  const Value patches = g.input(kPatches, 3 * patch_ * patch_);
  Value x = g.linear(patches, as_matrix(w["v.patch_embd"]), w.optional("v.patch_embd", ".bias"));
  // Qwen's patches span two frames of a video, and a picture is both.
  if (const auto second = w.optional("v.patch_embd", ".weight.1")) x = g.add(x, g.linear(patches, as_matrix(*second)));

  const gguf::Tensor& table = w["v.position_embd"];
  const Value places = g.input(kPlaces, places_a_patch());
  std::vector<Value> operands = {g.input(kPlaceWeights, places_a_patch())};
  operands.push_back(g.row_wise(row::Lookup{table.slice(0, table.rows())}, {places}));
  x = g.add(x, g.row_wise(row::MixStreams{width_}, std::move(operands)));
  g.output(kHidden, x);
  return g;
}

Graph Vision::layer(int index) const {
  Graph g;
  const VisionLayer l{g, Weights(file_, index, "v."), heads_, epsilon_};
  Value x = g.input(kHidden, width_);
  if (settings_.family == Family::gemma4) {
    x = l.gemma4(x);
  } else {
    x = l.usual(x, settings_.family == Family::qwen35);
    if (index == layers_ - 1) x = layer_norm(g, Weights(file_), x, "v.post_ln", epsilon_);
  }
  g.output(kHidden, x);
  return g;
}

Graph Vision::projector() const {
  Graph g;
  const Weights w(file_);
  Value x = g.input(kHidden, patches_a_cell() * width_);
  switch (settings_.family) {
    case Family::smolvlm:
      x = g.linear(x, w["mm.model.fc"]);
      break;
    case Family::gemma3:
      x = g.rms_norm(g.row_wise(row::MeanOfStreams{width_}, {x}), w["mm.soft_emb_norm"], epsilon_);
      x = g.linear(x, gguf::transposed(w["mm.input_projection"]));
      break;
    case Family::gemma4:
      x = g.scale(g.row_wise(row::MeanOfStreams{width_}, {x}), std::sqrt(static_cast<float>(width_)));
      if (const auto means = w.optional("v.std_bias", ""))
        x = g.row_wise(row::Standardize{*means, w.get("v.std_scale", "")}, {x});
      x = g.linear(g.head_norm(x, {}, width_, epsilon_), w["mm.input_projection"]);
      break;
    case Family::qwen35:
      x = biased_linear(g, w, g.activate(biased_linear(g, w, x, "mm.0"), Activation::gelu_erf), "mm.2");
      break;
  }
  g.output(kHidden, x);
  return g;
}

}  // namespace hunch
