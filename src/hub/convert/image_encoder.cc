#include "hub/convert/image_encoder.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "hub/convert/mover.h"
#include "hub/files.h"
#include "hub/model_folder.h"

namespace hunch::hub {
namespace {

// Pillow's numbers, which the processors' settings use.
enum class Resampling { lanczos = 1, bilinear = 2, bicubic = 3 };

void expect_setting(bool is_obeyed, std::string_view name, const Json& value) {
  if (!is_obeyed) fail(ErrorKind::unsupported, "{} of {} is not supported for images", name, value.excerpt());
}

void expect_number(const Json& settings, const char* name, int64_t wanted) {
  expect_setting(settings[name].integer_or(wanted, 0, INT32_MAX) == wanted, name, settings[name]);
}

void expect_flag(const Json& settings, const char* name, bool wanted) {
  expect_setting(settings[name].flag_or(wanted) == wanted, name, settings[name]);
}

// Newer checkpoints keep these settings within those of the whole processor, which then count alone.
Json processor_settings(const std::filesystem::path& folder) {
  if (Json nested = Json::load_optional(folder / kProcessorFile)["image_processor"]) return nested;
  if (!is_file(folder / kImageProcessorFile))
    fail(ErrorKind::not_found, "it lacks {}, which says how images are resized", kImageProcessorFile);
  return Json::load(folder / kImageProcessorFile);
}

// One encoder on its way from the checkpoint to the plan.
struct EncoderPlanner {
  const Json& config;
  Json vision;     // with the family's defaults
  Json processor;  // likewise
  Checkpoint& checkpoint;
  Plan& plan;

  int64_t size(const char* name) const { return vision[name].integer(1, 1 << 20); }
  int64_t width() const { return size("hidden_size"); }
  int64_t hidden() const { return size("intermediate_size"); }
  int64_t patch() const { return vision["patch_size"].integer(1, 64); }
  int64_t text_width() const { return text_settings(config)["hidden_size"].integer(1, 1 << 20); }
  Mover tower(std::string_view name) const { return Mover(checkpoint, plan).within(name); }
  void set(std::string_view key, int64_t value) const {
    plan.metadata.set_u32(fmt::format("clip.vision.{}", key), static_cast<uint32_t>(value));
  }

  void set_colours(const char* name, double neutral) const {
    const Json stated = processor[name];
    gguf::Value::Reals colours(3, neutral);
    for (size_t i = 0; i < colours.size() && processor["do_normalize"].flag_or(true); ++i)
      colours[i] = (stated.is_array() ? stated.at(i) : stated).real_or(0.5, 0, 255);
    plan.metadata.set(fmt::format("clip.vision.{}", name), {gguf::ValueType::f32, true, colours});
  }

  void set_common_keys(int64_t layers, int64_t heads, int64_t side, double epsilon, Resampling filter) const {
    for (const char* name : {"hidden_act", "hidden_activation"})
      expect_setting(vision[name].string_or("gelu_pytorch_tanh") == "gelu_pytorch_tanh", name, vision[name]);
    expect_number(processor, "resample", static_cast<int>(filter));
    expect_flag(processor, "do_resize", true);
    expect_flag(processor, "do_rescale", true);
    const Json factor = processor["rescale_factor"];
    expect_setting(std::fabs(255 * factor.real_or(1.0 / 255, 0, 1e6) - 1) < 1e-6, "rescale_factor", factor);
    set_colours("image_mean", 0);
    set_colours("image_std", 1);
    set("block_count", layers);
    set("attention.head_count", heads);
    set("image_size", side);
    set("embedding_length", width());
    set("feed_forward_length", hidden());
    set("patch_size", patch());
    set("projection_dim", text_width());
    plan.metadata.set_f32("clip.vision.attention.layer_norm_epsilon", static_cast<float>(epsilon));
  }

  void expect_rope(double base) const {
    const Json rope = vision["rope_parameters"];
    const std::string type = rope["rope_type"].string_or("default");
    expect_setting((type == "default" || type == "axial") && rope["rope_theta"].real_or(base, 1, 1e12) == base,
                   "rope_parameters", rope);
  }

  void layer_norm(const Mover& part, const std::string& to, const std::string& from) const {
    part.norm(to, from, width());
    part.put(to + ".bias", part.take(from + ".bias", {width()}));
  }

  // Returns the patches along a tile's side.
  int64_t siglip(std::string_view name, Resampling filter) const {
    const int64_t layers = vision["num_hidden_layers"].integer(1, 256), side = size("image_size") / patch();
    set_common_keys(layers, size("num_attention_heads"), size("image_size"), vision["layer_norm_eps"].real(0, 1),
                    filter);
    const Mover model = tower(name);
    model.put("v.patch_embd.weight", model.take("embeddings.patch_embedding.weight", {patch(), patch(), 3, width()}));
    model.put("v.patch_embd.bias", model.take("embeddings.patch_embedding.bias", {width()}));
    model.matrix("v.position_embd", "embeddings.position_embedding", width(), side * side);
    for (int index = 0; index < layers; ++index) {
      const Mover layer = model.within(fmt::format("encoder.layers.{}.", index), fmt::format("v.blk.{}.", index));
      layer_norm(layer, "ln1", "layer_norm1");
      for (const std::string part : {"q", "k", "v", "out"})
        layer.matrix("attn_" + part, "self_attn." + part + "_proj", width(), width());
      layer_norm(layer, "ln2", "layer_norm2");
      layer.matrix("ffn_up", "mlp.fc1", width(), hidden());
      layer.matrix("ffn_down", "mlp.fc2", hidden(), width());
    }
    layer_norm(model, "v.post_ln", "post_layernorm");
    return side;
  }

  void smolvlm() const {
    const int64_t merge = config["scale_factor"].integer_or(2, 1, 16);
    siglip("vision_model.", Resampling::lanczos);
    expect_flag(processor, "do_image_splitting", true);
    const Json tile = processor["max_image_size"];
    expect_setting(tile["longest_edge"].integer(1, INT32_MAX) == size("image_size"), "max_image_size", tile);
    set("projector.scale_factor", merge);
    set("preproc_image_size", processor["size"]["longest_edge"].integer(1, INT32_MAX));
    tower("connector.").matrix("mm.model.fc", "modality_projection.proj", merge * merge * width(), text_width());
  }

  void gemma3() const {
    checkpoint.discard_all("vision_tower.head.");  // pools for SigLIP's own training
    const int64_t side = siglip("vision_tower.", Resampling::bilinear);
    expect_flag(processor, "do_pan_and_scan", false);
    const Json tile = processor["size"], stated = config["mm_tokens_per_image"];
    for (const char* name : {"height", "width"})
      expect_setting(tile[name].integer(1, INT32_MAX) == size("image_size"), "size", tile);
    const int64_t positions = stated.integer_or(256, 1, INT32_MAX), cells = std::lround(std::sqrt(positions));
    expect_setting(cells * cells == positions && side % cells == 0, "mm_tokens_per_image", stated);
    set("projector.scale_factor", side / cells);
    const Mover projector = tower("multi_modal_projector.").with_shifted_norms();
    projector.norm("mm.soft_emb_norm", "mm_soft_emb_norm", width());
    projector.put("mm.input_projection.weight", projector.take("mm_input_projection_weight", {text_width(), width()}));
  }

  // From a matrix over a patch's pixels, each with its three colours, to a convolution's [colour][y][x].
  Source gemma4_kernel(const Source& matrix) const {
    const int64_t side = patch();
    return derive(matrix, gguf::TensorType::f32, {side, side, 3, width()},
                  [matrix, side](int64_t line, std::span<std::byte> out) {
                    const std::vector<float> weights = matrix.read_floats(line / (3 * side), 1);
                    for (int64_t x = 0; x < side; ++x) {
                      const int64_t at = 3 * (line % side * side + x) + line / side % 3;
                      std::memcpy(&out[x * sizeof(float)], &weights[at], sizeof(float));
                    }
                  });
  }

  void gemma4_layer(int index) const {
    const std::string start = fmt::format("v.blk.{}.", index);
    const Mover layer = tower("vision_tower.").within(fmt::format("encoder.layers.{}.", index), start);
    const auto linear = [&](const std::string& to, const std::string& from, int64_t inputs, int64_t outputs) {
      layer.matrix(to, from + ".linear", inputs, outputs);
      for (const char* bound : {".input_min", ".input_max", ".output_min", ".output_max"}) {
        if (!vision["use_clipped_linears"].flag_or(false)) continue;
        // An infinite bound is the same as none.
        std::vector<float> value = layer.take(from + bound, {1}).read_floats(0, 1);
        if (!std::isinf(value[0])) plan.computed.push_back({fmt::format("{}{}{}", start, to, bound), std::move(value)});
      }
    };
    const int64_t head = size("head_dim"), heads = head * size("num_attention_heads");
    layer.norm("ln1", "input_layernorm", width());
    for (const std::string part : {"q", "k", "v"})
      linear("attn_" + part, "self_attn." + part + "_proj", width(), heads);
    layer.head_norms(static_cast<int>(head));
    linear("attn_out", "self_attn.o_proj", heads, width());
    layer.norm("attn_post_norm", "post_attention_layernorm", width());
    layer.norm("ln2", "pre_feedforward_layernorm", width());
    linear("ffn_gate", "mlp.gate_proj", width(), hidden());
    linear("ffn_up", "mlp.up_proj", width(), hidden());
    linear("ffn_down", "mlp.down_proj", hidden(), width());
    layer.norm("ffn_post_norm", "post_feedforward_layernorm", width());
  }

  void gemma4() const {
    constexpr int kUnusedSide = 224;  // llama.cpp requires the key
    const int64_t layers = vision["num_hidden_layers"].integer(1, 256), merge = size("pooling_kernel_size");
    set_common_keys(layers, size("num_attention_heads"), kUnusedSide, vision["rms_norm_eps"].real(0, 1),
                    Resampling::bicubic);
    expect_rope(100);
    expect_number(vision, "num_key_value_heads", size("num_attention_heads"));
    expect_number(processor, "patch_size", patch());
    expect_number(processor, "pooling_kernel_size", merge);
    set("projector.scale_factor", merge);
    set("max_soft_tokens", processor["max_soft_tokens"].integer(1, INT32_MAX));
    const Json both_ways = text_settings(config)["use_bidirectional_attention"];
    plan.metadata.set_flag("clip.vision.is_joint", both_ways.is_string() && both_ways.string() == "vision");

    const Mover model = tower("vision_tower."), entry = model.within("patch_embedder.");
    entry.put("v.patch_embd.weight", gemma4_kernel(entry.take("input_proj.weight", {3 * patch() * patch(), width()})));
    entry.put("v.position_embd.weight",
              entry.take("position_embedding_table", {width(), size("position_embedding_size"), 2}));
    for (int index = 0; index < layers; ++index) gemma4_layer(index);
    for (const std::string name : {"std_bias", "std_scale"}) {
      if (vision["standardize"].flag_or(false)) model.put("v." + name, model.take(name, {width()}));
    }
    tower("embed_vision.").matrix("mm.input_projection", "embedding_projection", width(), text_width());
  }

  void set_qwen35_keys(int64_t layers, int64_t merge) const {
    const int64_t side = std::lround(std::sqrt(size("num_position_embeddings"))) * patch();
    set_common_keys(layers, size("num_heads"), side, 1e-6, Resampling::bicubic);
    expect_rope(10000);
    const Json deepstack = vision["deepstack_visual_indexes"];
    expect_setting(deepstack.size() == 0, "deepstack_visual_indexes", deepstack);
    expect_number(vision, "temporal_patch_size", 2);
    expect_number(processor, "patch_size", patch());
    expect_number(processor, "merge_size", merge);
    set("spatial_merge_size", merge);
    for (const auto& [name, edge] : {std::pair("min_pixels", "shortest_edge"), {"max_pixels", "longest_edge"}}) {
      const Json stated = processor[name] ? processor[name] : processor["size"][edge];
      set(fmt::format("image_{}", name), std::min<int64_t>(stated.integer(1, INT64_MAX), INT32_MAX));
    }
  }

  void qwen35() const {
    const int64_t layers = vision["depth"].integer(1, 256), merge = vision["spatial_merge_size"].integer(1, 16);
    set_qwen35_keys(layers, merge);
    const Mover model = tower("visual.");
    const int64_t side = patch(), merged = merge * merge * width();
    const Source kernel = model.take("patch_embed.proj.weight", {side, side, 2, 3, width()});
    for (const int frame : {0, 1}) {
      model.put(frame == 0 ? "v.patch_embd.weight" : "v.patch_embd.weight.1",
                pick_rows(kernel, {side, side, 3, width()},
                          [=](int64_t line) { return (line / side * 2 + frame) * side + line % side; }));
    }
    model.put("v.patch_embd.bias", model.take("patch_embed.proj.bias", {width()}));
    model.matrix("v.position_embd", "pos_embed", width(), size("num_position_embeddings"));
    for (int index = 0; index < layers; ++index) {
      const Mover layer = model.within(fmt::format("blocks.{}.", index), fmt::format("v.blk.{}.", index));
      layer_norm(layer, "ln1", "norm1");
      layer.matrix("attn_qkv", "attn.qkv", width(), 3 * width());
      layer.matrix("attn_out", "attn.proj", width(), width());
      layer_norm(layer, "ln2", "norm2");
      layer.matrix("ffn_up", "mlp.linear_fc1", width(), hidden());
      layer.matrix("ffn_down", "mlp.linear_fc2", hidden(), width());
    }
    layer_norm(model, "v.post_ln", "merger.norm");
    model.matrix("mm.0", "merger.linear_fc1", merged, merged);
    model.matrix("mm.2", "merger.linear_fc2", merged, text_width());
  }
};

struct EncoderKind {
  std::array<std::string_view, 2> model_types;
  const char* projector_type;  // llama.cpp's name
  void (EncoderPlanner::*plan)() const;
  // Those of transformers, as JSON.
  std::string_view vision_defaults;
  std::string_view processor_defaults;
};

constexpr auto kEncoderKinds = std::to_array<EncoderKind>({
    {{"idefics3", "smolvlm"},
     "idefics3",
     &EncoderPlanner::smolvlm,
     R"({"hidden_size": 1152, "intermediate_size": 3072, "num_hidden_layers": 12, "num_attention_heads": 16,
         "image_size": 224, "patch_size": 32, "layer_norm_eps": 1e-6})",
     R"({"size": {"longest_edge": 1456}, "max_image_size": {"longest_edge": 364}})"},
    {{"gemma3"},
     "gemma3",
     &EncoderPlanner::gemma3,
     R"({"hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12, "num_attention_heads": 12,
         "image_size": 224, "patch_size": 16, "layer_norm_eps": 1e-6})",
     R"({"size": {"height": 224, "width": 224}})"},
    {{"gemma4"},
     "gemma4v",
     &EncoderPlanner::gemma4,
     R"({"hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 16, "num_attention_heads": 12,
         "num_key_value_heads": 12, "head_dim": 64, "rms_norm_eps": 1e-6, "pooling_kernel_size": 3, "patch_size": 16,
         "position_embedding_size": 10240})",
     R"({"do_normalize": false, "image_mean": 0, "image_std": 1, "patch_size": 16, "max_soft_tokens": 280,
         "pooling_kernel_size": 3})"},
    {{"qwen3_5", "qwen3_5_moe"},
     "qwen3vl_merger",
     &EncoderPlanner::qwen35,
     R"({"depth": 27, "hidden_size": 1152, "intermediate_size": 4304, "num_heads": 16, "patch_size": 16,
         "spatial_merge_size": 2, "num_position_embeddings": 2304})",
     R"({"size": {"shortest_edge": 3136, "longest_edge": 1003520}, "patch_size": 14, "merge_size": 2,
         "image_mean": [0.48145466, 0.4578275, 0.40821073], "image_std": [0.26862954, 0.26130258, 0.27577711]})"},
});

const EncoderKind& encoder_kind_of(const Json& model_type) {
  for (const EncoderKind& kind : kEncoderKinds) {
    if (!model_type.string().empty() && std::ranges::count(kind.model_types, model_type.string()) > 0) return kind;
  }
  fail(ErrorKind::unsupported,
       "the image encoder of {} is not supported; hunch runs those of SmolVLM, Gemma 3, Gemma 4 and Qwen3.5",
       model_type.excerpt());
}

}  // namespace

bool describes_image_encoder(const std::filesystem::path& folder) {
  return Json::load_optional(folder / kConfigFile)["vision_config"].is_object();
}

Plan plan_image_encoder(const Recipe& recipe) {
  const std::filesystem::path& folder = recipe.base.path;
  const Json config = Json::load(folder / kConfigFile);
  const EncoderKind& kind = encoder_kind_of(config["model_type"]);
  const Json processor = processor_settings(folder).over(Json::parse(kind.processor_defaults, "the defaults"));
  Checkpoint checkpoint(folder, {}, Modality::images);
  for (const auto& [adapter, scale] : recipe.additions) {
    if (adapter.format == LocalModel::Format::peft) checkpoint.apply(Changes(adapter, scale));
  }

  Plan plan;
  plan.metadata.set_string("general.architecture", "clip");
  plan.metadata.set_string("general.type", "mmproj");
  plan.metadata.set_string("general.name", recipe.base.name);
  plan.metadata.set_u32("hunch.converter_version", kImageEncoderVersion);
  plan.metadata.set_string("clip.projector_type", kind.projector_type);
  plan.metadata.set_flag("clip.has_vision_encoder", true);
  plan.metadata.set_flag("clip.use_gelu", true);
  const EncoderPlanner planner{config, config["vision_config"].over(Json::parse(kind.vision_defaults, "the defaults")),
                               processor, checkpoint, plan};
  (planner.*kind.plan)();
  checkpoint.expect_empty();
  return plan;
}

WeightType image_encoder_type(WeightType of_model) {
  const bool is_float = of_model == WeightType::f32 || of_model == WeightType::f16 || of_model == WeightType::bf16;
  return is_float ? of_model : WeightType::q8_0;
}

}  // namespace hunch::hub
