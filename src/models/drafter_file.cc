#include "models/drafter_file.h"

#include <set>

#include "base/error.h"
#include "models/rope.h"

namespace hunch {

std::optional<DrafterKind> drafter_kind(const gguf::Reader& file) {
  const std::string_view name = file.metadata().string("general.architecture").value_or("");
  if (name == "dflash" || name.ends_with("dflash-draft")) return DrafterKind::block;
  if (name == "eagle3") return DrafterKind::eagle3;
  if (name == "gemma4-assistant") return DrafterKind::assistant;
  return std::nullopt;
}

void expect_match(std::string_view what, int64_t own, int64_t needed) {
  if (own != needed)
    fail(ErrorKind::invalid_argument, "the drafter does not match the model: its {} is {}, and must be {}", what, own,
         needed);
}

void expect_target_taps(const Taps& taps, const Architecture& target) {
  try {
    expect_taps(taps, target.shape().layers);
  } catch (const Error& error) {
    fail(ErrorKind::invalid_argument, "the drafter does not match the model: {}", error.what());
  }
}

std::vector<Token> read_token_ids(const gguf::Reader& file, int64_t rows, int vocabulary) {
  const gguf::Tensor* listed = file.find(gguf::kTokenIds);
  expect_match("head's number of rows", rows, listed != nullptr ? listed->rows() * listed->width() : vocabulary);
  std::vector<Token> ids;
  if (listed == nullptr) return ids;
  std::vector<bool> is_listed(vocabulary);
  for (const float id : listed->read_floats()) {
    if (!(id >= 0 && id < static_cast<float>(vocabulary)) || is_listed[static_cast<Token>(id)])
      fail(ErrorKind::bad_file, "the drafter's d2t has the token {} twice, or outside the vocabulary of {}", id,
           vocabulary);
    is_listed[ids.emplace_back(static_cast<Token>(id))] = true;
  }
  return ids;
}

void refuse_drafter_tensor(std::string_view name) {
  fail(ErrorKind::unsupported, "the drafter has the tensor {}, which hunch does not know how to use", name);
}

double StepGraphs::bytes_a_step() const {
  return layer.bytes_a_row() + head.bytes_a_row() + (groups ? groups_used * groups->bytes_a_row() : 0);
}

void StepGraphs::refuse_unused(const gguf::Reader& file, std::initializer_list<std::string_view> harmless) const {
  std::set<std::string_view> known = harmless;
  known.insert(gguf::kTokenIds);
  for (const Graph* graph : {&entry, &layer, &head, groups ? &*groups : &head}) {
    for (const TensorUse& use : graph->tensors()) known.insert(use.tensor.name);
  }
  for (const gguf::Tensor& tensor : file.tensors()) {
    if (!known.contains(tensor.name) && !is_rope_tensor(tensor.name)) refuse_drafter_tensor(tensor.name);
  }
}

MtpStages StepGraphs::compile(Backend& backend) const {
  return {.entry = backend.compile(entry),
          .layer = backend.compile(layer),
          .head = backend.compile(head),
          .ids = ids,
          .groups = groups ? backend.compile(*groups) : nullptr,
          .groups_used = groups_used};
}

}  // namespace hunch
