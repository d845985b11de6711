#pragma once

#include <optional>

#include "gguf/reader.h"
#include "hunch/engine.h"

namespace hunch {

// A GGUF file as whichever of the two it is. With neither, it stands for no file.
struct OpenedFile {
  std::optional<Model> model;
  std::optional<BlockModel> block_model;

  // Throws as their constructors do.
  static OpenedFile open(gguf::Reader file);
  static OpenedFile drafter_in(const EngineOptions& options) { return {options.draft_model, options.block_model}; }

  // Null without a file.
  const gguf::Reader* reader() const;
  EngineOptions as_drafter_in(EngineOptions options) const;
};

}  // namespace hunch
