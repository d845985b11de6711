// The input is a byte for the route, a byte for the model and the reply, and the body of a request. The route must
// refuse it as the client's fault, or else answer exactly once, in JSON.

#include <cstdlib>
#include <utility>

#include "fuzz/json_mutator.h"
#include "fuzz/scratch_folder.h"
#include "gguf/embedding_keys.h"
#include "hunch/hub.h"
#include "server/arrival.h"
#include "server/memory/budget.h"
#include "server/route_table.h"
#include "support/one_model.h"
#include "support/random_model.h"
#include "support/scripted_generator.h"
#include "text/tiny_vocabulary.h"

namespace {

using namespace hunch;
using namespace hunch::server;

constexpr const char* kPaths[] = {"/v1/chat/completions",
                                  "/v1/completions",
                                  "/apply-template",
                                  "/v1/responses",
                                  "/v1/messages",
                                  "/v1/messages/count_tokens",
                                  "/completion",
                                  "/infill",
                                  "/tokenize",
                                  "/detokenize",
                                  "/props",
                                  "/slots",
                                  "/api/chat",
                                  "/api/generate",
                                  "/api/show",
                                  "/api/delete",
                                  "/v1/embeddings",
                                  "/embedding",
                                  "/api/embed",
                                  "/api/embeddings",
                                  "/v1/rerank"};

constexpr const char* kTemplateWithTools =
    "{% if tools %}<|im_start|>system\n{{ tools | tojson }}<|im_end|>{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}"
    "{% for c in m.tool_calls %}<tool_call>\n"
    "{\"name\": \"{{ c.function.name }}\", \"arguments\": {{ c.function.arguments | tojson }}}\n</tool_call>"
    "{% endfor %}<|im_end|>{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

const test::Script kScripts[] = {
    {.pieces = {{"<think>"},
                {"why", "ngram"},
                {"</think>"},
                {"so\n"},
                {"<tool_call>\n", "suffix"},
                {R"({"name": "tide", "arguments": {"port":)", "suffix"},
                {"\"Brest\"}}\n</tool_call>"}}},
    {.pieces = {{"a\n"}, {"  b\xc3", "prediction"}, {"\xa9\xc3"}, {"'\n"}, {"c"}}},
    {.pieces = {{"<tool_call>\n"}, {R"({"name": "tide", "arguments": {"po)"}}, .loops = true},
    {},
};

void expect(bool condition) {
  if (!condition) std::abort();
}

void expect_clients_fault(int status) { expect(status < 500 || status == 501); }

class CheckedExchange final : public Exchange {
 public:
  CheckedExchange(std::string path, std::string_view body)
      : request_{.method = "POST", .path = std::move(path), .body = std::string(body)} {}

  enum class State { fresh, streaming, answered };
  State state = State::fresh;

  const HttpRequest& request() const override { return request_; }
  void respond(HttpResponse response) override {
    advance(State::fresh, State::answered);
    expect_clients_fault(response.status);
    expect(Json::accept(response.body));
  }
  void start_stream(std::string /*ping*/) override { advance(State::fresh, State::streaming); }
  void send(std::string_view bytes) override {
    const bool is_of_lines = is_ollama_path(request_.path);
    expect(state == State::streaming && (bytes.empty() || bytes.ends_with(is_of_lines ? "\n" : "\n\n")));
    for (size_t start = 0, end = 0; (end = bytes.find('\n', start)) != std::string::npos; start = end + 1) {
      const std::string_view line = bytes.substr(start, end - start);
      if (is_of_lines || line.starts_with("data: {")) {
        expect(!Json::parse(line.substr(is_of_lines ? 0 : 6)).contains("error"));
      } else {
        expect(line.empty() || line == "data: [DONE]" || line.starts_with("event: "));
      }
    }
  }
  void end_stream_with(std::string_view last_bytes) override {
    if (!last_bytes.empty()) send(last_bytes);
    advance(State::streaming, State::answered);
  }
  const std::shared_ptr<Reservation>& memory() const override { return memory_; }
  bool is_gone() const override { return false; }

 private:
  void advance(State from, State to) { expect(std::exchange(state, to) == from); }

  const HttpRequest request_;
  const std::shared_ptr<Reservation> memory_ =
      std::make_shared<Reservation>(std::make_shared<MemoryBudget>(size_t{1} << 30));
};

// Runs a request with passages to its end, within `submit`.
class InlineGenerator final : public Generator {
 public:
  explicit InlineGenerator(const Model& model) : engine_(model, {.threads = 1, .isa = Isa::scalar, .context = 32}) {}

  void submit_all(std::vector<Submission> submissions) override {
    for (const auto& [request, listener] : submissions) engine_.check(request);
    for (const auto& [request, listener] : submissions) listener->on_queued();
    for (auto& [request, listener] : submissions) listener->on_finish(engine_.generate(std::move(request)));
  }
  int context() const override { return engine_.context(); }
  EngineStatus status() const override { return engine_.status(); }

 private:
  Engine engine_;
};

// The vocabulary has the markers of /infill.
Model tiny_model(Purpose purpose, bool sees_images = false) {
  constexpr auto kControl = text::TokenType::control;
  const gguf::Metadata vocabulary = test::tiny_vocabulary("smollm", {},
                                                          {{"<|im_start|>", kControl},
                                                           {"<|im_end|>", kControl},
                                                           {"<|fim_prefix|>", kControl},
                                                           {"<|fim_suffix|>", kControl},
                                                           {"<|fim_middle|>", kControl}});
  test::RandomModel model{.layers = 1, .tied = true};
  model.edit = [&](gguf::Metadata& metadata, std::vector<gguf::TensorInfo>& tensors) {
    for (const auto& [key, value] : vocabulary.entries()) metadata.set(key, value);
    tensors[0].shape[1] += 3;
    if (purpose == Purpose::generation) return;
    using enum gguf::embedding_keys::PoolingType;
    metadata.set_u32("llama.pooling_type", static_cast<uint32_t>(purpose == Purpose::embedding ? mean : rank));
    if (purpose == Purpose::embedding) return;
    metadata.set_string(gguf::embedding_keys::kRerankTemplate, "{query}:{document}?");
    tensors.push_back(tensors[0]);
    tensors.back().name = "cls.output.weight";
    tensors.back().shape[1] = 2;
  };
  const auto path = test::scratch_folder() / fresh_id("model-");
  model.write(path);
  Modelfile modelfile;
  if (sees_images) {
    test::RandomVision{.text_width = model.width}.write(
        modelfile.projector.emplace(test::scratch_folder() / "encoder"));
  }
  return {path, {.offline = true}, {}, modelfile};
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  return test::JsonMutator(seed).mutate(data, size, max_size, /*prefix=*/2);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const Model model = tiny_model(Purpose::generation),
                     seer = tiny_model(Purpose::generation, /*sees_images=*/true),
                     embedder = tiny_model(Purpose::embedding), reranker = tiny_model(Purpose::reranking);
  static const Tokenizer tokenizer(model);
  static test::ScriptedGenerator generator(tokenizer, 4096, test::ScriptedGenerator::Playing::within_submit);
  static InlineGenerator embeds(embedder), reranks(reranker);
  static const Served served[] = {{seer, tokenizer, ChatFormat(seer, kTemplateWithTools), generator, {.name = "m"}},
                                  {model, tokenizer, ChatFormat(model), generator, {.name = "m"}},
                                  {embedder, tokenizer, ChatFormat(embedder), embeds, {.name = "m"}},
                                  {reranker, tokenizer, ChatFormat(reranker), reranks, {.name = "m"}}};
  if (size < 2) return 0;
  generator.set_script(kScripts[data[1] / 2 % std::size(kScripts)]);
  const std::string path = kPaths[data[0] % std::size(kPaths)];
  const Route& route = find_route("", path);
  OneModel catalog(served[path.find("embed") != std::string::npos ? 2 : path.ends_with("rerank") ? 3 : data[1] % 2]);
  const auto exchange =
      std::make_shared<CheckedExchange>(path, std::string_view(reinterpret_cast<const char*>(data + 2), size - 2));
  try {
    const Arrival arrival(catalog, exchange, "");
    route.receive != nullptr ? route.receive(arrival) : arrival.with_model("", route.purpose, route.run);
    expect(exchange->state == CheckedExchange::State::answered);
  } catch (const std::runtime_error& error) {  // any other exception is a finding
    expect_clients_fault(Refusal::from(error).status());
    expect(exchange->state == CheckedExchange::State::fresh);
  }
  return 0;
}
