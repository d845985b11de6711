#include "server/http/outbox.h"

#include "server/refusal.h"

namespace hunch::server {

Outbox::Outbox(HttpRequest request, Share body_share, size_t max_unsent, std::function<void(Urgency)> wake)
    : request_(std::move(request)),
      body_share_(std::move(body_share)),
      max_unsent_(max_unsent),
      wake_(std::move(wake)) {}

std::shared_ptr<Exchange> Outbox::lend(const std::shared_ptr<Outbox>& outbox) {
  return {outbox.get(), [outbox](Exchange* /*same*/) {
            if (outbox->is_unfinished()) outbox->respond(Refusal(500, "the request was left unanswered").response());
          }};
}

void Outbox::respond(HttpResponse response) {
  const std::lock_guard lock(mutex_);
  if (is_at(Stage::unanswered)) {
    contents_.response = std::move(response);
    advance(Stage::whole);
  } else if (is_at(Stage::streaming)) {
    advance(Stage::broken);  // It is too late for a status. The missing last chunk tells the client.
  }
}

void Outbox::start_stream(std::string ping) {
  const std::lock_guard lock(mutex_);
  if (!is_at(Stage::unanswered)) return;
  contents_.ping = std::move(ping);
  advance(Stage::streaming);
}

void Outbox::send(std::string bytes) {
  if (bytes.empty()) return;
  const std::lock_guard lock(mutex_);
  if (!is_at(Stage::streaming)) return;
  if (contents_.events.size() > max_unsent_) {
    is_gone_ = true;
    return advance(Stage::broken);
  }
  contents_.events += bytes;
  if (!std::exchange(has_woken_, true)) wake_(Urgency::soon);
}

void Outbox::end_stream() {
  const std::lock_guard lock(mutex_);
  if (is_at(Stage::streaming)) advance(Stage::whole);
}

void Outbox::note(std::string_view words) {
  const std::lock_guard lock(mutex_);
  note_ = words;
}

std::string Outbox::take_note() {
  const std::lock_guard lock(mutex_);
  return std::move(note_);
}

void Outbox::release_body(size_t still_counted) {
  std::string().swap(request_.body);
  body_share_.shrink_to(still_counted);
}

Outbox::Contents Outbox::take() {
  const std::lock_guard lock(mutex_);
  has_woken_ = false;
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

void Outbox::advance(Stage stage) {
  contents_.stage = stage;
  has_woken_ = true;
  wake_(Urgency::now);
}

}  // namespace hunch::server
