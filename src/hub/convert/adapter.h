#pragma once

#include <map>
#include <optional>
#include <string>

#include "hub/convert/plan.h"
#include "hub/local_model.h"

namespace hunch::hub {

// What an adapter does to one tensor: W becomes W + scale * up * down.
struct TensorChange {
  std::optional<Source> replacement;  // of W, first
  std::optional<Source> down;         // [rank rows of inputs]
  std::optional<Source> up;           // [outputs rows of rank]
  std::optional<Source> lengths;      // DoRA's: those that the changed rows get
  bool is_down_transposed = false;
  bool is_up_transposed = false;
  float scale = 1;

  // Throws if it does not fit. Holds both matrices in memory while it is being read.
  Source applied_to(const Source& original) const;
};

// A LoRA adapter's changes, by the name of the tensor. Reads no weights.
struct Changes {
  Changes(const LocalModel& adapter, float scale);

  // Whether tied input and output tables must be parted, so that one changes alone.
  bool changes_a_table() const;
  // Gives a PEFT adapter the names and the order of rows of this GGUF model.
  void rename_for(const gguf::Metadata& model);
  // With GGUF's names.
  void apply_to(Plan& plan) const;
  [[noreturn]] void fail_for_lack_of(const std::string& tensor) const;

  std::string source;        // for messages
  std::string architecture;  // of a GGUF adapter
  std::map<std::string, TensorChange> tensors;
};

// The model that a PEFT adapter was trained on.
std::string base_of_adapter(const std::filesystem::path& folder);

}  // namespace hunch::hub
