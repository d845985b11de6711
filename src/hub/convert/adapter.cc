#include "hub/convert/adapter.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "hub/convert/mover.h"
#include "hub/convert/safetensors.h"
#include "hub/files.h"
#include "hub/model_folder.h"

namespace hunch::hub {
namespace {

constexpr int64_t kMaxRank = 4096;
constexpr std::string_view kPeftPrefix = "base_model.model.";

std::vector<float> matrix_of(const Source& source, bool transposes) {
  std::vector<float> stored = source.read_floats(0, source.rows());
  if (!transposes) return stored;
  std::vector<float> values(stored.size());
  for (size_t at = 0; at < stored.size(); ++at)
    values[at % source.width() * source.rows() + at / source.width()] = stored[at];
  return values;
}

bool remove_suffix(std::string& name, std::string_view suffix) {
  if (!name.ends_with(suffix)) return false;
  name.resize(name.size() - suffix.size());
  return true;
}

// Each of these changes the model in a way that its tensors do not show.
void refuse_other_methods(const Json& config, const std::string& source) {
  if (const std::string type = config["peft_type"].string_or("LORA"); type != "LORA")
    fail(ErrorKind::unsupported, "{} is a {} adapter, and hunch merges only LoRA", source, type);
  for (const char* key : {"alora_invocation_tokens", "layer_replication", "target_parameters"}) {
    if (config[key].size() > 0) fail(ErrorKind::unsupported, "{} uses {}, which hunch cannot merge", source, key);
  }
  if (config["use_qalora"].flag_or(false))
    fail(ErrorKind::unsupported, "{} uses QALoRA, which hunch cannot merge", source);
  const Json start = config["init_lora_weights"];
  for (const char* method : {"pissa", "olora", "corda", "loftq", "lora_ga"}) {
    if (start.is_string() && start.string().starts_with(method))
      fail(ErrorKind::unsupported, "{} began with {}, which changes the base too; merge it with peft", source, method);
  }
}

// peft takes the first pattern that matches a module's last parts. Ours must be plain names, of which one matches.
double alpha_of(const std::string& module, const Json& config, const std::string& source) {
  std::optional<double> alpha;
  const auto match = [&](std::string pattern, const Json& value) {
    std::erase(pattern, '\\');
    if (pattern.find_first_of("*+?[(|{$", 0) != std::string::npos)
      fail(ErrorKind::unsupported, "{} has the regular expression '{}' in alpha_pattern", source, pattern);
    if (pattern.starts_with('^') ? module != pattern.substr(1) : !("." + module).ends_with("." + pattern)) return;
    if (alpha && *alpha != value.real(0, 1e9)) fail(ErrorKind::unsupported, "{} gives {} two alphas", source, module);
    alpha = value.real(0, 1e9);
  };
  if (const Json patterns = config["alpha_pattern"]) patterns.for_each_member(match);
  return alpha ? *alpha : config["lora_alpha"].real_or(8, 0, 1e9);
}

void read_peft(const std::filesystem::path& folder, float scale, Changes& changes) {
  const Json config = Json::load(folder / kAdapterConfigFile);
  refuse_other_methods(config, changes.source);
  if (!is_file(folder / kAdapterWeightsFile))
    fail(ErrorKind::not_found, "{} has no {}; hunch reads no pickled weights", changes.source, kAdapterWeightsFile);
  for (const gguf::Tensor& tensor : read_safetensors(folder / kAdapterWeightsFile)) {
    if (tensor.type == gguf::TensorType::bytes || tensor.type == gguf::TensorType::f8_e4m3)
      fail(ErrorKind::unsupported, "{} stores {} in 8 bits, which is not supported", changes.source, tensor.name);
    std::string module = tensor.name.substr(tensor.name.starts_with(kPeftPrefix) ? kPeftPrefix.size() : 0);
    const auto change = [&]() -> TensorChange& { return changes.tensors[plain_name(module + ".weight")]; };
    const bool is_table = module.find(".lora_embedding_") != std::string::npos;
    if (remove_suffix(module, ".lora_A.weight") || remove_suffix(module, ".lora_embedding_A")) {
      const auto rank = static_cast<double>(tensor.rows());
      change().scale = scale * static_cast<float>(alpha_of(module, config, changes.source) /
                                                  (config["use_rslora"].flag_or(false) ? std::sqrt(rank) : rank));
      (is_table ? change().up : change().down) = tensor;
      change().is_up_transposed = change().is_down_transposed = is_table;
    } else if (remove_suffix(module, ".lora_B.weight") || remove_suffix(module, ".lora_embedding_B")) {
      (is_table ? change().down : change().up) = tensor;
    } else if (scale != 1) {
      fail(ErrorKind::unsupported, "{} has the tensor {}, which cannot be scaled", changes.source, tensor.name);
    } else if (remove_suffix(module, ".lora_magnitude_vector") ||
               remove_suffix(module, ".lora_magnitude_vector.weight")) {
      change().lengths = tensor;
    } else {  // a tensor that was trained whole
      if (const size_t at = module.find("base_layer."); at != std::string::npos)
        module.erase(at, strlen("base_layer."));
      changes.tensors[plain_name(module)].replacement = tensor;
    }
  }
}

void read_gguf_adapter(const std::filesystem::path& file, float scale, Changes& changes) {
  const gguf::Reader reader(file);
  const gguf::Metadata& keys = reader.metadata();
  if (keys.string("adapter.type") != "lora") fail(ErrorKind::bad_file, "{} is not a LoRA adapter", changes.source);
  if (keys.entries().contains("adapter.alora.invocation_tokens"))
    fail(ErrorKind::unsupported, "{} is an activated LoRA, which cannot be merged", changes.source);
  changes.architecture = keys.string("general.architecture").value_or("");
  const double alpha = keys.real("adapter.lora.alpha").value_or(0);
  for (const gguf::Tensor& tensor : reader.tensors()) {
    std::string name = tensor.name;
    if (!remove_suffix(name, ".lora_a") && !remove_suffix(name, ".lora_b"))
      fail(ErrorKind::unsupported, "{} has the tensor {}, which is no half of a LoRA pair", changes.source, name);
    TensorChange& change = changes.tensors[name];
    // For the embedding table, A has a row for each token.
    change.is_down_transposed = name == "token_embd.weight";
    const bool is_b = tensor.name.back() == 'b';
    (is_b != change.is_down_transposed ? change.up : change.down) = tensor;
    if (is_b) change.scale = scale * static_cast<float>(alpha != 0 ? alpha / static_cast<double>(tensor.width()) : 1);
  }
}

std::optional<std::string> gguf_name_of(const std::string& name) {
  if (name == kEmbeddingTensor) return "token_embd.weight";
  if (name == kHeadTensor) return "output.weight";
  constexpr std::string_view kLayers = "model.layers.";
  constexpr std::pair<std::string_view, const char*> kModules[] = {
      {".self_attn.q_proj.weight", "attn_q"},     {".self_attn.k_proj.weight", "attn_k"},
      {".self_attn.v_proj.weight", "attn_v"},     {".self_attn.o_proj.weight", "attn_output"},
      {".self_attn.qkv_proj.weight", "attn_qkv"}, {".mlp.gate_proj.weight", "ffn_gate"},
      {".mlp.up_proj.weight", "ffn_up"},          {".mlp.gate_up_proj.weight", "ffn_up"},
      {".mlp.down_proj.weight", "ffn_down"}};
  for (const auto& [suffix, own] : kModules) {
    std::string layer = name;
    if (name.starts_with(kLayers) && remove_suffix(layer, suffix) && layer.size() > kLayers.size())
      return fmt::format("blk.{}.{}.weight", layer.substr(kLayers.size()), own);
  }
  return std::nullopt;
}

}  // namespace

Source TensorChange::applied_to(const Source& original) const {
  if (replacement && replacement->shape != original.shape) {
    fail(
        ErrorKind::unsupported,
        "{}: {} has another shape than the base's; an adapter for another model, or with more tokens, cannot be merged",
        replacement->path, replacement->name);
  }
  Source weights = replacement.value_or(original);
  if (!down && !up && !lengths) return weights;
  const Source& any = down ? *down : up ? *up : *lengths;
  if (!down || !up) fail(ErrorKind::bad_file, "{}: {} lacks the other half of its pair", any.path, any.name);
  // A stack of experts has a pair for each.
  const int64_t stacks = weights.shape.size() == 3 ? weights.shape[2] : 1, inputs = weights.width(),
                outputs = weights.rows();
  const int64_t rank = is_down_transposed ? down->width() : down->rows() / stacks;
  const auto is = [](const Source& matrix, bool is_transposed, int64_t rows, int64_t width) {
    return is_transposed ? matrix.width() == rows && matrix.rows() == width
                         : matrix.rows() == rows && matrix.width() == width;
  };
  if (rank < 1 || rank > kMaxRank || !is(*down, is_down_transposed, stacks * rank, inputs) ||
      !is(*up, is_up_transposed, outputs, rank) ||
      (lengths && (is_up_transposed || lengths->rows() * lengths->width() != outputs))) {
    fail(ErrorKind::bad_file,
         "{}: {} does not fit the base's {} of {} by {}, or its rank passes {}; is the adapter for this model?",
         any.path, any.name, weights.name, outputs, inputs, kMaxRank);
  }

  struct Held {
    std::vector<float> down, up, lengths;
    int64_t rows_read = 0;
  };
  Source merged = weights;
  merged.type = gguf::TensorType::f32;
  merged.read_rows = [=, change = *this, held = std::make_shared<Held>()](int64_t row, std::span<std::byte> out) {
    if (held->down.empty() && change.down && change.up) {
      *held = {matrix_of(*change.down, change.is_down_transposed), matrix_of(*change.up, change.is_up_transposed),
               change.lengths ? matrix_of(*change.lengths, false) : std::vector<float>()};
    }
    for (; !out.empty(); out = out.subspan(inputs * sizeof(float)), ++row, ++held->rows_read) {
      std::vector<float> values = weights.read_floats(row, 1);
      for (int64_t term = 0; term < rank; ++term) {
        const float factor = change.scale * held->up[row * rank + term];
        const float* direction = &held->down[(row / (outputs / stacks) * rank + term) * inputs];
        for (int64_t i = 0; i < inputs; ++i) values[i] += factor * direction[i];
      }
      if (change.lengths) {
        double squares = 0;
        for (const double value : values) squares += value * value;
        for (const auto factor = static_cast<float>(held->lengths[row] / std::sqrt(squares)); float& value : values)
          value *= factor;
      }
      std::memcpy(out.data(), values.data(), inputs * sizeof(float));
    }
    if (held->rows_read >= outputs) *held = {};
  };
  return merged;
}

Changes::Changes(const LocalModel& adapter, float scale) : source(adapter.origin) {
  if (!std::isfinite(scale)) fail(ErrorKind::invalid_argument, "the scale of {} is not a number", source);
  if (adapter.format == LocalModel::Format::safetensors)
    fail(ErrorKind::invalid_argument, "{} is a whole model, and no adapter", source);
  (adapter.format == LocalModel::Format::peft ? read_peft : read_gguf_adapter)(adapter.path, scale, *this);
  if (tensors.empty()) fail(ErrorKind::bad_file, "{} changes nothing of the text model", source);
}

bool Changes::changes_a_table() const {
  return std::ranges::any_of(std::array{kEmbeddingTensor, kHeadTensor, "token_embd.weight", "output.weight"},
                             [&](const char* name) { return tensors.contains(name); });
}

void Changes::rename_for(const gguf::Metadata& model) {
  architecture = model.string("general.architecture").value_or("");
  const bool interleaves = architecture == "llama" || architecture == "mistral3" || architecture == "smollm3" ||
                           architecture.starts_with("granite") || architecture == "muse-glimmer";
  for (auto& [name, change] : std::exchange(tensors, {})) {
    const std::optional<std::string> own = gguf_name_of(name);
    if (!own)
      fail(ErrorKind::unsupported, "{} changes {}, which hunch can merge only into a safetensors base", source, name);
    if (interleaves && (own->ends_with("attn_q.weight") || own->ends_with("attn_k.weight"))) {
      const int heads = model.bounded(architecture + ".attention.head_count", 1, 1024);
      const int head = model.bounded(architecture + ".attention.key_length", 2, 1024,
                                     model.bounded(architecture + ".embedding_length", 1, 1 << 17) / heads);
      if (change.lengths)
        change.lengths = pick_columns(
            *change.lengths, change.lengths->width(),
            [=, all = change.lengths->width()](int64_t row) { return std::min(interleaved_row(row, head), all - 1); });
      for (std::optional<Source>* rows : {&change.up, &change.replacement}) {
        if (*rows) *rows = interleaved(**rows, head);
      }
    }
    tensors.emplace(*own, std::move(change));
  }
}

void Changes::apply_to(Plan& plan) const {
  if (const auto base = plan.metadata.string("general.architecture"); base != architecture)
    fail(ErrorKind::invalid_argument, "{} is for the architecture '{}', and the model's is '{}'", source, architecture,
         base.value_or(""));
  const auto find = [&](const std::string& name) {
    return std::ranges::find(plan.tensors, name, &PlannedTensor::name);
  };
  if (const auto table = find("token_embd.weight");
      changes_a_table() && table != plan.tensors.end() && find("output.weight") == plan.tensors.end())
    plan.tensors.push_back({"output.weight", table->source, table->is_kept});
  for (const auto& [name, change] : tensors) {
    const auto tensor = find(name);
    if (tensor == plan.tensors.end()) fail_for_lack_of(name);
    if (find(name.substr(0, name.rfind('.')) + ".scale") != plan.tensors.end())
      fail(ErrorKind::unsupported, "the model's {} has a scale of its own, so {} cannot be merged into it", name,
           source);
    *tensor = {name, change.applied_to(tensor->source)};
  }
}

void Changes::fail_for_lack_of(const std::string& tensor) const {
  fail(ErrorKind::bad_file, "{} changes {}, which the model lacks; is the adapter for this model?", source, tensor);
}

std::string base_of_adapter(const std::filesystem::path& folder) {
  std::string base = Json::load(folder / kAdapterConfigFile)["base_model_name_or_path"].string_or("");
  if (base.empty())
    fail(ErrorKind::bad_file, "the adapter names no base model; give one to `model`, and the adapter to `adapters`");
  return base;
}

}  // namespace hunch::hub
