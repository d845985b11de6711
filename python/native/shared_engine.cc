#include "shared_engine.h"

#include <utility>

namespace hunch::python {

std::unique_lock<std::mutex> SharedEngine::take_turn() {
  const std::lock_guard place(queue_);
  return std::unique_lock(mutex_);
}

int SharedEngine::context() {
  const auto turn = take_turn();
  return engine_.context();
}

int SharedEngine::unfinished() {
  const auto turn = take_turn();
  return static_cast<int>(engine_.status().requests.size());
}

Job::Job(std::shared_ptr<SharedEngine> engine, Request request, std::unique_ptr<ReplyParser> parser)
    : shared_(std::move(engine)), parser_(std::move(parser)) {
  request.on_text = [this](std::string_view text) { text_ += text; };
  request.on_error = [this](const Error& error) { failure_ = std::make_exception_ptr(error); };
  const auto turn = shared_->take_turn();
  failures_before_ = shared_->failures_;
  id_ = shared_->engine_.submit(std::move(request));
}

Job::~Job() { cancel(); }

bool Job::is_finished() {
  if (reply_) return true;
  reply_ = shared_->engine_.take_reply(id_);
  if (!reply_) return false;
  if (reply_->finish_reason == FinishReason::cancelled && shared_->failures_ > failures_before_)
    failure_ = shared_->last_failure_;
  return true;
}

std::vector<ReplyDelta> Job::parse_new_text() {
  std::vector<ReplyDelta> deltas;
  if (!text_.empty())
    deltas = parser_ ? parser_->feed(text_) : std::vector<ReplyDelta>{{ReplyDelta::Kind::content, text_}};
  if (!reply_ || !parser_) return deltas;
  for (ReplyDelta& delta : parser_->finish(reply_->finish_reason)) deltas.push_back(std::move(delta));
  parser_.reset();
  return deltas;
}

Job::Progress Job::advance() {
  const auto turn = shared_->take_turn();
  if (!is_finished() && text_.empty()) {
    try {
      shared_->engine_.step();
    } catch (...) {
      ++shared_->failures_;
      shared_->last_failure_ = std::current_exception();
      throw;
    }
  }
  if (is_finished() && failure_) std::rethrow_exception(failure_);
  std::vector<ReplyDelta> deltas = parse_new_text();
  return {std::exchange(text_, {}), std::move(deltas), reply_};
}

void Job::cancel() {
  const auto turn = shared_->take_turn();
  if (is_finished()) return;
  shared_->engine_.cancel(id_);
  reply_ = shared_->engine_.take_reply(id_);
}

}  // namespace hunch::python
