#pragma once

#include <fmt/format.h>

#include <array>
#include <string>
#include <vector>

#include "hub/convert/decoder.h"

namespace hunch::hub {

// Transformers rotates element i of a head with element i + size / 2, and GGUF's llama rotates neighbours.
int64_t interleaved_row(int64_t row, int64_t head);
Source interleaved(const Source& matrix, int64_t head);

// The names of an FFN's gate, its other rising matrix and its falling one.
using FfnNames = std::array<const char*, 3>;
inline constexpr FfnNames kUsualFfn = {"gate_proj", "up_proj", "down_proj"}, kNumberedFfn = {"w1", "w3", "w2"};

// Moves tensors from the checkpoint to the plan, with a prefix for the names on each side.
class Mover {
 public:
  Mover(Checkpoint& checkpoint, Plan& plan, std::string from = "", std::string to = "")
      : checkpoint_(checkpoint), plan_(plan), from_(std::move(from)), to_(std::move(to)) {}

  Mover within(std::string_view from, std::string_view to = "") const;
  Mover layer(int index) const { return within(fmt::format("model.layers.{}.", index), fmt::format("blk.{}.", index)); }
  // The family stores its gains less one.
  Mover with_shifted_norms() const;

  bool has(const std::string& name) const { return checkpoint_.has(from_ + name); }
  Source take(const std::string& name, const std::vector<int64_t>& shape) const {
    return checkpoint_.take(from_ + name, shape);
  }
  Source take(const std::string& name) const { return checkpoint_.take(from_ + name); }
  void put(const std::string& name, Source source) const { plan_.tensors.push_back({to_ + name, std::move(source)}); }
  void discard(const std::string& name) const { checkpoint_.discard(from_ + name); }
  // Replaces two matrices of the plan by one with the rows of both.
  void join(const std::string& joint, const std::string& first, const std::string& second) const;

  // These add ".weight" to both names. A matrix brings its bias, if it has one.
  void norm(const std::string& to, const std::string& from, int64_t width) const;
  void matrix(const std::string& to, const std::string& from, int64_t inputs, int64_t outputs) const;
  void convolution(const std::string& to, const std::string& from, int64_t taps, int64_t channels) const;

  // The embedding comes before the layers in the file, and the head after them.
  void embedding(const Json& config) const;
  void head(const Json& config) const;
  void output(const Json& config) const;  // the head without its norm

  // Parts of a layer. If it `interleaves`, neighbouring channels rotate together, as GGUF's llama has it.
  void attention(const Sizes& sizes, bool interleaves = false, const std::string& block = "self_attn.",
                 const std::string& output = "o_proj") const;
  void head_norms(int width) const;
  void ffn(int width, int hidden, const std::string& from = "mlp.", const std::string& suffix = "",
           FfnNames names = kUsualFfn) const;
  // From a tensor that has both, for each expert.
  void gate_and_up(const Source& both, const std::string& suffix) const;
  // The router and the experts, which are stored one by one, or in two tensors.
  void experts(int width, int hidden, int count) const;
  // Within the mixture's own block: its experts, and one matrix of them all.
  void expert_matrices(int width, int hidden, int count, FfnNames names) const;
  void expert_stack(const std::string& part, const std::string& name, std::vector<int64_t> shape, int count) const;
  // All of Llama's, or of Mixtral's.
  void llama_layer(const Json& config, bool interleaves) const;

 private:
  Checkpoint& checkpoint_;
  Plan& plan_;
  std::string from_;
  std::string to_;
  bool shifts_norms_ = false;
};

}  // namespace hunch::hub
