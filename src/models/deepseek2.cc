#include <cmath>

#include "base/exact_math.h"
#include "models/decoder.h"
#include "models/families.h"

namespace hunch {
namespace {

// DeepSeek-V2 and V3, Kimi K2 and GLM-4.7-Flash. Their attention is latent (MLA): every head's keys and values are
// linear in one short row for each position, which is all that the cache keeps, beside one rotated key for all heads.
class DeepSeek2 final : public Decoder {
 public:
  explicit DeepSeek2(const gguf::Reader& file)
      : Decoder(file),
        latent_(keys_.integer("attention.kv_lora_rank", 1, 1024)),
        turning_(2 * static_cast<int>(rope_.frequencies.size())),
        still_(
            keys_.integer(keys_.has("attention.key_length_mla") ? "attention.key_length_mla" : "attention.key_length",
                          turning_ + 1, 1024) -
            turning_) {
    // Early files do not name their router, and only the one with sigmoids has a bias.
    const bool has_bias = Weights(file, blocks_ - 1).optional("exp_probs_b", ".bias") ||
                          Weights(file, shape_.layers - 1).optional("exp_probs_b", ".bias");
    read_routing(has_bias ? Routing::Score::sigmoid : Routing::Score::softmax);
    look_for_prediction_head();
    keys_.follow_from_shapes({"attention.q_lora_rank", "attention.value_length_mla"});
    rope_ = at_end_of_head(rope_, turning_);
    scoring_.scale = 1 / std::sqrt(static_cast<float>(still_ + turning_));
    // Here YaRN sharpens all of a score, and not only the part that turns. The key holds a tenth of mscale_all_dim.
    const double multiplier = keys_.real("rope.scaling.yarn_log_multiplier", 0, 100, 0);
    if (multiplier == 0 || keys_.string("rope.scaling.type", "") != "yarn") return;
    const double sharpening = 1 + multiplier * exact::log(std::max(keys_.real("rope.scaling.factor", 0, 1e12, 1), 1.0));
    scoring_.scale = static_cast<float>(sharpening * sharpening / std::sqrt(still_ + turning_));
    rope_.magnitude = 1;
  }

  // ik_llama.cpp's converter keeps the joint matrix beside its two halves.
  bool ignores(std::string_view tensor) const override {
    return tensor.ends_with(".attn_kv_b.weight") || Decoder::ignores(tensor);
  }

 private:
  Value layer(const Layer& l, Value x) const override {
    const Value attended = attention(l, l.norm(x, "attn_norm"));
    x = l.narrow(x);
    x = l.g.add(x, l.linear(attended, "attn_output"));
    return l.g.add(x, with_shared_expert(l, l.norm(x, "ffn_norm")));
  }

  Value attention(const Layer& l, Value h) const {
    const Value queries = l.w.find("attn_q") != nullptr
                              ? l.linear(h, "attn_q")
                              : l.linear(l.norm(l.linear(h, "attn_q_a"), "attn_q_a_norm"), "attn_q_b");
    const std::vector<Value> parts = l.linear_parts(h, "attn_kv_a_mqa", {latent_});
    const Value latent = l.norm(parts[0], "attn_kv_a_norm"), turned = l.g.rope(parts[1], rope_);
    const int width = still_ + turning_;
    const Value rotated = l.g.rope(queries, at_end_of_head(rope_, width));
    if (l.w.find("attn_k_b") == nullptr) return expanded_attention(l, rotated, latent, turned);

    // A query times the matrix of its head's keys meets the latent row itself.
    const Value absorbed =
        l.g.grouped_linear(l.g.columns(rotated, {0, still_, width}, heads_), l.w["attn_k_b"], heads_);
    const Value asked = l.g.concat({absorbed, l.g.columns(rotated, {still_, turning_, width}, heads_)}, heads_);
    const Cache cache = l.g.row_write(l.g.concat({latent, turned}));
    const Value y =
        l.g.row_attention(asked, {.cache = cache, .heads = heads_, .value_width = latent_, .scoring = scoring_});
    return l.g.grouped_linear(l.narrow(y), l.w["attn_v_b"], heads_);
  }

  // Files from before April 2025 have the keys' matrix only in a form that cannot multiply a query. So every head gets
  // its own keys and values, the latter padded in front to the keys' width.
  Value expanded_attention(const Layer& l, Value queries, Value latent, Value turned) const {
    const Value both = l.linear(latent, "attn_kv_b");
    const int width = still_ + turning_, period = l.g.shape(both).width / heads_, values = period - still_;
    if (values < turning_ || values > width)
      fail(ErrorKind::unsupported, "without attn_k_b, values of {} channels are not supported", values);
    const Value keys = l.g.concat({l.g.columns(both, {0, still_, period}, heads_), l.g.repeat(turned, heads_)}, heads_);
    const Value padded = l.g.columns(both, {period - width, width, period}, heads_);
    const Value y = l.attend({queries, keys, padded}, {heads_, heads_, width}, 0, scoring_);
    return l.g.columns(y, {width - values, values, width}, heads_);
  }

  int latent_;
  int turning_;  // channels of a query head, after those that stay still
  int still_;
  Scoring scoring_;
};

}  // namespace

std::unique_ptr<Architecture> open_deepseek2(const gguf::Reader& file) { return std::make_unique<DeepSeek2>(file); }

}  // namespace hunch
