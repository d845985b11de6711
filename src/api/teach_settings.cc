#include "api/teach_settings.h"

#include <algorithm>
#include <locale>
#include <sstream>

#include "api/model_parts.h"
#include "base/error.h"
#include "base/hash.h"
#include "hunch/chat.h"
#include "teach/openings.h"

namespace hunch {
namespace {

uint64_t hash_of_model(const Model& model) {
  uint64_t hash = hash_bytes(ChatFormat(model).source());
  for (Token token = 0; token < model.vocabulary_size(); ++token)
    hash = hash_bytes(model.parts().tokenizer.piece(token), hash);
  std::string chunk;
  for (const gguf::Tensor& tensor : model.parts().file.tensors()) {
    for (uint64_t done = 0; done < tensor.bytes(); done += chunk.size()) {
      chunk.resize(std::min<uint64_t>(tensor.bytes() - done, 1 << 20));
      tensor.file->read(tensor.offset + done, std::as_writable_bytes(std::span(chunk)));
      hash = hash_bytes(chunk, hash);
    }
  }
  return hash;
}

std::string describe_lessons(const std::vector<Lesson>& lessons) {
  if (lessons.empty()) return fmt::format("the model's own (hash {:016x})", teach::hash_of_openings());
  uint64_t hash = 0;
  for (const Lesson& lesson : lessons) {
    hash = hash_bytes(lesson.category, hash + lesson.messages.size());
    for (const auto& [role, content] : lesson.messages) hash = hash_bytes(content, hash_bytes(role, hash));
    for (const std::string& turn : lesson.turns) hash = hash_bytes(turn, hash);
  }
  return fmt::format("{} given (hash {:016x})", lessons.size(), hash);
}

std::string describe_sampling(const Sampling& sampling) {
  std::string text =
      fmt::format("temperature {}, top-k {}, top-p {}, min-p {}, penalties {} {} {} over {}", sampling.temperature,
                  sampling.top_k, sampling.top_p, sampling.min_p, sampling.repeat_penalty, sampling.frequency_penalty,
                  sampling.presence_penalty, sampling.penalty_window);
  for (const auto& [token, bias] : sampling.logit_bias) text += fmt::format(", {}{:+}", token, bias);
  return text;
}

}  // namespace

Sampling default_sampling_of_job(const std::filesystem::path& folder, const Model& model) {
  Sampling defaults = model.sampling_defaults();
  if (describe_sampling(defaults) == describe_sampling({})) return defaults;
  // The reverse of describe_sampling, for the values that a model can state.
  std::istringstream in(teach::recorded_setting(folder, "the sampling"));
  in.imbue(std::locale::classic());
  Sampling job = defaults;
  std::string word;
  char comma = 0;
  in >> word >> job.temperature >> comma >> word >> job.top_k >> comma >> word >> job.top_p >> comma >> word >> job.min_p >>
      comma >> word >> job.repeat_penalty >> word >> word >> word >> job.penalty_window;
  return in ? job : defaults;
}

teach::JobSettings job_settings(const Model& model, const TeachOptions& options) {
  const auto name = [](CacheType type) { return type == CacheType::f16 ? "f16" : "q8_0"; };
  return {
      {"the model", fmt::format("hash {:016x}", hash_of_model(model))},
      {"the prompts", describe_lessons(options.lessons)},
      {"the sampling", describe_sampling(options.sampling)},
      {"the seed", std::to_string(options.seed)},
      {"the token limit", std::to_string(options.max_tokens)},
      {"the context", std::to_string(options.engine.context)},
      {"the cache types", fmt::format("{} and {}", name(options.engine.key_cache), name(options.engine.value_cache))}};
}

}  // namespace hunch
