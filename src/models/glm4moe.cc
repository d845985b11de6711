#include "models/decoder.h"
#include "models/families.h"

namespace hunch {
namespace {

// GLM-4.5 to 4.7: half of each head turns, and the router is DeepSeek-V3's.
class Glm4Moe final : public Decoder {
 public:
  explicit Glm4Moe(const gguf::Reader& file) : Decoder(file) {
    read_routing(Routing::Score::sigmoid);
    look_for_prediction_head();
  }

 private:
  Value layer(const Layer& l, Value x) const override {
    const HeadShape shape = heads_of(l.index);
    Qkv qkv = l.project(l.norm(x, "attn_norm"), shape);
    if (l.w.find("attn_q_norm") != nullptr) qkv = l.with_head_norms(qkv, shape);
    const Value attended = l.attend(l.rotated(qkv, l.shared.rope), shape);
    x = l.narrow(x);
    x = l.g.add(x, l.linear(attended, "attn_output"));
    return l.g.add(x, with_shared_expert(l, l.norm(x, "post_attention_norm")));
  }
};

}  // namespace

std::unique_ptr<Architecture> open_glm4moe(const gguf::Reader& file) { return std::make_unique<Glm4Moe>(file); }

}  // namespace hunch
