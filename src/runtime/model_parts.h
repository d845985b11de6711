#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "gguf/reader.h"
#include "grammar/token_index.h"
#include "hunch/block_model.h"
#include "hunch/embed.h"
#include "hunch/model.h"
#include "models/architecture.h"
#include "models/dflash.h"
#include "models/drafter_file.h"
#include "models/vision.h"
#include "runtime/remembered_hashes.h"
#include "text/tokenizer/tokenizer.h"

namespace hunch {

// What is behind the public Model.
struct Model::Parts {
  explicit Parts(gguf::Reader reader, Modelfile given_modelfile = {});

  // The bytes of weights that a pass of one row reads.
  double bytes_a_step() const;
  // The vocabulary, indexed for grammars. Built at its first use, on any thread.
  const grammar::TokenIndex& token_index() const;

  gguf::Reader file;
  std::optional<FileVersion> version = FileVersion::of(file);
  Modelfile modelfile;
  std::unique_ptr<const Architecture> architecture;
  text::Tokenizer tokenizer;
  std::vector<std::string> warnings;
  std::optional<Vision> vision;
  std::string why_no_images = "it has no image encoder";  // unless it has `vision`
  EmbeddingInfo embedding;                                // if the model does not generate

 private:
  mutable std::mutex index_mutex_;  // not call_once: building may throw, which hangs that under ThreadSanitizer
  mutable std::optional<grammar::TokenIndex> index_;
};

struct BlockModel::Parts {
  explicit Parts(gguf::Reader reader);

  gguf::Reader file;
  DrafterKind kind;
  std::optional<DFlashFile> dflash;  // for a block drafter
};

}  // namespace hunch
