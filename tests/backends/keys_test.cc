// A key that changes the arithmetic is obeyed or refused, and a missing one has its family's default.

#include "models/keys.h"

#include <cmath>
#include <variant>

#include "backends/fixture.h"
#include "support/families.h"

namespace hunch::test {
namespace {

using KeyValues = std::vector<std::pair<std::string, std::variant<std::monostate, int, double, std::string>>>;
constexpr std::monostate kAbsent;

RandomModel with_keys(const std::string& name, const KeyValues& changes) {
  RandomModel model = name == "llama" ? RandomModel{} : family(name);
  model.edit = [edit = model.edit, changes](gguf::Metadata& keys, std::vector<gguf::TensorInfo>& tensors) {
    if (edit) edit(keys, tensors);
    const std::string prefix = std::string(keys.string("general.architecture").value_or("")) + ".";
    for (const auto& [key, value] : changes) {
      keys.erase(prefix + key);
      if (const auto* whole = std::get_if<int>(&value)) keys.set_u32(prefix + key, *whole);
      if (const auto* real = std::get_if<double>(&value)) keys.set_f32(prefix + key, static_cast<float>(*real));
      if (const auto* text = std::get_if<std::string>(&value)) keys.set_string(prefix + key, *text);
    }
  };
  return model;
}

std::vector<float> output_with(const std::string& name, const KeyValues& changes) {
  const OpenModel model(with_keys(name, changes));
  Random random(1);
  CpuBackend backend(cpu::kernels_for(best_isa()), 1);
  return prefill(*backend.compile(model.all_layers()), 0, 0, random_tokens(random, 44)).data;
}

TEST(Keys, OtherSpellingsAndMissingKeysMeanWhatTheFamilyMeans) {
  struct Case {
    std::string family;
    KeyValues written;
    KeyValues meant;
  };
  const KeyValues no_base = {{"rope.freq_base", kAbsent}};
  const std::vector<Case> cases = {
      {"gemma3", {{"rope.freq_base", kAbsent}, {"rope.global.freq_base", 500.0}}, {{"rope.freq_base", 500.0}}},
      {"gemma3", {{"rope.local.freq_base", 50.0}}, {{"rope.freq_base_swa", 50.0}}},
      {"gemma3", no_base, {{"rope.freq_base", 1e6}}},
      {"gemma3", {{"attention.layer_norm_rms_epsilon", kAbsent}}, {{"attention.layer_norm_rms_epsilon", 1e-6}}},
      {"gemma4_moe", no_base, {{"rope.freq_base", 1e6}}},
      {"gemma4_moe", {{"rope.partial_rotary_factor", 0.5}}, {{"rope.dimension_count", 16}}},
      {"smollm3", no_base, {{"rope.freq_base", 2e6}}},
      {"smollm3", {{"rope.freq_base", 0.0}}, {{"rope.freq_base", 2e6}}},
      {"mixtral", {{"rope.freq_base", kAbsent}, {"expert_count", 6}}, {{"rope.freq_base", 1e6}}},
      {"mistral3", no_base, {{"rope.freq_base", 1e6}}},
      {"mistral3", {{"rope.scaling.beta_slow", 0.5}}, {{"rope.scaling.yarn_beta_slow", 0.5}}},
      {"mistral3",
       {{"rope.scaling.mscale", 1.0}, {"rope.scaling.mscale_all_dim", 1.0}},
       {{"rope.scaling.yarn_attn_factor", 1.0}}},
      {"mistral3",
       {{"attention.temperature_scale", kAbsent}, {"rope.scaling_beta", 0.7}},
       {{"attention.temperature_scale", 0.7}}},
      {"mistral3",
       {{"rope.scaling.type", ""}, {"rope.scaling.factor", 0.0}, {"rope.scaling.yarn_beta_fast", 0.0}},
       {{"rope.scaling.type", "none"}}},
      {"gpt_oss", no_base, {{"rope.freq_base", 150000.0}}},
      {"gpt_oss", {{"rope.scaling.type", kAbsent}, {"rope.scaling.factor", kAbsent}}, {{"rope.scaling.factor", 32.0}}},
      {"gpt_oss", {{"expert_used_count", kAbsent}}, {{"expert_used_count", 4}}},
  };
  for (const auto& [name, written, meant] : cases) {
    SCOPED_TRACE(name + " " + written.back().first);
    const std::vector<float> output = output_with(name, written);
    EXPECT_TRUE(SameBits(output, output_with(name, meant)));
    EXPECT_FALSE(SameBits(output, output_with(name, {})));
  }
}

TEST(Keys, TheseAreObeyed) {
  for (const auto& [name, changes] :
       std::vector<std::pair<std::string, KeyValues>>{{"llama", {{"attention.scale", 1.0}}},
                                                      {"smollm3", {{"attention.rope_pattern", 1}}},
                                                      {"phi3", {{"rope.scaling.attn_factor", kAbsent}}}})
    EXPECT_FALSE(SameBits(output_with(name, changes), output_with(name, {}))) << name;
}

TEST(Keys, RopeDefaultsThatDependOnOtherKeys) {
  const auto rope = [](const std::string& name, const KeyValues& changes) {
    return OpenModel(with_keys(name, changes)).all_layers().ropes().back();
  };
  EXPECT_EQ(rope("qwen35", {{"rope.dimension_count", kAbsent}}).frequencies.size(), 2);
  EXPECT_EQ(rope("llama", {{"attention.head_dim", 24}, {"rope.dimension_count", 8}}).frequencies.size(), 12);
  EXPECT_NEAR(rope("phi3", {{"rope.scaling.attn_factor", kAbsent}, {"context_length", 2500}}).magnitude, std::sqrt(2),
              1e-12);
}

TEST(Keys, OneThatIsNotObeyedIsRefusedByNameUnlessItChangesNothing) {
  struct Case {
    std::string family;
    std::string key;
    double harmless;
    double harmful;
  };
  for (const auto& [name, key, harmless, harmful] : std::vector<Case>{{"llama", "attention.causal", 1, 0},
                                                                      {"llama", "logit_scale", 1, 0.5},
                                                                      {"llama", "residual_scale", 0, 0.2},
                                                                      {"llama", "attention.max_alibi_bias", 0, 8},
                                                                      {"llama", "rope.unheard_of", 0, 3},
                                                                      {"qwen2", "rope.scaling.yarn_ext_factor", 1, 0},
                                                                      {"qwen3", "attention.sliding_window", 1e6, 8},
                                                                      {"qwen3", "attention.scale", 0, 1},
                                                                      {"qwen3moe", "expert_weights_norm", 1, 0},
                                                                      {"qwen3moe", "expert_weights_scale", 1, 2.5},
                                                                      {"qwen3moe", "expert_gating_func", 1, 2},
                                                                      {"qwen35", "ssm.v_head_reordered", 1, 0},
                                                                      {"gemma3", "attn_logit_softcapping", 0, 50},
                                                                      {"gpt_oss", "rope.freq_base_swa", 1e4, 50}}) {
    const RandomModel accepted = with_keys(name, {{key, harmless}}), refused = with_keys(name, {{key, harmful}});
    EXPECT_NO_THROW(OpenModel{accepted}) << key;
    EXPECT_THAT([&] { OpenModel{refused}.all_layers(); }, FailsWith(key));
  }
  EXPECT_NO_THROW(OpenModel{with_keys("gemma3", {{"vision.attention.head_count", 16}, {"mm.tokens_per_image", 256}})});
  EXPECT_THAT(
      [] {
        OpenModel{with_keys("llama", {{"rope.scaling.type", "longrope"}})}.all_layers();
      },
      FailsWith("rope_factors_short"));
}

}  // namespace
}  // namespace hunch::test
