#include "server/call.h"

#include <fmt/core.h>

#include <chrono>
#include <new>
#include <random>
#include <utility>

#include "base/hash.h"
#include "base/stopwatch.h"
#include "server/http/syntax.h"
#include "server/memory/meter.h"
#include "server/memory/metered_constraint.h"

namespace hunch::server {
namespace {

// The engine keeps each token that it reports on, with its text and its alternatives, until the reply ends.
void reserve_tokens(const Exchange& exchange, size_t tokens, size_t alternatives) {
  constexpr size_t kBytesOfToken = 128;
  if (!exchange.memory()->try_add(tokens * (kBytesOfToken + alternatives * sizeof(TokenLogProb))))
    throw std::bad_alloc();
}

// What the choices of one request share. Their listeners are never called at once.
struct Progress {
  struct Counts {
    int prompt = 0, cached = 0, reply = 0, drafted = 0, accepted = 0, encoded = 0;
  };

  std::vector<Counts> counts;  // by choice, for the log
  Json wholes;                 // by choice, unless the replies are streamed
  size_t unfinished;
  bool has_failed = false;
};

// Carries one choice's tokens through its parser and its wire to the client.
class Relay final : public Listener {
 public:
  Relay(const Visit& visit, Call& call, std::unique_ptr<Wire> wire, std::shared_ptr<Progress> progress)
      : lease_(visit.lease),
        model_(printable(visit.served.settings.name)),
        exchange_(visit.exchange),
        parser_(std::move(call.parser)),
        wire_(std::move(wire)),
        progress_(std::move(progress)),
        index_(call.index),
        streams_(call.streams),
        wants_trees_(call.streams && call.wants_trees),
        has_images_(!call.request.images.empty()),
        answer_{.prompt_tokens = static_cast<int>(call.request.prompt.size()),
                .context = visit.served.generator.context()} {}

  bool wants_cancel() const override { return is_done_ || progress_->has_failed || exchange_->is_gone(); }
  bool wants_trees() const override { return wants_trees_; }

  void on_queued() override {
    note({});
    if (!streams_) return;
    if (index_ == 0) exchange_->start_stream(wire_->ping());
    exchange_->send(wire_->opening(answer_));
  }

  void on_tree(std::span<const DraftNode> tree) override {
    const Meter meter = metering();
    if (!is_done_ && !progress_->has_failed) exchange_->send(wire_->tree(tree));
  }

  void on_token(const TokenEvent& token) override {
    if (is_done_ || progress_->has_failed) return;
    reserve_tokens(*exchange_, 1, token.top_logprobs.size());
    const Meter meter = metering();
    ++tokens_;
    note(token.timings);
    const std::vector<ReplyDelta> deltas = parse(token.text);
    answer_.add(deltas, tokens_);
    if (streams_) exchange_->send(wire_->update(deltas, &token, answer_));
    is_done_ = wire_->is_done(token, answer_);
  }

  void on_finish(const Reply& reply) override {
    if (progress_->has_failed) return;
    const Meter meter = metering();
    note(reply.timings);
    if (!is_done_) release_rest(reply);
    if (streams_) {
      exchange_->send(wire_->closing(reply, answer_));
      if (--progress_->unfinished == 0) exchange_->end_stream();
      return;
    }
    progress_->wholes[index_] = wire_->whole(reply, answer_);
    if (--progress_->unfinished > 0) return;
    Json wholes = std::move(progress_->wholes);
    const Json body = wholes.size() == 1 ? std::move(wholes[0]) : wire_->join(std::move(wholes));
    exchange_->respond({.body = write_json(body)});
  }

  void on_error(const std::exception& error) override {
    if (std::exchange(progress_->has_failed, true)) return;
    const Refusal refusal = Refusal::from(error);
    if (!streams_) return exchange_->respond(refusal.response(exchange_->request().path));
    exchange_->end_stream_with(wire_->failure(refusal));
  }

 private:
  // The engine's thread never waits for memory, since all replies would.
  Meter metering() const { return {exchange_->memory().get(), Meter::Shortage::fails}; }

  // At every token, since the line is written as soon as a client leaves. The times are the latest choice's.
  void note(const Timings& timings) {
    progress_->counts[index_] = {answer_.prompt_tokens, timings.cache_n,          timings.predicted_n,
                                 timings.draft_n,       timings.draft_n_accepted, timings.encoded_n};
    Progress::Counts sum;
    for (const auto& [prompt, cached, reply, drafted, accepted, encoded] : progress_->counts)
      sum = {sum.prompt + prompt,   sum.cached + cached,     sum.reply + reply,
             sum.drafted + drafted, sum.accepted + accepted, sum.encoded + encoded};
    const double waited = std::max(since_queued_.milliseconds() - timings.prompt_ms - timings.predicted_ms, 0.0);
    exchange_->note(
        fmt::format("model={} prompt={} cached={} reply={} drafted={} accepted={} wait_ms={:.0f} prompt_ms={:.0f} "
                    "reply_ms={:.0f}{}",
                    model_, sum.prompt, sum.cached, sum.reply, sum.drafted, sum.accepted, waited, timings.prompt_ms,
                    timings.predicted_ms, has_images_ ? fmt::format(" encoded={}", sum.encoded) : ""));
  }

  std::vector<ReplyDelta> parse(std::string_view text) {
    if (text.empty()) return {};
    parsed_bytes_ += text.size();
    if (parser_) return parser_->feed(text);
    return {{ReplyDelta::Kind::content, std::string(text)}};
  }

  // The text that no token brought, and what the parser held back.
  void release_rest(const Reply& reply) {
    const std::string_view text = reply.text;
    std::vector<ReplyDelta> deltas = parse(text.substr(std::min(parsed_bytes_, text.size())));
    if (parser_) {
      for (ReplyDelta& delta : parser_->finish(reply.finish_reason)) deltas.push_back(std::move(delta));
    }
    answer_.add(deltas, tokens_);
    if (streams_ && !deltas.empty()) exchange_->send(wire_->update(deltas, nullptr, answer_));
  }

  const Lease lease_;  // first, since the others refer to the model
  const std::string model_;
  const Stopwatch since_queued_;
  const std::shared_ptr<Exchange> exchange_;
  const std::unique_ptr<ReplyParser> parser_;
  const std::unique_ptr<Wire> wire_;
  const std::shared_ptr<Progress> progress_;
  const int index_;
  const bool streams_;
  const bool wants_trees_;
  const bool has_images_;

  Answer answer_;
  int tokens_ = 0;
  size_t parsed_bytes_ = 0;
  bool is_done_ = false;
};

}  // namespace

void Answer::add(std::span<const ReplyDelta> deltas, int tokens) {
  for (const ReplyDelta& delta : deltas) {
    switch (delta.kind) {
      case ReplyDelta::Kind::content:
        content += delta.text;
        break;
      case ReplyDelta::Kind::reasoning:
        reasoning += delta.text;
        reasoning_tokens = tokens;
        break;
      case ReplyDelta::Kind::call:
        calls.push_back({fresh_id("call_"), delta.text, {}});
        break;
      case ReplyDelta::Kind::arguments:
        calls.at(delta.call).arguments += delta.text;
        break;
    }
  }
}

std::string Wire::failure(const Refusal& refusal) { return fmt::format("data: {}\n\n", refusal.body()); }

void answer(const Visit& visit, Call call, std::unique_ptr<Wire> wire) {
  std::vector<Call> one;
  one.push_back(std::move(call));
  answer(visit, std::move(one), [&](const Call& /*same*/) { return std::move(wire); });
}

void answer(const Visit& visit, std::vector<Call> calls,
            const std::function<std::unique_ptr<Wire>(const Call& call)>& wire_for) {
  const auto progress =
      std::make_shared<Progress>(Progress{std::vector<Progress::Counts>(calls.size()), Json::array(), calls.size()});
  std::vector<Submission> submissions;
  for (Call& call : calls) {
    progress->wholes.push_back(nullptr);
    auto relay = std::make_shared<Relay>(visit, call, wire_for(call), progress);
    Request& request = call.request;
    if (request.prompt_log_probs) reserve_tokens(*visit.exchange, request.prompt.size(), request.top_logprobs);
    request.tenant = visit.tenant;
    request.constraint = metered(std::move(request.constraint), visit.exchange->memory());
    submissions.push_back({std::move(request), std::move(relay)});
  }
  const Unmetered unmetered;
  visit.served.generator.submit_all(std::move(submissions));
}

void respond(const Visit& visit, const Json& body) { visit.exchange->respond({.body = write_json(body)}); }

std::string event(const Json& data, std::string_view name) {
  if (name.empty()) return fmt::format("data: {}\n\n", write_json(data));
  return fmt::format("event: {}\ndata: {}\n\n", name, write_json(data));
}

// Ids must differ, and need not be secret: nothing is looked up by them.
std::string fresh_id(std::string_view prefix) {
  constexpr std::string_view kSymbols = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
  thread_local uint64_t counter = uint64_t{std::random_device()()} << 32 | std::random_device()();
  std::string id(prefix);
  for (int i = 0; i < 24; ++i) id += kSymbols[mix_bits(++counter) % kSymbols.size()];
  return id;
}

int64_t unix_seconds() { return std::chrono::system_clock::to_time_t(std::chrono::system_clock::now()); }

}  // namespace hunch::server
