#include "hunch/engine.h"

#include "runtime/engine_impl.h"

namespace hunch {

Engine::Engine(const Model& model, const EngineOptions& options)
    : impl_(model.purpose() == Purpose::generation ? open_generating_engine(model, options)
                                                   : open_embedding_engine(model, options)) {}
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

RequestId Engine::submit(Request request) { return impl_->submit(std::move(request)); }
void Engine::check(const Request& request) const { impl_->check(request); }
bool Engine::step() { return impl_->step(); }
void Engine::cancel(RequestId id) { impl_->cancel(id); }
std::optional<Reply> Engine::take_reply(RequestId id) { return impl_->take_reply(id); }
void Engine::share_memory(uint64_t cache_bytes, bool is_held) { impl_->share_memory(cache_bytes, is_held); }
int Engine::context() const { return impl_->context(); }
EngineStatus Engine::status() const { return impl_->status(); }
std::map<std::string, std::vector<Statistic>> Engine::drafter_statistics() const { return impl_->drafter_statistics(); }
void Engine::save() { impl_->save(); }

}  // namespace hunch
