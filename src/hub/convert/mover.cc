#include "hub/convert/mover.h"

#include "base/error.h"

namespace hunch::hub {

int64_t interleaved_row(int64_t row, int64_t head) { return row / head * head + row % 2 * (head / 2) + row % head / 2; }

Source interleaved(const Source& matrix, int64_t head) {
  if (matrix.rows() % head != 0)
    fail(ErrorKind::bad_file, "{}: {} has no whole heads of {} rows", matrix.path, matrix.name, head);
  return pick_rows(matrix, matrix.shape, [head](int64_t row) { return interleaved_row(row, head); });
}

Mover Mover::within(std::string_view from, std::string_view to) const {
  Mover inner = *this;
  inner.from_ += from;
  inner.to_ += to;
  return inner;
}

Mover Mover::with_shifted_norms() const {
  Mover shifting = *this;
  shifting.shifts_norms_ = true;
  return shifting;
}

void Mover::norm(const std::string& to, const std::string& from, int64_t width) const {
  const Source gain = take(from + ".weight", {width});
  put(to + ".weight", shifts_norms_ ? map_values(gain, [](float value) { return value + 1; }) : gain);
}

void Mover::matrix(const std::string& to, const std::string& from, int64_t inputs, int64_t outputs) const {
  put(to + ".weight", take(from + ".weight", {inputs, outputs}));
  if (has(from + ".bias")) put(to + ".bias", take(from + ".bias", {outputs}));
}

// A tied table may be saved under either name, or under both.
void Mover::embedding(const Json& config) const {
  const Sizes sizes(config);
  const std::string name = "model.embed_tokens.weight";
  const bool only_head = config["tie_word_embeddings"].flag_or(false) && has("lm_head.weight") && !has(name);
  put("token_embd.weight", take(only_head ? "lm_head.weight" : name, {sizes.width, sizes.vocabulary}));
}

void Mover::head(const Json& config) const {
  const Sizes sizes(config);
  norm("output_norm", "model.norm", sizes.width);
  if (!config["tie_word_embeddings"].flag_or(false) || has("lm_head.weight"))
    put("output.weight", take("lm_head.weight", {sizes.width, sizes.vocabulary}));
}

void Mover::attention(const Sizes& sizes, bool interleaves) const {
  const int64_t queries = int64_t{sizes.heads} * sizes.head_size;
  const int64_t keys = int64_t{sizes.kv_heads} * sizes.head_size;
  for (const auto& [kind, rows] : {std::pair('q', queries), {'k', keys}, {'v', keys}}) {
    const std::string to = fmt::format("attn_{}", kind), from = fmt::format("self_attn.{}_proj", kind);
    if (interleaves && kind != 'v') {
      put(to + ".weight", interleaved(take(from + ".weight", {sizes.width, rows}), sizes.head_size));
    } else {
      matrix(to, from, sizes.width, rows);
    }
  }
  matrix("attn_output", "self_attn.o_proj", queries, sizes.width);
  discard("self_attn.rotary_emb.inv_freq");  // old checkpoints hold this buffer, which follows from the configuration
}

void Mover::head_norms(int width) const {
  norm("attn_q_norm", "self_attn.q_norm", width);
  norm("attn_k_norm", "self_attn.k_norm", width);
}

void Mover::ffn(int width, int hidden, const std::string& from, const std::string& suffix) const {
  for (const char* part : {"gate", "up"})
    put(fmt::format("ffn_{}{}.weight", part, suffix),
        take(fmt::format("{}{}_proj.weight", from, part), {width, hidden}));
  put(fmt::format("ffn_down{}.weight", suffix), take(from + "down_proj.weight", {hidden, width}));
}

void Mover::experts(int width, int hidden, int count) const {
  const bool is_mixtral = has("block_sparse_moe.gate.weight");
  const Mover block = within(is_mixtral ? "block_sparse_moe." : "mlp.");
  block.matrix("ffn_gate_inp", "gate", width, count);
  if (block.has("experts.gate_up_proj")) {
    const Source both = block.take("experts.gate_up_proj", {width, 2 * hidden, count});
    for (const int half : {0, 1}) {
      put(half == 0 ? "ffn_gate_exps.weight" : "ffn_up_exps.weight",
          pick_rows(both, {width, hidden, count}, [=](int64_t row) { return row + (row / hidden + half) * hidden; }));
    }
    return put("ffn_down_exps.weight", block.take("experts.down_proj", {hidden, width, count}));
  }
  for (const auto& [part, number] : {std::pair("gate", 1), {"up", 3}, {"down", 2}}) {
    const std::string own = is_mixtral ? fmt::format("w{}", number) : fmt::format("{}_proj", part);
    const std::vector<int64_t> shape =
        number == 2 ? std::vector<int64_t>{hidden, width} : std::vector<int64_t>{width, hidden};
    std::vector<Source> matrices;
    matrices.reserve(count);
    for (int expert = 0; expert < count; ++expert)
      matrices.push_back(block.take(fmt::format("experts.{}.{}.weight", expert, own), shape));
    put(fmt::format("ffn_{}_exps.weight", part), stack(std::move(matrices)));
  }
}

void Mover::llama_layer(const Json& config, bool interleaves) const {
  const Sizes sizes(config);
  norm("attn_norm", "input_layernorm", sizes.width);
  attention(sizes, interleaves);
  norm("ffn_norm", "post_attention_layernorm", sizes.width);
  if (const int count = expert_count(config)) return experts(sizes.width, sizes.expert_width, count);
  ffn(sizes.width, sizes.ffn_width);
}

}  // namespace hunch::hub
