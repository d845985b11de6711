#include "hub/convert/mover.h"

#include <algorithm>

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

void Mover::convolution(const std::string& to, const std::string& from, int64_t taps, int64_t channels) const {
  Source kernel = take(from + ".weight", {taps, 1, channels});
  kernel.shape = {taps, channels};
  put(to + ".weight", kernel);
  if (has(from + ".bias")) put(to + ".bias", take(from + ".bias", {channels}));
}

void Mover::join(const std::string& joint, const std::string& first, const std::string& second) const {
  std::vector<Source> parts;
  for (const std::string& name : {first, second}) {
    const auto planned = std::ranges::find(plan_.tensors, to_ + name, &PlannedTensor::name);
    parts.push_back(planned->source);
    plan_.tensors.erase(planned);
  }
  put(joint, join_rows(std::move(parts)));
}

// A tied table may be saved under either name, or under both.
void Mover::embedding(const Json& config) const {
  const Sizes sizes(config);
  const std::string name = "model.embed_tokens.weight";
  const bool only_head = config["tie_word_embeddings"].flag_or(false) && has("lm_head.weight") && !has(name);
  put("token_embd.weight", take(only_head ? "lm_head.weight" : name, {sizes.width, sizes.vocabulary}));
}

void Mover::head(const Json& config) const {
  norm("output_norm", "model.norm", Sizes(config).width);
  output(config);
}

void Mover::output(const Json& config) const {
  const Sizes sizes(config);
  if (!config["tie_word_embeddings"].flag_or(false) || has("lm_head.weight"))
    put("output.weight", take("lm_head.weight", {sizes.width, sizes.vocabulary}));
}

void Mover::attention(const Sizes& sizes, bool interleaves, const std::string& block, const std::string& output) const {
  const int64_t queries = int64_t{sizes.heads} * sizes.head_size;
  const int64_t keys = int64_t{sizes.kv_heads} * sizes.head_size;
  for (const auto& [kind, rows] : {std::pair('q', queries), {'k', keys}, {'v', keys}}) {
    const std::string to = fmt::format("attn_{}", kind), from = fmt::format("{}{}_proj", block, kind);
    if (interleaves && kind != 'v') {
      put(to + ".weight", interleaved(take(from + ".weight", {sizes.width, rows}), sizes.head_size));
    } else {
      matrix(to, from, sizes.width, rows);
    }
  }
  matrix("attn_output", block + output, queries, sizes.width);
  discard(block + "rotary_emb.inv_freq");  // old checkpoints hold this buffer, which follows from the configuration
}

void Mover::head_norms(int width) const {
  norm("attn_q_norm", "self_attn.q_norm", width);
  norm("attn_k_norm", "self_attn.k_norm", width);
}

void Mover::ffn(int width, int hidden, const std::string& from, const std::string& suffix, FfnNames names) const {
  put("ffn_gate" + suffix + ".weight", take(from + names[0] + ".weight", {width, hidden}));
  put("ffn_up" + suffix + ".weight", take(from + names[1] + ".weight", {width, hidden}));
  put("ffn_down" + suffix + ".weight", take(from + names[2] + ".weight", {hidden, width}));
}

void Mover::gate_and_up(const Source& both, const std::string& suffix) const {
  std::vector<int64_t> shape = both.shape;
  const int64_t hidden = shape[1] /= 2;
  for (const int half : {0, 1}) {
    put(fmt::format("ffn_{}{}.weight", half == 0 ? "gate" : "up", suffix),
        pick_rows(both, shape, [=](int64_t row) { return row + (row / hidden + half) * hidden; }));
  }
}

void Mover::experts(int width, int hidden, int count) const {
  const bool is_mixtral = has("block_sparse_moe.gate.weight");
  const Mover block = within(is_mixtral ? "block_sparse_moe." : "mlp.");
  block.matrix("ffn_gate_inp", "gate", width, count);
  block.expert_matrices(width, hidden, count, is_mixtral ? kNumberedFfn : kUsualFfn);
}

void Mover::expert_matrices(int width, int hidden, int count, FfnNames names) const {
  if (has("experts.gate_up_proj")) {
    gate_and_up(take("experts.gate_up_proj", {width, 2 * hidden, count}), "_exps");
    return expert_stack("down", "down_proj", {hidden, width}, count);
  }
  expert_stack("gate", names[0], {width, hidden}, count);
  expert_stack("up", names[1], {width, hidden}, count);
  expert_stack("down", names[2], {hidden, width}, count);
}

void Mover::expert_stack(const std::string& part, const std::string& name, std::vector<int64_t> shape,
                         int count) const {
  const std::string to = fmt::format("ffn_{}_exps.weight", part);
  if (has("experts." + name)) return put(to, take("experts." + name, {shape[0], shape[1], count}));
  std::vector<Source> matrices;
  matrices.reserve(count);
  for (int expert = 0; expert < count; ++expert)
    matrices.push_back(take(fmt::format("experts.{}.{}.weight", expert, name), shape));
  put(to, stack(std::move(matrices)));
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
