#include "models/decoder.h"
#include "models/families.h"

namespace hunch {
namespace {

// Qwen3, dense or a mixture: Llama's layer with a norm on each query and key head.
class Qwen3 final : public Decoder {
 public:
  using Decoder::Decoder;

 private:
  Value layer(const Layer& l, Value x) const override {
    const HeadShape shape = heads_of(l.index);
    const Qkv qkv = l.with_head_norms(l.project(l.norm(x, "attn_norm"), shape), shape);
    const Value attended = l.attend(l.rotated(qkv, l.shared.rope), shape);
    x = l.narrow(x);
    x = l.g.add(x, l.linear(attended, "attn_output"));
    return l.g.add(x, feed_forward(l, l.norm(x, "ffn_norm")));
  }
};

}  // namespace

std::unique_ptr<Architecture> open_qwen3(const gguf::Reader& file) { return std::make_unique<Qwen3>(file); }

}  // namespace hunch
