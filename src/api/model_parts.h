#pragma once

#include <memory>

#include "gguf/reader.h"
#include "hunch/model.h"
#include "models/architecture.h"
#include "text/tokenizer/tokenizer.h"

namespace hunch {

struct Model::Parts {
  explicit Parts(const std::filesystem::path& path);

  // The weights that a pass reads through.
  double bytes_a_step() const;

  gguf::Reader file;
  std::unique_ptr<const Architecture> architecture;
  text::Tokenizer tokenizer;
};

}  // namespace hunch
