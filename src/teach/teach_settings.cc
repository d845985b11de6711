#include "teach/teach_settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <locale>
#include <sstream>

#include "base/error.h"
#include "base/hash.h"
#include "hunch/chat.h"
#include "runtime/model_parts.h"
#include "teach/lesson_chat.h"
#include "teach/openings.h"

namespace hunch {
namespace {

uint64_t hash_of_model(const Model& model) {
  uint64_t hash = hash_bytes(ChatFormat(model).source());
  const Modelfile& modelfile = model.modelfile();
  if (!modelfile.system.empty()) hash = hash_bytes(modelfile.system, hash);
  for (const Message& message : modelfile.messages) hash = hash_bytes(message.content, hash_bytes(message.role, hash));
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

std::string describe_sampling(const Sampling& sampling) {
  std::string text =
      fmt::format("temperature {}, top-k {}, top-p {}, min-p {}, penalties {} {} {} over {}", sampling.temperature,
                  sampling.top_k, sampling.top_p, sampling.min_p, sampling.repeat_penalty, sampling.frequency_penalty,
                  sampling.presence_penalty, sampling.penalty_window);
  const bool penalises = sampling.frequency_penalty != 0 || sampling.presence_penalty != 0;
  if (penalises && !sampling.frequency_window) text += " of the reply";
  for (const auto& [token, bias] : sampling.logit_bias) text += fmt::format(", {}{:+}", token, bias);
  return text;
}

// What decides an answer, beside its prompt.
std::string describe_request(const Lesson& lesson, const TeachOptions& options) {
  Request request;
  apply_lesson_options(lesson, options, request);
  const Chat chat = lesson.details ? lesson.details->chat : Chat();
  return fmt::format("{}; {} {} {} {} [{}] [{}]; {} {} {} {} {} {}", describe_sampling(request.sampling),
                     request.seed.has_value(), request.seed.value_or(0), request.max_tokens.value_or(-1),
                     request.stop_loops, fmt::join(request.stop, "\n"), fmt::join(request.stop_tokens, " "),
                     static_cast<int>(chat.tool_choice.kind), chat.tool_choice.name, chat.parallel_tool_calls,
                     static_cast<int>(chat.output.kind), chat.output.source, chat.reasoning_budget);
}

std::string describe_chat(const Chat& chat) {
  return fmt::format("{}; {}; {}; {}; {}", chat.messages_json, chat.tools_json, chat.template_kwargs_json,
                     chat.documents_json, chat.add_generation_prompt);
}

// Empty if the details change nothing, as with a data set's own keys, so that such a job is the one without them.
std::string describe_details(const Lesson& lesson, const TeachOptions& options, const ChatFormat& format) {
  const Lesson plain{lesson.messages, lesson.turns};
  std::vector<Message> first_turn;
  if (!lesson.turns.empty()) first_turn.push_back({"user", lesson.turns[0]});
  std::string text = describe_request(lesson, options);
  const bool has_plain_request = text == describe_request(plain, options);
  text += describe_chat(lesson.details->chat);
  try {
    const Chat chat = lesson_chat(lesson, first_turn);
    const Chat plain_chat = lesson_chat(plain, first_turn);
    const bool is_plain = has_plain_request && (describe_chat(chat) == describe_chat(plain_chat) ||
                                                format.render(chat) == format.render(plain_chat));
    return is_plain ? "" : text;
  } catch (const Error&) {  // the teacher reports it, and skips the lesson
    return text;
  }
}

std::string describe_lessons(const Model& model, const TeachOptions& options) {
  const std::vector<Lesson>& lessons = options.lessons;
  if (lessons.empty()) return fmt::format("the model's own (hash {:016x})", teach::hash_of_openings());
  const ChatFormat format(model);
  uint64_t hash = 0;
  for (const Lesson& lesson : lessons) {
    hash = hash_bytes(lesson.category, hash + lesson.messages.size());
    for (const auto& [role, content] : lesson.messages) hash = hash_bytes(content, hash_bytes(role, hash));
    for (const std::string& turn : lesson.turns) hash = hash_bytes(turn, hash);
    const std::string details = lesson.details ? describe_details(lesson, options, format) : "";
    if (!details.empty()) hash = hash_bytes(details, hash);
  }
  return fmt::format("{} given (hash {:016x})", lessons.size(), hash);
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
  in >> word >> job.temperature >> comma >> word >> job.top_k >> comma >> word >> job.top_p >> comma >> word >>
      job.min_p >> comma >> word >> job.repeat_penalty >> word >> word >> word >> job.penalty_window;
  return in ? job : defaults;
}

teach::JobSettings job_settings(const Model& model, const TeachOptions& options) {
  return {{"the model", fmt::format("hash {:016x}", hash_of_model(model))},
          {"the prompts", describe_lessons(model, options)},
          {"the sampling", describe_sampling(options.sampling)},
          {"the seed", std::to_string(options.seed)},
          {"the token limit", std::to_string(options.max_tokens)},
          {"the context", std::to_string(options.engine.context)},
          {"the cache types",
           fmt::format("{} and {}", name_of(options.engine.key_cache), name_of(options.engine.value_cache))}};
}

}  // namespace hunch
