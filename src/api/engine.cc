#include "hunch/engine.h"

#include <set>

#include "api/backend_choice.h"
#include "api/model_parts.h"
#include "backends/local_stage.h"
#include "base/error.h"
#include "engine/scheduler.h"
#include "speculate/drafters/ngram_drafter.h"
#include "speculate/drafters/suffix_drafter.h"

namespace hunch {
namespace {

Speculator make_speculator(const EngineOptions& options) {
  const std::vector<std::string> names = options.drafters.value_or(std::vector<std::string>{"ngram", "suffix"});
  std::vector<std::unique_ptr<Drafter>> drafters;
  for (const std::string& name : std::set(names.begin(), names.end())) {
    if (name == "ngram") {
      drafters.push_back(std::make_unique<NgramDrafter>());
    } else if (name == "suffix") {
      drafters.push_back(std::make_unique<SuffixDrafter>());
    } else {
      fail(ErrorKind::invalid_argument, "there is no drafter '{}'; the drafters are ngram and suffix", name);
    }
  }
  return Speculator(std::move(drafters));
}

Scheduler make_scheduler(const Model& model, const EngineOptions& options, Backend& backend) {
  if (options.context < 0 || options.context > LocalStage::kMaxLength) {
    fail(ErrorKind::invalid_argument, "the context must be from 0 (the model's) to {}, not {}", LocalStage::kMaxLength,
         options.context);
  }
  Speculator speculator = make_speculator(options);  // first, so that a wrong name is reported before the weights load
  const text::Tokenizer& tokenizer = model.parts().tokenizer;
  TokenTable table{.size = tokenizer.size(),
                   .piece = [&tokenizer](Token token) { return tokenizer.piece(token); },
                   .ends_generation = [&tokenizer](Token token) { return tokenizer.ends_generation(token); }};
  return {Target::compile(*model.parts().architecture, backend), std::move(table), std::move(speculator),
          options.context == 0 ? model.context_length() : options.context};
}

}  // namespace

struct Engine::Impl {
  Impl(const Model& source, const EngineOptions& options)
      : model(source), backend(BackendChoice(options).make()), scheduler(make_scheduler(model, options, *backend)) {}

  Model model;
  std::unique_ptr<Backend> backend;
  Scheduler scheduler;
};

Engine::Engine(const Model& model, const EngineOptions& options) : impl_(std::make_unique<Impl>(model, options)) {}
Engine::Engine(Engine&&) noexcept = default;
Engine& Engine::operator=(Engine&&) noexcept = default;
Engine::~Engine() = default;

Reply Engine::generate(Request request) {
  const RequestId id = submit(std::move(request));
  while (true) {
    if (std::optional<Reply> reply = take_reply(id)) return std::move(*reply);
    step();
  }
}

RequestId Engine::submit(Request request) { return impl_->scheduler.submit(std::move(request)); }
bool Engine::step() { return impl_->scheduler.step(); }
void Engine::cancel(RequestId id) { impl_->scheduler.cancel(id); }
std::optional<Reply> Engine::take_reply(RequestId id) { return impl_->scheduler.take_reply(id); }
int Engine::context() const { return impl_->scheduler.context(); }

}  // namespace hunch
