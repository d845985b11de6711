#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/system.h"
#include "cli/commands.h"
#include "cli/environment.h"
#include "cli/serve_options.h"
#include "cli/speculation.h"
#include "cli/stop_signal.h"
#include "cli/terminal.h"
#include "server/service.h"

namespace hunch::cli {
namespace {

// Leaves room for the rest of the process: connections, bodies, grammars and what the allocator holds back.
std::optional<uint64_t> default_memory_budget() {
  const std::optional<uint64_t> available = os::available_memory();
  if (!available) return std::nullopt;
  const uint64_t headroom = std::clamp(*available / 8, 128 * kMebibyte, 1024 * kMebibyte);
  return *available - std::min(headroom, *available / 2);
}

// What the flags say, checked before a download that a wrong one would waste.
struct Plan {
  explicit Plan(const ServeCommand& flags)
      : command(flags), engine(engine_options(flags)), source(chat_template(flags)), settings(reply_settings(flags)) {}

  const ServeCommand& command;
  EngineOptions engine;
  std::optional<std::string> source;  // of the chat template
  server::Settings settings;
};

// The model at work. Its members end in the order that they need: the engine's thread, then all that requests refer to.
class Service {
 public:
  explicit Service(Plan plan) {
    const ServeCommand& command = plan.command;
    const Model model = command.hf_repo ? open_like_llama_cpp(model_name(command)) : open_model(command.model);
    ChatFormat chat(model, plan.source);

    EngineOptions& options = plan.engine;
    if (!options.memory_budget && options.checks_memory) options.memory_budget = default_memory_budget();
    Engine& engine = engine_.emplace(model, with_speculation(options, command.speculation, model));
    warn_of_untrained_context(model, engine.context());

    server::Settings& settings = plan.settings;
    Sampling sampling = command.sampling.over(model.sampling_defaults());
    sampling.top_k = std::max(sampling.top_k, 0);  // llama-server takes -1 for "off"
    sampling.logit_bias = settings.sampling.logit_bias;
    engine.check({.prompt = {0}, .sampling = sampling});
    settings.sampling = sampling;

    const int asked = options.context > 0 ? options.context : model.context_length();
    summary_ =
        fmt::format("Serving {}: a context of {} tokens{}, {} at once, {}", settings.name, engine.context(),
                    engine.context() < asked ? fmt::format(" (memory is too short for {})", asked) : "",
                    options.slots == 1 ? "1 request" : fmt::format("{} requests", options.slots),
                    options.memory_budget ? fmt::format("a memory budget of {} MiB", *options.memory_budget / kMebibyte)
                                          : "no memory budget");
    generator_ = server::start_service(engine, options.slots);
    served_.emplace(server::Served{model, Tokenizer(model), std::move(chat), *generator_, std::move(settings)});
  }

  const server::Served& served() const { return *served_; }
  const std::string& summary() const { return summary_; }

  void stop_and_save() {
    generator_.reset();
    engine_->save();
  }

 private:
  std::string summary_;
  std::optional<Engine> engine_;
  std::optional<server::Served> served_;
  std::unique_ptr<server::Generator> generator_;
};

void drain(server::Server& server, std::chrono::seconds limit) {
  using Clock = std::chrono::steady_clock;
  server.start_draining();
  if (server.is_idle()) return;
  print_log_line(
      fmt::format("Stopping: open requests have {} s to finish. A second signal stops at once.", limit.count()));
  const Clock::time_point deadline = Clock::now() + limit;
  while (!server.is_idle()) {
    if (Clock::now() >= deadline) return print_log_line("The time is up: closing the open requests.");
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

}  // namespace

int execute(const ServeCommand& command) {
  std::signal(SIGPIPE, SIG_IGN);  // the server outlives a reader of its log
  StopSignal stop;
  override_hub_options(command.hf_token, command.offline);
  Plan plan(command);

  std::optional<Service> service;  // outlives the server, whose routes use it
  {
    server::Server server(server_options(command));
    print_notice(fmt::format("Listening on {}", server.url()));
    for (const std::string& warning : command.warnings) print_notice("Warning: " + warning);
    service.emplace(std::move(plan));

    stop.catch_one();
    print_notice(service->summary());
    server.serve(service->served());
    stop.wait();
    drain(server, std::chrono::seconds(command.drain_seconds));
  }
  service->stop_and_save();
  return 0;
}

}  // namespace hunch::cli
