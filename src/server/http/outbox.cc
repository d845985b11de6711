#include "server/http/outbox.h"

#include <new>
#include <utility>

#include "server/memory/meter.h"
#include "server/refusal.h"

namespace hunch::server {
namespace {

constexpr size_t kEventPieceBytes = 64 << 10;
constexpr size_t kMemoryOfEventByte = 2;  // since a growing string may be half empty

}  // namespace

Outbox::Outbox(HttpRequest request, Reservation& body_memory, const HttpLimits& limits,
               std::function<void(Urgency)> wake)
    : memory_(std::make_shared<Reservation>(limits.memory)),
      events_memory_(limits.memory),
      request_(std::move(request)),
      body_bytes_(body_memory.bytes()),
      max_unsent_(limits.unsent_bytes),
      wake_(std::move(wake)) {
  memory_->take_over(body_memory);
}

std::shared_ptr<Exchange> Outbox::lend(const std::shared_ptr<Outbox>& outbox) {
  static const Refusal unanswered(500, "the request was left unanswered");
  return {outbox.get(), [outbox](Exchange* /*same*/) {
            if (outbox->is_unfinished()) outbox->fail(unanswered);
          }};
}

void Outbox::respond(HttpResponse response) {
  if (respond_first(std::move(response))) return;
  const std::lock_guard lock(mutex_);
  if (is_at(Stage::streaming)) advance(Stage::broken);  // It is too late for a status. The missing last chunk tells.
}

bool Outbox::respond_first(HttpResponse response) {
  const std::lock_guard lock(mutex_);
  if (!is_at(Stage::unanswered)) return false;
  contents_.response = std::move(response);
  advance(Stage::whole);
  return true;
}

void Outbox::fail(const std::exception& error) noexcept {
  const Unmetered unmetered;
  try {
    respond(Refusal::from(error).response(request_.path));
  } catch (const std::exception&) {
    const std::lock_guard lock(mutex_);
    is_gone_ = true;
    if (wake_) advance(Stage::broken);
  }
}

void Outbox::start_stream(std::string ping) {
  const std::lock_guard lock(mutex_);
  if (!is_at(Stage::unanswered)) return;
  contents_.ping = std::move(ping);
  advance(Stage::streaming);
}

void Outbox::send(std::string_view bytes) {
  if (bytes.empty()) return;
  const Unmetered unmetered;
  const std::lock_guard lock(mutex_);
  if (!is_at(Stage::streaming)) return;
  if (waiting_bytes_ > max_unsent_) {
    is_gone_ = true;
    return advance(Stage::broken);
  }
  if (!events_memory_.try_add(kMemoryOfEventByte * bytes.size())) throw std::bad_alloc();
  append(bytes);
  if (!std::exchange(has_woken_, true)) wake_(Urgency::soon);
}

void Outbox::end_stream_with(std::string_view last_bytes) {
  const Unmetered unmetered;
  const std::lock_guard lock(mutex_);
  if (!is_at(Stage::streaming)) return;
  events_memory_.add(kMemoryOfEventByte * last_bytes.size());
  if (!last_bytes.empty()) append(last_bytes);
  advance(Stage::whole);
}

void Outbox::note(std::string_view words) {
  const Unmetered unmetered;
  const std::lock_guard lock(mutex_);
  note_ = words;
}

std::string Outbox::take_note() {
  const std::lock_guard lock(mutex_);
  return std::move(note_);
}

void Outbox::release_body() {
  std::string().swap(request_.body);
  memory_->remove(std::exchange(body_bytes_, 0));
}

Outbox::Contents Outbox::take() {
  const std::lock_guard lock(mutex_);
  has_woken_ = false;
  events_memory_.remove(kMemoryOfEventByte * std::exchange(taken_bytes_, std::exchange(waiting_bytes_, 0)));
  return std::exchange(contents_, {.stage = contents_.stage});
}

void Outbox::close(bool is_client_gone) {
  const std::lock_guard lock(mutex_);
  wake_ = nullptr;
  contents_ = {};
  if (is_client_gone) is_gone_ = true;
}

bool Outbox::is_unfinished() {
  const std::lock_guard lock(mutex_);
  return is_at(Stage::unanswered) || is_at(Stage::streaming);
}

void Outbox::append(std::string_view bytes) {
  std::vector<std::string>& pieces = contents_.events;
  if (pieces.empty() || pieces.back().size() + bytes.size() > kEventPieceBytes)
    pieces.emplace_back(bytes);
  else
    pieces.back() += bytes;
  waiting_bytes_ += bytes.size();
}

void Outbox::advance(Stage stage) {
  const Unmetered unmetered;
  contents_.stage = stage;
  has_woken_ = true;
  wake_(Urgency::now);
}

}  // namespace hunch::server
