// The real server with scripted replies, for tests/cli/servers.py: scripted_server MODEL OPTIONS_JSON
// It prints its address, and then answers each JSON line of standard input with one that describes the latest request.

#include <iostream>

#include "server/fields.h"
#include "server/server.h"
#include "support/one_model.h"
#include "support/scripted_generator.h"

namespace {

using namespace hunch;
using server::Field;
using server::Json;

std::vector<std::string> strings(const Field& list) {
  std::vector<std::string> result;
  for (const Field& item : list.items()) result.push_back(item.text());
  return result;
}

test::Script read_script(const Field& given) {
  test::Script script{.delay = std::chrono::milliseconds(given["delay_ms"].count().value_or(0)),
                      .hold_at = given["hold_at"].count(),
                      .error = given["error"].string(),
                      .refusal = given["refusal"].count(),
                      .loops = given["loops"].boolean().value_or(false),
                      .cached_tokens = given["cached_tokens"].count().value_or(0)};
  for (const Field& piece : given["pieces"].items()) {
    std::string bytes;
    for (const Json& byte : piece["bytes"].json()) bytes += static_cast<char>(byte.get<int>());
    script.pieces.push_back({bytes, piece["drafter"].text()});
  }
  return script;
}

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json describe(const test::ScriptedGenerator::Seen& seen, const Tokenizer& tokenizer) {
  constexpr const char* kReasons[] = {"stop", "length", "cancelled", "loop"};
  const Request& request = seen.request;
  const Sampling& sampling = request.sampling;
  Json biases = Json::object();
  for (const auto& [token, bias] : sampling.logit_bias) biases[std::to_string(token)] = bias;  // a ban becomes null
  return {{"prompt", tokenizer.decode(request.prompt)},
          {"tokens", request.prompt},
          {"temperature", sampling.temperature},
          {"top_k", sampling.top_k},
          {"top_p", sampling.top_p},
          {"min_p", sampling.min_p},
          {"repeat_penalty", sampling.repeat_penalty},
          {"frequency_penalty", sampling.frequency_penalty},
          {"presence_penalty", sampling.presence_penalty},
          {"penalty_window", sampling.penalty_window},
          {"logit_bias", biases},
          {"seed", or_null(request.seed)},
          {"max_tokens", or_null(request.max_tokens)},
          {"stop", request.stop},
          {"top_logprobs", request.top_logprobs},
          {"speculate", request.speculate},
          {"prediction", request.prediction},
          {"is_constrained", request.constraint != nullptr},
          {"stop_loops", request.stop_loops},
          {"reuse_prefix", request.reuse_prefix},
          {"tenant", request.tenant},
          {"finish_reason", seen.finish_reason ? Json(kReasons[static_cast<int>(*seen.finish_reason)]) : Json()}};
}

void serve(const char* path, const Field& options) {
  const Model model(path);
  const Tokenizer tokenizer(model);
  test::ScriptedGenerator generator(tokenizer, options["context"].count().value_or(1 << 16),
                                    test::ScriptedGenerator::Playing::on_threads);
  const server::Served served{model,
                              tokenizer,
                              ChatFormat(model, options["template"].string()),
                              generator,
                              {.name = "scripted",
                               .path = path,
                               .max_tokens = options["max_tokens"].count(),
                               .template_kwargs_json = options["template_kwargs"].string().value_or(""),
                               .reasoning = options["reasoning"].boolean()}};
  const std::vector<std::string> keys = strings(options["api_keys"]);
  server::OneModel catalog(served);
  server::Server server({.port = 0,
                         .api_keys = {keys.begin(), keys.end()},
                         .ping_interval = std::chrono::milliseconds(options["ping_ms"].count().value_or(50))});
  server.serve(catalog);
  std::cout << server.url() << std::endl;

  for (std::string line; std::getline(std::cin, line);) {
    const Json json = server::read_json(line);
    const Field command(json);
    if (command["script"]) generator.set_script(read_script(command["script"]));
    if (command["release"]) generator.release();
    const auto seen = generator.seen();
    std::cout << server::write_json(seen ? describe(*seen, tokenizer) : Json()) << std::endl;
  }
  generator.stop();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: scripted_server MODEL OPTIONS_JSON");
  const Json options = server::read_json(argv[2]);
  serve(argv[1], Field(options));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
