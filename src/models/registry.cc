#include <set>

#include "base/error.h"
#include "base/overloaded.h"
#include "models/architecture.h"
#include "models/dflash_file.h"
#include "models/llama.h"

namespace hunch {
namespace {

std::unique_ptr<Architecture> open_by_name(const gguf::Reader& file) {
  const auto name = file.metadata().string("general.architecture");
  if (!name) fail(ErrorKind::bad_file, "the file names no architecture, so it is not a model");
  if (*name == "llama") return open_llama(file);
  if (is_dflash(file))
    fail(ErrorKind::invalid_argument, "the file is a block drafter, which cannot run alone; give it to -md");
  fail(ErrorKind::unsupported, "the architecture '{}' is not supported; hunch runs llama", *name);
}

// Running without a tensor, such as a bias, would give wrong answers in silence.
void reject_unused_tensors(const gguf::Reader& file, const Architecture& model) {
  std::set<std::string> used = {"rope_freqs.weight"};  // folded into the graph's ropes
  const auto use_matrix = [&](const gguf::Tensor& matrix) {
    used.insert(matrix.name);
    // The second is for engines that round activations to 4 bits.
    for (const char* kind : {"scale", "input_scale"}) {
      const gguf::Tensor* scale = file.scale_of(matrix, kind);
      if (scale != nullptr && matrix.name != "token_embd.weight") used.insert(scale->name);
    }
  };
  for (const Graph& graph : {model.layers(0, model.shape().layers), model.head()}) {
    for (const Op& op : graph.ops()) {
      std::visit(Overloaded{[&](const op::Embed& embed) { used.insert(embed.table.name); },
                            [&](const op::RmsNorm& norm) { used.insert(norm.gain.name); },
                            [&](const op::Linear& linear) { use_matrix(linear.weight); },
                            [&](const op::GatedFfn& ffn) {
                              for (const gguf::Tensor* matrix : {&ffn.gate, &ffn.up, &ffn.down}) use_matrix(*matrix);
                            },
                            [](const auto&) {}},
                 op.kind);
    }
  }
  for (const gguf::Tensor& tensor : file.tensors()) {
    if (!used.contains(tensor.name)) {
      fail(ErrorKind::unsupported, "the model has the tensor {}, which hunch does not know how to use", tensor.name);
    }
  }
}

}  // namespace

std::unique_ptr<Architecture> open_architecture(const gguf::Reader& file) {
  std::unique_ptr<Architecture> model = open_by_name(file);
  reject_unused_tensors(file, *model);
  return model;
}

}  // namespace hunch
