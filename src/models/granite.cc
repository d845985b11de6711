#include "models/decoder.h"
#include "models/families.h"
#include "models/mamba2.h"

namespace hunch {
namespace {

// Granite 3 and 4: Llama with four multipliers, dense or a mixture. In the hybrids, most layers have Mamba2 in place of
// attention, and the others no RoPE.
class Granite final : public Decoder {
 public:
  explicit Granite(const gguf::Reader& file)
      : Decoder(file),
        residual_scale_(multiplier("residual_scale")),
        rotates_(keys_.flag("rope.scaling.finetuned", true)) {
    rope_.pairs_halves = false;
    embedding_scale_ = multiplier("embedding_scale");
    logit_scale_ = 1 / multiplier("logit_scale");
    if (keys_.has("attention.scale")) scoring_.scale = multiplier("attention.scale");
    if (keys_.has("ssm.state_size")) mamba_.emplace(keys_, epsilon_);
  }

 private:
  // 0 stands for none.
  float multiplier(std::string_view key) {
    const double value = keys_.real(key, 0, 1e6, 0);
    return value == 0 ? 1 : static_cast<float>(value);
  }

  Value layer(const Layer& l, Value x) const override {
    const Value h = l.norm(x, "attn_norm");
    const Value mixed = mamba_ && l.w.find("ssm_in") != nullptr ? mamba_->record(l, h) : attention(l, h);
    x = l.g.add(l.narrow(x), l.g.scale(mixed, residual_scale_));
    return l.g.add(x, l.g.scale(with_shared_expert(l, l.norm(x, "ffn_norm")), residual_scale_));
  }

  Value attention(const Layer& l, Value h) const {
    const HeadShape shape = heads_of(l.index);
    const Qkv qkv = l.project(h, shape);
    return l.linear(l.attend(rotates_ ? l.rotated(qkv, l.shared.rope) : qkv, shape, 0, scoring_), "attn_output");
  }

  float residual_scale_;
  bool rotates_;
  Scoring scoring_;
  std::optional<Mamba2> mamba_;
};

}  // namespace

std::unique_ptr<Architecture> open_granite(const gguf::Reader& file) { return std::make_unique<Granite>(file); }

}  // namespace hunch
