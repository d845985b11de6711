#pragma once

#include "engine/mocks.h"

// Scripted models, and prompts for them.
namespace hunch::test {

using Script = ScriptedStage::Script;

// Text that never repeats itself, and that the last three tokens predict.
inline Token prose(const Tokens& path, uint64_t salt = 0) {
  for (const Token token : std::span(path).last(std::min<size_t>(path.size(), 3))) salt = mix_bits(salt + token + 1);
  return static_cast<Token>(salt % 250);
}

inline std::vector<float> writes_prose(const Tokens& path) { return favouring(prose(path)); }

inline Request greedy(const Tokens& prompt) {
  Request request;
  request.prompt = prompt;
  request.sampling.temperature = 0;
  return request;
}

inline Tokens prompt_of(int length) {
  Random random(length);
  Tokens prompt(length);
  for (Token& token : prompt) token = random.between(33, 126);
  return prompt;
}

inline int accepted_from(const Timings& timings, std::string_view drafter) {
  return std::ranges::find(timings.drafters, drafter, &DrafterShare::name)->accepted;
}

// Right for about this share of paths.
inline Script draft_model(double accuracy) {
  return [accuracy](const Tokens& path) {
    return favouring((prose(path) + (prose(path, 7) < 250 * accuracy ? 0 : 1)) % 250);
  };
}

// Continues a prompt of `prompt_size` tokens with `text`, and then with prose.
inline Script reciting(size_t prompt_size, const Tokens& text) {
  return [=](const Tokens& path) {
    return path.size() - prompt_size < text.size() ? favouring(text[path.size() - prompt_size]) : writes_prose(path);
  };
}

}  // namespace hunch::test
