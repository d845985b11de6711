#include "server/pool/model_store.h"

#include <fmt/core.h>

namespace hunch::server {

void ModelStore::pull(const std::string& name, const Reporter& reporter, const OnEnd& on_end) {
  constexpr int kMaxWaitingPulls = 16;
  std::call_once(started_, [this] { downloads_.emplace(1, int{kMaxWaitingPulls}); });
  const auto job = [this, name, reporter, on_end] {
    try {
      const std::optional<Refusal> failure = try_pull(name, reporter);
      directory_.note_change();
      on_end(failure);
    } catch (const std::exception&) {  // Memory is too short to answer, and the client sees its response break off.
    }
  };
  if (!downloads_ || !downloads_->try_run(job, /*is_large=*/false))
    throw Refusal(503, fmt::format("the server is at its limit of {} downloads that wait", kMaxWaitingPulls));
}

std::optional<Refusal> ModelStore::try_pull(const std::string& name, const Reporter& reporter) const {
  try {
    reporter.throw_if_cancelled();
    actions_.pull(name, reporter);
    return std::nullopt;
  } catch (const std::exception& error) {
    return Refusal::from(error);
  }
}

std::string ModelStore::remove(const std::string& name) {
  std::string listed = actions_.remove(name);
  directory_.note_change();
  return listed;
}

}  // namespace hunch::server
