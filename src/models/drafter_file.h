#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "models/architecture.h"

// What the files of drafters share that read their target's taps, and cannot run alone.
namespace hunch {

enum class DrafterKind { block, eagle3, assistant };

// Nothing for any other file.
std::optional<DrafterKind> drafter_kind(const gguf::Reader& file);

// These throw an error that says how the drafter and its target differ.
void expect_match(std::string_view what, int64_t own, int64_t needed);
void expect_target_taps(const Taps& taps, const Architecture& target);

// The target's token for each row of an output matrix of so many. Empty if the file has no d2t, and they are the same.
std::vector<Token> read_token_ids(const gguf::Reader& file, int64_t rows, int vocabulary);

[[noreturn]] void refuse_drafter_tensor(std::string_view name);

// A drafter that works like a prediction head, as MtpStages describes it. It refers to its file and to its target's.
struct StepGraphs {
  Taps taps;
  Graph entry;
  Graph layer;
  Graph head;
  std::vector<Token> ids;
  std::optional<Graph> groups;
  int groups_used = 0;

  // The weights that one of its passes reads through.
  double bytes_a_step() const;
  // Throws for a tensor that no graph reads, which would lower acceptance in silence.
  void refuse_unused(const gguf::Reader& file, std::initializer_list<std::string_view> harmless = {}) const;
  MtpStages compile(Backend& backend) const;
};

// Both throw if the file is invalid, or does not fit the target.
StepGraphs record_eagle3(const gguf::Reader& file, const Architecture& target);
StepGraphs record_assistant(const gguf::Reader& file, const Architecture& target);

}  // namespace hunch
