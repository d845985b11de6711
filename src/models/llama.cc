#include "models/decoder.h"
#include "models/families.h"

namespace hunch {
namespace {

// Llama, Mistral and Mixtral, and the families that differ from them only in settings: SmolLM3, Qwen2 and Phi-3.
class Llama final : public Decoder {
 public:
  explicit Llama(const gguf::Reader& file) : Decoder(file) {
    rope_.pairs_halves = name_ == "qwen2" || name_ == "phi3";  // converters interleave the others' channels
    read_windows(0);
    rotates_ = keys_.by_layer("attention.rope_pattern", shape_.layers, 0, 1, 1);
    if (name_ == "smollm3" && !keys_.has("attention.rope_pattern")) {
      for (int index = 3; index < shape_.layers; index += 4) rotates_[index] = 0;
    }
    if (keys_.has("attention.scale")) scoring_.scale = keys_.real("attention.scale", 0, 1e6, 1);
    scoring_.growth = static_cast<float>(keys_.real("attention.temperature_scale", 0, 100, 0));
    if (scoring_.growth != 0)
      scoring_.growth_period = keys_.integer("rope.scaling.original_context_length", 1, INT32_MAX);
  }

 private:
  Value layer(const Layer& l, Value x) const override {
    const HeadShape shape = heads_of(l.index);
    Qkv qkv = l.project(l.norm(x, "attn_norm"), shape);
    if (rotates_[l.index] != 0) qkv = l.rotated(qkv, l.shared.rope);
    const Value attended = l.attend(qkv, shape, windows_[l.index], scoring_);
    x = l.narrow(x);
    x = l.g.add(x, l.linear(attended, "attn_output"));
    return l.g.add(x, feed_forward(l, l.norm(x, "ffn_norm")));
  }

  std::vector<int> rotates_;  // by layer
  Scoring scoring_;
};

}  // namespace

std::unique_ptr<Architecture> open_llama(const gguf::Reader& file) { return std::make_unique<Llama>(file); }

}  // namespace hunch
