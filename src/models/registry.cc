#include <fmt/format.h>

#include <array>
#include <set>

#include "base/error.h"
#include "models/drafter_file.h"
#include "models/families.h"
#include "models/rope.h"

namespace hunch {
namespace {

struct Family {
  std::string_view name;  // as in general.architecture
  std::unique_ptr<Architecture> (*open)(const gguf::Reader& file);
};

constexpr auto kFamilies = std::to_array<Family>({
    {"bert", open_bert},
    {"deepseek2", open_deepseek2},
    {"deepseek4", open_deepseek4},
    {"gemma3", open_gemma3},
    {"gemma4", open_gemma4},
    {"glm4moe", open_glm4moe},
    {"gpt-oss", open_gpt_oss},
    {"granite", open_granite},
    {"granitehybrid", open_granite},
    {"granitemoe", open_granite},
    {"lfm2", open_lfm2},
    {"lfm2moe", open_lfm2},
    {"llama", open_llama},
    {"mistral3", open_llama},
    {"muse-glimmer", open_muse_glimmer},
    {"nemotron_h", open_nemotron_h},
    {"nemotron_h_moe", open_nemotron_h},
    {"nomic-bert", open_bert},
    {"phi3", open_llama},
    {"qwen2", open_llama},
    {"qwen3", open_qwen3},
    {"qwen3moe", open_qwen3},
    {"qwen35", open_qwen35},
    {"qwen35moe", open_qwen35},
    {"qwen4exp", open_qwen4exp},
    {"smollm3", open_llama},
});

std::unique_ptr<Architecture> open_by_name(const gguf::Reader& file) {
  const auto name = file.metadata().string("general.architecture");
  if (!name) fail(ErrorKind::bad_file, "the file names no architecture, so it is not a model");
  if (file.metadata().string("general.type") == "adapter")
    fail(ErrorKind::invalid_argument, "the file is an adapter, which cannot run alone; give it to `adapters`");
  std::vector<std::string_view> known;
  for (const Family& family : kFamilies) {
    if (family.name == *name) return family.open(file);
    known.push_back(family.name);
  }
  if (drafter_kind(file))
    fail(ErrorKind::invalid_argument, "the file is a drafter, which cannot run alone; give it to `block_model`");
  fail(ErrorKind::unsupported, "the architecture '{}' is not supported; hunch runs {}", *name, fmt::join(known, ", "));
}

// Running without a tensor, such as a bias, would give wrong answers in silence.
void reject_unused_tensors(const gguf::Reader& file, const Architecture& model) {
  std::set<std::string> used;
  for (const Graph& graph : {model.layers(0, model.shape().layers), model.head()}) {
    for (const auto& [tensor, share] : graph.tensors()) {
      used.insert(tensor.name);
      if (tensor.shape.size() < 2 || share == 0 || tensor.name == "token_embd.weight") continue;
      if (const gguf::Tensor* scale = file.scale_of(tensor, "scale")) used.insert(scale->name);
      // This one is for engines that round activations to 4 bits.
      used.insert(tensor.name.substr(0, tensor.name.rfind('.')) + ".input_scale");
    }
  }
  for (const gguf::Tensor& tensor : file.tensors()) {
    if (!used.contains(tensor.name) && !is_rope_tensor(tensor.name) && !model.ignores(tensor.name)) {
      fail(ErrorKind::unsupported, "the model has the tensor {}, which hunch does not know how to use", tensor.name);
    }
  }
}

}  // namespace

std::unique_ptr<Architecture> open_architecture(const gguf::Reader& file) {
  std::unique_ptr<Architecture> model = open_by_name(file);
  model->refuse_unread_keys();
  if (file.metadata().entries().contains("prism.hadamard.version"))
    fail(ErrorKind::unsupported, "the model's weights are rotated (prism.hadamard), which is not supported");
  if (!model->shape().is_mtp_alone) reject_unused_tensors(file, *model);
  if (model->shape().has_mtp) model->mtp(*model);  // recording checks the shapes
  return model;
}

}  // namespace hunch
