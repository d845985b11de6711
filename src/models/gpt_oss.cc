#include "models/decoder.h"
#include "models/families.h"

namespace hunch {
namespace {

// Every second layer slides, every head has a sink, and every matrix has a bias.
class GptOss final : public Decoder {
 public:
  explicit GptOss(const gguf::Reader& file) : Decoder(file) { read_windows(2); }

 private:
  Value layer(const Layer& l, Value x) const override {
    const HeadShape shape = heads_of(l.index);
    const Qkv qkv = l.rotated(l.project(l.norm(x, "attn_norm"), shape), l.shared.rope);
    const Value attended = l.attend(qkv, shape, windows_[l.index], {.sinks = l.w["attn_sinks"]});
    x = l.narrow(x);
    x = l.g.add(x, l.linear(attended, "attn_output"));
    return l.g.add(x, feed_forward(l, l.norm(x, "post_attention_norm"), Activation::clamped_silu));
  }
};

}  // namespace

std::unique_ptr<Architecture> open_gpt_oss(const gguf::Reader& file) { return std::make_unique<GptOss>(file); }

}  // namespace hunch
