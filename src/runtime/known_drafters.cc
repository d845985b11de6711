// Which drafters exist for which models. docs/speculation.md has the same tables.

#include "runtime/known_drafters.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <set>
#include <utility>

namespace hunch {
namespace {

struct Shape {
  std::string_view architecture;
  int layers;
  int width;

  bool fits(const ModelIdentity& model) const {
    return model.architecture == architecture && model.layers == layers && model.width == width;
  }
};

// A drafter suits one release, and releases share shapes, so words of the model's names tell them apart. A row that
// needs no word also finds fine-tunes, and files under any name. The first row that applies counts.
struct Release {
  Shape shape;
  std::string_view needs;   // all of these words; "it" is also said by a chat template
  std::string_view unless;  // any of these
  std::array<KnownDrafter, 3> drafters;
};

constexpr std::string_view kOtherQwen3 = "2507 coder deepseek distill";

// clang-format off
constexpr auto kReleases = std::to_array<Release>({
    {{"gemma4", 35, 1536}, "it qat", "", {{{"google/gemma-4-E2B-it-qat-q4_0-unquantized-assistant", 190}}}},
    {{"gemma4", 35, 1536}, "it", "", {{{"google/gemma-4-E2B-it-assistant", 190}}}},
    {{"gemma4", 42, 2560}, "it qat", "", {{{"google/gemma-4-E4B-it-qat-q4_0-unquantized-assistant", 190}}}},
    {{"gemma4", 42, 2560}, "it", "", {{{"google/gemma-4-E4B-it-assistant", 190}}}},
    {{"gemma4", 48, 3840}, "it qat", "", {{{"google/gemma-4-12B-it-qat-q4_0-unquantized-assistant", 880}}}},
    {{"gemma4", 48, 3840}, "it", "", {{{"google/gemma-4-12B-it-assistant", 880}}}},
    {{"gemma4", 30, 2816}, "it qat", "", {{{"google/gemma-4-26B-A4B-it-qat-q4_0-unquantized-assistant", 870},
                                           {"z-lab/gemma-4-26B-A4B-it-DFlash", 900}}}},
    {{"gemma4", 30, 2816}, "it", "", {{{"google/gemma-4-26B-A4B-it-assistant", 870},
                                       {"z-lab/gemma-4-26B-A4B-it-DFlash", 900}}}},
    {{"gemma4", 60, 5376}, "it qat", "", {{{"google/gemma-4-31B-it-qat-q4_0-unquantized-assistant", 970},
                                           {"z-lab/gemma-4-31B-it-DFlash", 3100}}}},
    {{"gemma4", 60, 5376}, "it", "", {{{"google/gemma-4-31B-it-assistant", 970},
                                       {"z-lab/gemma-4-31B-it-DFlash", 3100}}}},

    {{"gpt-oss", 24, 2880}, "", "", {{{"RedHatAI/gpt-oss-20b-speculator.eagle3", 1700},
                                      {"z-lab/gpt-oss-20b-DFlash", 1600}}}},
    {{"gpt-oss", 36, 2880}, "", "", {{{"nvidia/gpt-oss-120b-Eagle3-v3", 1600}, {"z-lab/gpt-oss-120b-DFlash", 1600}}}},

    {{"llama", 32, 4096}, "3.1 instruct", "", {{{"z-lab/LLaMA3.1-8B-Instruct-DFlash-UltraChat", 2100},
                                                {"RedHatAI/Llama-3.1-8B-Instruct-speculator.eagle3", 1900}}}},
    {{"llama", 80, 8192}, "3.3 instruct", "", {{{"RedHatAI/Llama-3.3-70B-Instruct-speculator.eagle3", 4800}}}},

    {{"qwen3", 28, 2048}, "", kOtherQwen3, {{{"AngelSlim/Qwen3-1.7B_eagle3", 280}}}},
    {{"qwen3", 36, 2560}, "", kOtherQwen3, {{{"deepseek-ai/dspark_qwen3_4b_block7", 2800},
                                             {"z-lab/Qwen3-4B-DFlash-b16", 1100},
                                             {"AngelSlim/Qwen3-4B_eagle3", 440}}}},
    {{"qwen3", 36, 4096}, "", kOtherQwen3, {{{"deepseek-ai/dspark_qwen3_8b_block7", 4750},
                                             {"z-lab/Qwen3-8B-DFlash-b16", 2100}}}},
    {{"qwen3", 40, 5120}, "", kOtherQwen3, {{{"deepseek-ai/dspark_qwen3_14b_block7", 6850},
                                             {"RedHatAI/Qwen3-14B-speculator.eagle3", 2800}}}},
    {{"qwen3", 64, 5120}, "", kOtherQwen3, {{{"RedHatAI/Qwen3-32B-speculator.eagle3", 3100}}}},
    {{"qwen3moe", 48, 2048}, "coder", "", {{{"z-lab/Qwen3-Coder-30B-A3B-DFlash", 950}}}},
    {{"qwen3moe", 48, 2048}, "instruct 2507", "", {{{"RedHatAI/Qwen3-30B-A3B-Instruct-2507-speculator.eagle3", 1050},
                                                    {"RedHatAI/Qwen3-30B-A3B-Instruct-2507-speculator.dflash", 1400}}}},
    {{"qwen3moe", 48, 2048}, "", kOtherQwen3, {{{"RedHatAI/Qwen3-30B-A3B-speculator.dflash", 1400}}}},
    {{"qwen3moe", 94, 4096}, "instruct 2507", "",
                                                {{{"RedHatAI/Qwen3-235B-A22B-Instruct-2507-speculator.eagle3", 2400}}}},
    {{"qwen3moe", 94, 4096}, "", kOtherQwen3, {{{"RedHatAI/Qwen3-235B-A22B-speculator.eagle3", 2400}}}},

    {{"qwen35", 32, 2560}, "3.5", "", {{{"z-lab/Qwen3.5-4B-DFlash", 1300}}}},
    {{"qwen35", 32, 4096}, "3.5", "", {{{"z-lab/Qwen3.5-9B-DFlash", 2600}}}},
    {{"qwen35", 64, 5120}, "3.8", "", {{{"z-lab/Qwen3.8-27B-DFlash2", 3900}}}},
    {{"qwen35", 64, 5120}, "3.6", "", {{{"z-lab/Qwen3.6-27B-DFlash", 3500}}}},
    {{"qwen35", 64, 5120}, "3.5", "", {{{"z-lab/Qwen3.5-27B-DFlash", 4300}}}},
    {{"qwen35moe", 40, 2048}, "3.6", "", {{{"z-lab/Qwen3.6-35B-A3B-DFlash", 950}}}},
    {{"qwen35moe", 40, 2048}, "3.5", "", {{{"z-lab/Qwen3.5-35B-A3B-DFlash", 950}}}},
    {{"qwen35moe", 48, 3072}, "3.5", "", {{{"z-lab/Qwen3.5-122B-A10B-DFlash", 1600}}}},

    {{"deepseek2", 47, 2048}, "glm 4.7", "", {{{"thoughtworks/GLM-4.7-Flash-Eagle3", 300}}}},
    {{"deepseek2", 61, 7168}, "kimi 2.6", "", {{{"z-lab/Kimi-K2.6-DFlash", 7000}}}},
    {{"deepseek2", 61, 7168}, "kimi 2.5", "", {{{"z-lab/Kimi-K2.5-DFlash", 7000}}}},
    {{"lfm2", 16, 2048}, "2.5 instruct", "", {{{"LiquidAI/LFM2.5-1.2B-Instruct-DSpark", 600}}}},
    {{"lfm2", 30, 2048}, "2.5", "vl", {{{"LiquidAI/LFM2.5-2.6B-DSpark", 660}}}},
    {{"lfm2moe", 24, 2048}, "2.5", "", {{{"LiquidAI/LFM2.5-8B-A1B-DSpark", 660}}}},
    {{"muse-glimmer", 52, 6656}, "", "", {{{"meta-models/Muse-Glimmer-30B-assistant", 5100}}}},
    {{"nemotron_h_moe", 88, 4096}, "super", "",
                                            {{{"RedHatAI/NVIDIA-Nemotron-3-Super-120B-A12B-speculator.dflash", 3000}}}},
});
// clang-format on

constexpr KnownDrafter kSmallQwen2{"Qwen/Qwen2.5-0.5B-Instruct", 990};
constexpr KnownDrafter kSmallQwen3{"Qwen/Qwen3-0.6B", 1500};
constexpr KnownDrafter kSmallQwen35{"Qwen/Qwen3.5-0.8B", 1750};
constexpr KnownDrafter kSmallGemma3{"google/gemma-3-270m-it", 540};

// A relative suits every release and fine-tune of a shape, and pays when it is about a tenth of the target or less.
struct Relative {
  Shape shape;
  int vocabulary;
  KnownDrafter drafter;
};

constexpr auto kRelatives = std::to_array<Relative>({
    {{"llama", 24, 2048}, 49152, kGeneralDrafter},    // SmolLM2-1.7B
    {{"qwen2", 28, 3584}, 152064, kSmallQwen2},       // Qwen2.5-7B
    {{"qwen2", 48, 5120}, 152064, kSmallQwen2},       // 14B
    {{"qwen2", 64, 5120}, 152064, kSmallQwen2},       // 32B
    {{"qwen2", 80, 8192}, 152064, kSmallQwen2},       // 72B
    {{"qwen3", 36, 4096}, 151936, kSmallQwen3},       // Qwen3-8B
    {{"qwen3", 40, 5120}, 151936, kSmallQwen3},       // 14B
    {{"qwen3", 64, 5120}, 151936, kSmallQwen3},       // 32B
    {{"qwen3moe", 94, 4096}, 151936, kSmallQwen3},    // 235B-A22B
    {{"qwen35", 64, 5120}, 248320, kSmallQwen35},     // Qwen3.5-27B
    {{"qwen35moe", 48, 3072}, 248320, kSmallQwen35},  // 122B-A10B
    {{"qwen35moe", 60, 4096}, 248320, kSmallQwen35},  // 397B-A17B
    {{"gemma3", 48, 3840}, 262144, kSmallGemma3},     // Gemma 3 12B
    {{"gemma3", 62, 5376}, 262144, kSmallGemma3},     // 27B
});

// "Qwen3.6-27B.Q8_0.gguf" has qwen, 3.6, 27b, q, 8, 0 and gguf.
void add_words(std::string_view text, std::set<std::string>& words) {
  const auto is_digit = [&](size_t at) { return at < text.size() && text[at] >= '0' && text[at] <= '9'; };
  std::string word;
  for (size_t at = 0; at <= text.size(); ++at) {
    const char lower = at < text.size() ? static_cast<char>(text[at] | 0x20) : ' ';
    const bool is_letter = lower >= 'a' && lower <= 'z';
    const bool is_point = at > 0 && at < text.size() && text[at] == '.' && is_digit(at - 1) && is_digit(at + 1);
    const bool starts_number = is_digit(at) && !word.empty() && word.back() >= 'a';
    if (!word.empty() && (starts_number || !(is_letter || is_point || is_digit(at))))
      words.insert(std::exchange(word, {}));
    if (is_letter || is_point || is_digit(at)) word += is_letter ? lower : text[at];
  }
}

}  // namespace

std::vector<KnownDrafter> published_drafters(const ModelIdentity& model) {
  std::set<std::string> words;
  for (const std::string& name : model.names) add_words(name, words);
  if (words.contains("base") || words.contains("pt")) return {};  // all were trained on a chat model's replies
  for (const std::string& name : model.base_names) add_words(name, words);
  if (model.is_for_chat) words.insert("it");

  for (const Release& release : kReleases) {
    std::set<std::string> needed, forbidden;
    add_words(release.needs, needed);
    add_words(release.unless, forbidden);
    const auto is_said = [&](const std::string& word) { return words.contains(word); };
    if (!release.shape.fits(model) || !std::ranges::all_of(needed, is_said) || std::ranges::any_of(forbidden, is_said))
      continue;
    return {release.drafters.begin(), std::ranges::find(release.drafters, 0, &KnownDrafter::megabytes)};
  }
  return {};
}

const KnownDrafter* small_relative(const ModelIdentity& model) {
  constexpr int kMaxPadding = 512;
  for (const Relative& relative : kRelatives) {
    if (relative.shape.fits(model) && std::abs(model.vocabulary - relative.vocabulary) <= kMaxPadding)
      return &relative.drafter;
  }
  return nullptr;
}

}  // namespace hunch
