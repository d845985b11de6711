#include "base/error.h"
#include "hub/convert/decoder.h"

namespace hunch::hub {
namespace {

void plan_config(const Json& config, Plan& plan) {
  const Json class_name = config["architectures"].at(0);
  if (class_name && !class_name.string().ends_with("ForCausalLM")) {
    fail(ErrorKind::unsupported, "the architecture {} does not generate text", class_name.excerpt());
  }
  plan_decoder(config, "llama", plan);
}

void plan_tensors(const Json& config, Checkpoint& checkpoint, Plan& plan) {
  const Sizes sizes(config);
  const std::string embedding = "model.embed_tokens.weight";
  const std::string head = "lm_head.weight";
  const std::vector<int64_t> table = {sizes.width, sizes.vocabulary};
  const bool tied = config["tie_word_embeddings"].flag_or(false);

  // A tied table may be saved under either name, or under both.
  const bool only_head = tied && checkpoint.has(head) && !checkpoint.has(embedding);
  plan.tensors.push_back({"token_embd.weight", checkpoint.take(only_head ? head : embedding, table)});
  for (int layer = 0; layer < sizes.layers; ++layer) plan_layer("model.", layer, sizes, true, checkpoint, plan);
  plan.tensors.push_back({"output_norm.weight", checkpoint.take("model.norm.weight", {sizes.width})});
  if (!tied || checkpoint.has(head)) plan.tensors.push_back({"output.weight", checkpoint.take(head, table)});
}

}  // namespace

const Architecture kLlama = {"llama", plan_config, plan_tensors};

}  // namespace hunch::hub
