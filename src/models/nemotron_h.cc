#include "models/decoder.h"
#include "models/families.h"
#include "models/mamba2.h"

namespace hunch {
namespace {

// Nemotron-H, Nano 2 and 3. A layer is just one of Mamba2, attention without RoPE, and an ungated FFN or mixture. The
// prediction head has the last two in one block.
class NemotronH final : public Decoder {
 public:
  explicit NemotronH(const gguf::Reader& file) : Decoder(file), mamba_(keys_, epsilon_) {
    read_routing(Routing::Score::sigmoid);
    look_for_prediction_head();
  }

 private:
  Value layer(const Layer& l, Value x) const override {
    const Value h = l.norm(x, "attn_norm");
    x = l.narrow(x);
    if (l.w.find("ssm_in") != nullptr) return l.g.add(x, mamba_.record(l, h));
    if (l.w.find("attn_output") == nullptr) return l.g.add(x, mlp(l, l.narrow(h)));
    const HeadShape shape = heads_of(l.index);
    x = l.g.add(x, l.linear(l.attend(l.project(h, shape), shape), "attn_output"));
    return l.index < shape_.layers ? x : l.g.add(x, mlp(l, l.norm(x, "post_attention_norm")));
  }

  // The larger models' experts work in a narrower space.
  Value mlp(const Layer& l, Value h) const {
    if (l.w.find("ffn_latent_down") == nullptr) return with_shared_expert(l, h, Activation::relu);
    const Value y = l.g.experts(l.linear(h, "ffn_latent_down"), l.linear(h, "ffn_gate_inp"),
                                l.experts_of(experts_used_, Activation::relu, routing_));
    return l.g.add(l.linear(y, "ffn_latent_up"), l.ffn(h, Activation::relu, "_shexp"));
  }

  Mamba2 mamba_;
};

}  // namespace

std::unique_ptr<Architecture> open_nemotron_h(const gguf::Reader& file) { return std::make_unique<NemotronH>(file); }

}  // namespace hunch
