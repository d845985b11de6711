#include "base/arithmetic.h"
#include "models/decoder.h"
#include "models/families.h"

namespace hunch {
namespace {

// Qwen3.5 and its successors, dense or a mixture: three Gated DeltaNet layers to each one of gated attention. One more
// block may follow, which is the multi-token prediction head.
class Qwen35 final : public Decoder {
 public:
  explicit Qwen35(const gguf::Reader& file)
      : Decoder(file),
        is_recurrent_(keys_.pattern("attention.recurrent_layers", "full_attention_interval", shape_.layers, 4)),
        state_{.key_heads = keys_.integer("ssm.group_count", 1, 1024),
               .heads = keys_.integer("ssm.time_step_rank", 1, 1024),
               .width = keys_.integer("ssm.state_size", 1, 1024),
               .taps = keys_.integer("ssm.conv_kernel", 2, StateShape::kMaxTaps)} {
    is_recurrent_.resize(blocks_);
    shape_.has_mtp = blocks_ > shape_.layers && Weights(file, shape_.layers).find("nextn.eh_proj") != nullptr;
    shape_.is_mtp_alone = shape_.has_mtp && Weights(file, 0).find("attn_norm") == nullptr;
  }

  MtpGraphs mtp(const Architecture& target) const override {
    // Tokens are numbered roughly by frequency, and the whole head would cost more than the layer.
    constexpr int kShare = 5;
    MtpGraphs graphs{.layer = mtp_layer(target), .short_vocabulary = ceil_div(shape_.vocabulary, kShare)};
    Graph& entry = graphs.entry;
    entry.output(kHidden, entry.rms_norm(entry.input(kTaps, shape_.width), Weights(file_)["output_norm"], epsilon_));
    const gguf::Tensor& matrix = own_or("nextn.shared_head_head", target.output());
    if (matrix.shape != output().shape) fail(ErrorKind::bad_file, "tensor {} does not fit the vocabulary", matrix.name);
    for (auto [g, outputs] :
         {std::pair(&graphs.short_head, graphs.short_vocabulary), {&graphs.head, shape_.vocabulary}})
      g->output(kLogits, g->linear_part(g->input(kHidden, shape_.width), matrix, outputs));
    return graphs;
  }

  // Only the first block of a head is used, and no reply depends on it.
  bool ignores(std::string_view tensor) const override {
    for (int block = shape_.layers; block < blocks_; ++block) {
      if (tensor.starts_with(fmt::format("blk.{}.", block))) return true;
    }
    return false;
  }

 private:
  Value layer(const Layer& l, Value x) const override {
    Value h = l.norm(x, "attn_norm");
    x = l.narrow(x);
    x = l.g.add(x, is_recurrent_[l.index] ? delta_net(l, h) : attention(l, h));
    h = l.norm(x, "post_attention_norm");
    x = l.g.add(x, feed_forward(l, h));
    if (l.w.find("ffn_gate_inp") == nullptr) return x;
    const Value gate = l.linear(h, "ffn_gate_inp_shexp");
    return l.g.add(x, l.g.gate(gate, l.ffn(h, Activation::silu, "_shexp"), Activation::sigmoid));
  }

  // Each head's query is followed by its gate.
  Value attention(const Layer& l, Value h) const {
    const HeadShape shape = heads_of(l.index);
    Qkv qkv = l.project(h, {2 * shape.heads, shape.kv_heads, shape.width});
    const Value gates = l.narrow(l.g.columns(qkv.q, {shape.width, shape.width, 2 * shape.width}, shape.heads));
    qkv.q = l.g.columns(qkv.q, {0, shape.width, 2 * shape.width}, shape.heads);
    const Value attended = l.attend(l.rotated(l.with_head_norms(qkv, shape), l.shared.rope), shape);
    return l.linear(l.g.gate(gates, attended, Activation::sigmoid), "attn_output");
  }

  Value delta_net(const Layer& l, Value h) const {
    const Value channels = l.linear(h, "attn_qkv");
    const Value gates = l.linear(h, "attn_gate");
    const Value decays = l.linear(h, "ssm_alpha");
    const Value y =
        l.g.delta_net(channels, decays, l.linear(h, "ssm_beta"),
                      {state_, l.w["ssm_conv1d"], l.w.get("ssm_a", ""), l.w.get("ssm_dt", ".bias"), epsilon_});
    const Value normed = l.head_norm(y, "ssm_norm", state_.width);
    return l.linear(l.narrow(l.g.gate(gates, normed, Activation::silu)), "ssm_out");
  }

  const gguf::Tensor& own_or(std::string_view name, const gguf::Tensor& borrowed) const {
    const gguf::Tensor* own = Weights(file_, shape_.layers).find(name);
    return own != nullptr ? *own : borrowed;
  }

  Graph mtp_layer(const Architecture& target) const {
    Recording recording = start();
    const Layer l(recording, file_, shape_.layers, epsilon_, true);
    const gguf::Tensor& table = own_or("nextn.embed_tokens", target.embedding());
    if (table.shape != embedding().shape)
      fail(ErrorKind::bad_file, "tensor {} does not fit the vocabulary", table.name);
    const Value token = l.norm(l.g.embed(table), "nextn.enorm");
    const Value state = l.norm(l.g.input(kHidden, shape_.width), "nextn.hnorm");
    const Value x = layer(l, l.linear(l.g.concat({token, state}), "nextn.eh_proj"));
    l.g.output(kHidden, l.g.rms_norm(x, own_or("nextn.shared_head_norm", Weights(file_)["output_norm"]), epsilon_));
    return std::move(recording.graph);
  }

  std::vector<bool> is_recurrent_;  // by block
  StateShape state_;
};

}  // namespace

std::unique_ptr<Architecture> open_qwen35(const gguf::Reader& file) { return std::make_unique<Qwen35>(file); }

}  // namespace hunch
