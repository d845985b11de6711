#pragma once

#include <functional>

#include "graph/block_model.h"
#include "models/architecture.h"
#include "models/dflash_file.h"
#include "models/weights.h"

namespace hunch {

// Records a DFlash drafter's graphs, with the embedding table and the head of its target unless it has its own.
class DFlash {
 public:
  // Both outlive it. Throws if they do not fit together.
  DFlash(const DFlashFile& file, const Architecture& target);

  const Taps& taps() const { return taps_; }
  // The weights that a block's pass reads through.
  double bytes_a_step() const;

  // As BlockStages describes them.
  Graph fusion() const;
  Graph layers() const;
  std::optional<Graph> markov() const;
  std::optional<Graph> selector() const;
  BlockLayout layout() const;
  BlockStages compile(Backend& backend) const;

 private:
  Value layer(Graph& g, int index, Value fused, Value x) const;
  Value convolved(Graph& g, const Weights& w, std::string_view name, Value x,
                  const std::function<Value(Value)>& sublayer) const;

  const DFlashFile& file_;
  int vocabulary_;  // the target's
  Taps taps_;
  const gguf::Tensor* embedding_;
  const gguf::Tensor* output_;
  float embedding_scale_;
};

}  // namespace hunch
