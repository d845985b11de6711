// The input is a byte for the route, a byte for the template and the reply, and the body of a request. The route must
// refuse it as the client's fault, or else answer exactly once, in JSON.

#include <cstdlib>
#include <utility>

#include "server/memory/budget.h"
#include "server/routes.h"
#include "support/random_model.h"
#include "support/scripted_generator.h"
#include "text/tiny_vocabulary.h"

namespace {

using namespace hunch;
using namespace hunch::server;

constexpr void (*kRoutes[])(const Visit&) = {chat_completions, completions,  apply_template, responses,
                                             messages,         count_tokens, completion,     infill,
                                             tokenize,         detokenize,   props,          slots};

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
  explicit CheckedExchange(std::string_view body) : request_{.method = "POST", .body = std::string(body)} {}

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
    expect(state == State::streaming && bytes.ends_with("\n\n"));
    for (size_t start = 0, end = 0; (end = bytes.find('\n', start)) != std::string::npos; start = end + 1) {
      const std::string_view line = bytes.substr(start, end - start);
      if (line.starts_with("data: {")) {
        expect(!Json::parse(line.substr(6)).contains("error"));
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

// The vocabulary has the markers of /infill.
Model tiny_model() {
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
  };
  const auto path = std::filesystem::temp_directory_path() / fresh_id("hunch-fuzz-");
  model.write(path);
  Model opened(path);
  std::filesystem::remove(path);
  return opened;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const Model model = tiny_model();
  static const Tokenizer tokenizer(model);
  static test::ScriptedGenerator generator(tokenizer, 4096, test::ScriptedGenerator::Playing::within_submit);
  static const Served served[] = {{model, tokenizer, ChatFormat(model, kTemplateWithTools), generator},
                                  {model, tokenizer, ChatFormat(model), generator}};
  if (size < 2) return 0;
  generator.set_script(kScripts[data[1] / 2 % std::size(kScripts)]);
  const auto exchange =
      std::make_shared<CheckedExchange>(std::string_view(reinterpret_cast<const char*>(data + 2), size - 2));
  try {
    const Json body = read_json(exchange->request().body);
    if (!body.is_object()) return 0;
    kRoutes[data[0] % std::size(kRoutes)]({served[data[1] % 2], exchange, "", Field(body)});
    expect(exchange->state == CheckedExchange::State::answered);
  } catch (const std::runtime_error& error) {  // any other exception is a finding
    expect_clients_fault(Refusal::from(error).status());
    expect(exchange->state == CheckedExchange::State::fresh);
  }
  return 0;
}
