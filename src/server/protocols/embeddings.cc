// OpenAI's /v1/embeddings, llama.cpp's /embedding, and Ollama's /api/embed and /api/embeddings.

#include <fmt/core.h>
#include <openssl/evp.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>

#include "base/exact_math.h"
#include "base/stopwatch.h"
#include "server/passages.h"
#include "server/protocols/ollama_fields.h"
#include "server/routes.h"
#include "server/unsupported_fields.h"

namespace hunch::server {
namespace {

constexpr Unsupported kUnsupportedForEmbeddings[] = {
    {"stream", "vectors come in one reply"},
    {"task", "use 'input_type' or 'prompt_name'"},
    {"instruction", "use 'prompt_name', or put it before each text"},
    {"output_dimension", "use 'dimensions'"},
    {"late_chunking", "each text is read by itself"},
};

// llama.cpp's `embd_normalize`. Any other value p stands for the p-norm.
constexpr int kNoNorm = -1, kInt16Norm = 0, kEuclideanNorm = 2;

struct VectorForm {
  int norm = kEuclideanNorm;
  bool is_base64 = false;
};

// For a norm that the engine does not apply itself.
std::vector<float> scaled_to_norm(std::vector<float> vector, int norm) {
  constexpr double kInt16Range = 32760;  // llama.cpp's
  double largest = 0;
  for (const float value : vector) largest = std::max<double>(largest, std::abs(value));
  if (largest == 0) return vector;
  double divisor = largest / kInt16Range;
  if (norm != kInt16Norm) {
    double sum = 0;  // relative to the largest, so that no power overflows
    for (const float value : vector) sum += value == 0 ? 0 : exact::exp(norm * exact::log(std::abs(value) / largest));
    divisor = largest * exact::exp(exact::log(sum) / norm);
  }
  for (float& value : vector) value = static_cast<float>(value / divisor);
  return vector;
}

void append_base64(std::span<const float> vector, std::string& text) {
  static_assert(std::endian::native == std::endian::little);
  const size_t start = text.size(), size = (vector.size_bytes() + 2) / 3 * 4;
  text.resize(start + size + 1);  // OpenSSL adds a null
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(&text[start]), reinterpret_cast<const unsigned char*>(vector.data()),
                  static_cast<int>(vector.size_bytes()));
  text.pop_back();
}

void append_vector(const std::vector<float>& given, VectorForm form, std::string& text) {
  const std::vector<float> vector =
      form.norm == kNoNorm || form.norm == kEuclideanNorm ? given : scaled_to_norm(given, form.norm);
  text += form.is_base64 ? '"' : '[';
  if (form.is_base64) {
    append_base64(vector, text);
  } else {
    for (const float& value : vector) {
      if (&value != vector.data()) text += ',';
      append_float(value, text);
    }
  }
  text += form.is_base64 ? '"' : ']';
}

// Appends an object that has these members, and then `key` with what `append_value` writes. As a tree of JSON values,
// a vector would take four times its memory, and be written with the digits of doubles.
void append_with_member(const Json& members, std::string_view key, std::string& text,
                        const std::function<void()>& append_value) {
  text += write_json(members);
  text.pop_back();
  text += fmt::format("{}\"{}\":", members.empty() ? "" : ",", key);
  append_value();
  text += '}';
}

void append_list(size_t count, std::string& text, const std::function<void(size_t index)>& append_item) {
  text += '[';
  for (size_t index = 0; index < count; ++index) {
    if (index > 0) text += ',';
    append_item(index);
  }
  text += ']';
}

// llama.cpp's own form has a list of vectors for each input, since it can give one for each token.
void append_embedding_items(const PassageResults& results, VectorForm form, bool is_openai, std::string& text) {
  append_list(results.vectors.size(), text, [&](size_t index) {
    Json item = {{"index", index}};
    if (is_openai) item["object"] = "embedding";
    if (results.lost_tokens[index] > 0) item["truncated_tokens"] = results.lost_tokens[index];
    append_with_member(item, "embedding", text, [&] {
      if (!is_openai) text += '[';
      append_vector(results.vectors[index], form, text);
      if (!is_openai) text += ']';
    });
  });
}

int read_dimensions(const Visit& visit) {
  const Field field = visit.body["dimensions"];
  const int most = embedding_info(visit.served.model).dimensions, dimensions = field.count().value_or(most);
  if (dimensions < 1 || dimensions > most) field.refuse(fmt::format("must be from 1 to {}", most));
  return dimensions;
}

VectorForm read_vector_form(const Visit& visit) {
  const Field& body = visit.body;
  const std::string format = body["encoding_format"].string().value_or("float");
  if (format != "float" && format != "base64") body["encoding_format"].refuse(R"(must be "float" or "base64")");
  int norm = visit.served.settings.embedding_norm;
  if (const std::optional<bool> normalizes = body["normalize"].boolean()) norm = *normalizes ? kEuclideanNorm : kNoNorm;
  norm = body["embd_normalize"].count().value_or(norm);
  if (norm < kNoNorm) body["embd_normalize"].refuse("must be -1 or more");
  return {norm, format == "base64"};
}

std::vector<Token> read_token_ids(const Field& input) {
  std::vector<Token> tokens;
  for (const Json& id : input.json()) {
    if (!id.is_number_integer() || id < 0 || id > INT32_MAX) input.refuse("must be a string, or a list of token ids");
    tokens.push_back(id.get<Token>());
  }
  return tokens;
}

// With llama.cpp's `content`, or OpenAI's `input`. As in llama-server, the first always gets llama.cpp's form.
void embed_inputs(const Visit& visit, bool is_openai_path) {
  const Field& body = visit.body;
  refuse_unsupported(body, kUnsupportedForEmbeddings);
  const Field given = body.first_of({"input", "content"}).required();
  const Json& json = given.json();
  const bool is_batch = json.is_array() && (json.empty() || !json[0].is_number());
  const bool is_openai = is_openai_path && body["input"];
  const bool takes_ids = body["model_token_ids"].boolean().value_or(!body["input"]);
  const PassageOptions options = read_passage_options(visit);
  const VectorForm form = read_vector_form(visit);

  const auto make = [&](const Field& input) {
    if (!input.json().is_array()) return passage_of(visit.served.model, input.text(), options);
    const std::vector<Token> tokens = read_token_ids(input);
    if (!takes_ids) {
      input.refuse(
          "holds token ids, which may be of OpenAI's vocabulary and would then give a meaningless vector: send text "
          "(in LangChain, set check_embedding_ctx_length=False), or add \"model_token_ids\": true if they are this "
          "model's own");
    }
    if (options.prompt_name) input.refuse("holds token ids, before which no prompt is put");
    return passage_of(visit.served.model, tokens, options);
  };
  Request request{.passages = read_passages(given, is_batch ? given.items() : std::vector{given}, 0, make),
                  .dimensions = read_dimensions(visit),
                  .normalizes = form.norm == kEuclideanNorm};
  answer_passages(visit, std::move(request), [=](const PassageResults& results, std::string& text) {
    const auto append_items = [&] { append_embedding_items(results, form, is_openai, text); };
    if (!is_openai) return append_items();
    Json head = {{"object", "list"},
                 {"model", results.model},
                 {"usage", {{"prompt_tokens", results.tokens}, {"total_tokens", results.tokens}}}};
    if (results.has_truncated()) head["truncated"] = true;
    append_with_member(head, "data", text, append_items);
  });
}

// Without passages if there are no inputs.
Request ollama_request(const Visit& visit, const Field& given, std::span<const Field> inputs) {
  PassageOptions options = read_passage_options(visit);
  options.max_tokens = std::min(options.max_tokens, read_ollama_context(visit));
  if (inputs.empty()) return {};
  const auto make = [&](const Field& input) { return passage_of(visit.served.model, input.text(), options); };
  return {.passages = read_passages(given, inputs, 0, make),
          .dimensions = visit.body["dimensions"].count() == 0 ? 0 : read_dimensions(visit)};
}

void note_ollama_truncation(const PassageResults& results, Json& head) {
  if (results.has_truncated()) head.update({{"truncated", true}, {"truncated_tokens", results.lost_tokens}});
}

int64_t nanoseconds_of(const Stopwatch& watch) { return std::llround(watch.milliseconds() * 1e6); }

void embed_for_ollama(const Visit& visit, const Stopwatch& since_arrival) {
  const int64_t load_duration = nanoseconds_of(since_arrival);
  const Field input = visit.body["input"];
  const bool is_one = input && !input.json().is_array() && !input.is_empty_string();
  Request request = ollama_request(visit, input,
                                   is_one                    ? std::vector{input}
                                   : input.json().is_array() ? input.items()
                                                             : std::vector<Field>());
  if (request.passages.empty())
    return respond(visit, {{"model", visit.served.settings.name}, {"embeddings", Json::array()}});
  request.normalizes = true;
  answer_passages(visit, std::move(request), [=](const PassageResults& results, std::string& text) {
    Json head = {{"model", results.model},
                 {"total_duration", nanoseconds_of(since_arrival)},
                 {"load_duration", load_duration},
                 {"prompt_eval_count", results.tokens}};
    note_ollama_truncation(results, head);
    append_with_member(head, "embeddings", text, [&] {
      append_list(results.vectors.size(), text, [&](size_t index) { append_vector(results.vectors[index], {}, text); });
    });
  });
}

// The older route, whose vector is normalised only if the model itself does that.
void embed_prompt_for_ollama(const Visit& visit) {
  const Field prompt = visit.body["prompt"];
  Request request = ollama_request(visit, prompt, std::span(&prompt, prompt && !prompt.is_empty_string() ? 1 : 0));
  if (request.passages.empty()) return respond(visit, {{"embedding", Json::array()}});
  answer_passages(visit, std::move(request), [](const PassageResults& results, std::string& text) {
    Json head = Json::object();
    note_ollama_truncation(results, head);
    append_with_member(head, "embedding", text, [&] { append_vector(results.vectors[0], {}, text); });
  });
}

void with_ollama_embedder(const Arrival& arrival, std::function<void(const Visit&)> run) {
  const std::optional<KeepAlive> keep_alive = read_keep_alive(arrival.body()["keep_alive"]);
  arrival.with_model(find_ollama_model(arrival, Purpose::embedding), Purpose::embedding, std::move(run), keep_alive);
}

}  // namespace

void openai_embeddings(const Visit& visit) { embed_inputs(visit, /*is_openai_path=*/true); }

void llama_embeddings(const Visit& visit) { embed_inputs(visit, /*is_openai_path=*/false); }

// With the other route's field, Ollama would answer with no vector at all.
void ollama_embed(const Arrival& arrival) {
  const Field body = arrival.body();
  if (!body["input"] && body["prompt"]) body["prompt"].refuse("belongs to /api/embeddings: here it is 'input'");
  with_ollama_embedder(arrival, [since = Stopwatch()](const Visit& visit) { embed_for_ollama(visit, since); });
}

void ollama_embeddings(const Arrival& arrival) {
  const Field body = arrival.body();
  if (!body["prompt"] && body["input"]) body["input"].refuse("belongs to /api/embed: here it is 'prompt'");
  with_ollama_embedder(arrival, embed_prompt_for_ollama);
}

}  // namespace hunch::server
