#include "engine/passage_queue.h"

#include <algorithm>
#include <cmath>

#include "base/expect.h"

namespace hunch {
namespace {

// Only one passage at a time is divided between passes, which bounds the KV cache. The others end within their pass.
constexpr SequenceId kDividedSequence = 0;

}  // namespace

void PassageQueue::check(const Request& request) const {
  expect_within<size_t>("the number of texts", request.passages.size(), 1, kMaxPassages);
  if (request.dimensions != 0) expect_within("`dimensions`", request.dimensions, 1, setup_.dimensions);
  for (const Passage& passage : request.passages) {
    const int size = static_cast<int>(std::min<size_t>(passage.tokens.size(), INT32_MAX));
    if (size == 0) fail(ErrorKind::invalid_argument, "a text has no tokens");
    if (size > setup_.context)
      fail(ErrorKind::context_overflow, "a text has {} tokens, and the model takes {}", size, setup_.context);
    for (const Token token : passage.tokens) expect_token(token, setup_.vocabulary);
    expect_within("the start of a passage's second text", passage.second_text, 0, size);
    expect_within("the number of a passage's unpooled tokens", passage.unpooled, 0, size - 1);
  }
}

RequestId PassageQueue::submit(Request request) {
  check(request);
  if (jobs_.size() >= kMaxRequests) fail(ErrorKind::invalid_argument, "an engine may have {} requests", kMaxRequests);
  jobs_.push_back({next_id_, std::move(request), passes_});
  return next_id_++;
}

void PassageQueue::order_by_turn() {
  std::map<std::string, uint64_t> open;  // which forgets the tenants that have left
  for (const Job& job : jobs_) open.emplace(job.request.tenant, tenants_served_at_[job.request.tenant]);
  tenants_served_at_ = std::move(open);
  const auto turn = [&](const Job& job) { return std::pair(tenants_served_at_.at(job.request.tenant), job.served_at); };
  jobs_.sort([&](const Job& a, const Job& b) { return turn(a) < turn(b); });
}

std::vector<PassageQueue::Slice> PassageQueue::next_batch() {
  order_by_turn();
  std::vector<Slice> batch;
  int room = setup_.pass_rows;
  bool may_divide = setup_.pooling.is_causal && std::ranges::none_of(jobs_, &Job::position);
  for (auto job = jobs_.begin(); job != jobs_.end() && room > 0; ++job) {
    int first = job->position;
    for (const Passage& passage : std::span(job->request.passages).subspan(job->reply.vectors.size())) {
      int count = static_cast<int>(passage.tokens.size()) - first;
      if (count > room) {
        if (first > 0 || (may_divide && room > 0)) {
          count = room;
          may_divide = false;
        } else if (setup_.pooling.is_causal || !batch.empty()) {
          break;
        }
      }
      batch.push_back({&*job, &passage, first, first + count});
      room -= count;
      first = 0;
      if (room <= 0) break;
    }
  }
  return batch;
}

bool PassageQueue::pools(const Passage& passage, int position) const {
  switch (setup_.pooling.kind) {
    case Pooling::Kind::first:
      return position == passage.unpooled;
    case Pooling::Kind::last:
      return position + 1 == std::ssize(passage.tokens);
    case Pooling::Kind::mean:
      break;
  }
  return position >= passage.unpooled;
}

Rows PassageQueue::forward(std::span<const Slice> batch) {
  Values input;
  Rows& types = input.blocks[kTokenTypes] = {.width = 1};
  std::vector<std::vector<Node>> nodes(batch.size());
  std::vector<Segment> segments;
  for (const Slice& slice : batch) {
    const Passage& passage = *slice.passage;
    std::vector<Node>& own = nodes[segments.size()];
    for (int at = slice.first; at < slice.end; ++at) {
      own.push_back({at, at == slice.first ? kTip : at - 1, pools(passage, at)});
      input.tokens.push_back(passage.tokens[at]);
      types.data.push_back(passage.second_text > 0 && at >= passage.second_text ? 1 : 0);
    }
    const bool is_whole = slice.first == 0 && slice.is_last();
    segments.push_back({.sequence = is_whole ? 1 + std::ssize(segments) : kDividedSequence,
                        .nodes = own,
                        .certain = slice.end - slice.first,
                        .is_long = std::ssize(passage.tokens) > model_.short_context});
  }
  Values hidden = model_.layers->extend(segments, std::move(input)).get();
  for (size_t i = 0; i < batch.size(); ++i) {
    if (batch[i].is_last()) model_.layers->release(segments[i].sequence);
  }
  if (hidden.blocks[kHidden].count() == 0) return {};
  return std::move(model_.head->extend({}, std::move(hidden)).get().blocks[kLogits]);
}

// Rows are added in the order of their positions, so the sum does not depend on the passes.
void PassageQueue::pool(std::span<const Slice> batch, const Rows& rows) {
  int row = 0;
  for (const Slice& slice : batch) {
    Job& job = *slice.job;
    job.served_at = tenants_served_at_[job.request.tenant] = passes_;
    if (slice.first == 0) job.sum.assign(setup_.dimensions, 0);
    for (int at = slice.first; at < slice.end; ++at) {
      if (pools(*slice.passage, at)) std::ranges::transform(job.sum, rows.row(row++), job.sum.begin(), std::plus());
    }
    job.position = slice.is_last() ? 0 : slice.end;
    job.has_failed |= !std::ranges::all_of(job.sum, [](double value) { return std::isfinite(value); });
    if (!slice.is_last() || job.has_failed) continue;
    job.reply.vectors.push_back(vector_of(job, *slice.passage));
    job.reply.timings.prompt_n += slice.end;
  }
}

std::vector<float> PassageQueue::vector_of(const Job& job, const Passage& passage) const {
  constexpr double kSmallestNorm = 1e-12;  // as in PyTorch's `normalize`
  const auto kept = std::span(job.sum).first(job.request.dimensions > 0 ? job.request.dimensions : setup_.dimensions);
  double squares = 0;
  for (const double value : kept) squares += value * value;
  const auto pooled = setup_.pooling.kind == Pooling::Kind::mean ? std::ssize(passage.tokens) - passage.unpooled : 1;
  const bool normalizes = !setup_.pooling.ranks && job.request.normalizes.value_or(setup_.normalizes);
  const double divisor = normalizes ? std::max(std::sqrt(squares), kSmallestNorm) : static_cast<double>(pooled);
  std::vector<float> vector(kept.size());
  std::ranges::transform(kept, vector.begin(), [&](double value) { return static_cast<float>(value / divisor); });
  return vector;
}

bool PassageQueue::step() {
  if (jobs_.empty() || is_held_) return !jobs_.empty();
  const std::vector<Slice> batch = next_batch();
  ++passes_;
  try {
    pool(batch, forward(batch));
  } catch (...) {
    for (size_t sequence = 0; sequence <= batch.size(); ++sequence)
      model_.layers->release(static_cast<SequenceId>(sequence));
    while (!jobs_.empty()) finish(jobs_.begin(), FinishReason::cancelled);
    throw;
  }
  std::vector<std::function<void(const Error&)>> listeners;
  for (auto job = jobs_.begin(); job != jobs_.end();) {
    if (job->has_failed) listeners.push_back(std::move(job->request.on_error));
    const bool is_done = job->reply.vectors.size() == job->request.passages.size();
    job = job->has_failed ? finish(job, FinishReason::cancelled)
          : is_done       ? finish(job, FinishReason::stop)
                          : std::next(job);
  }
  for (const auto& on_error : listeners) {
    constexpr const char* kCause = "the model gave numbers that are not finite";
    if (on_error) {
      on_error({ErrorKind::bad_file, kCause});
      continue;
    }
    while (!jobs_.empty()) finish(jobs_.begin(), FinishReason::cancelled);
    fail(ErrorKind::bad_file, "{}", kCause);
  }
  return !jobs_.empty();
}

std::list<PassageQueue::Job>::iterator PassageQueue::finish(std::list<Job>::iterator job, FinishReason reason) {
  if (job->position > 0) model_.layers->release(kDividedSequence);
  job->reply.finish_reason = reason;
  job->reply.timings.prompt_ms = job->since_submitted.milliseconds();
  replies_[job->id] = std::move(job->reply);
  return jobs_.erase(job);
}

void PassageQueue::cancel(RequestId id) {
  if (const auto job = std::ranges::find(jobs_, id, &Job::id); job != jobs_.end()) finish(job, FinishReason::cancelled);
}

std::optional<Reply> PassageQueue::take_reply(RequestId id) {
  auto entry = replies_.extract(id);
  return entry ? std::optional(std::move(entry.mapped())) : std::nullopt;
}

void PassageQueue::hold(bool is_held) {
  is_held_ = is_held;
  if (!is_held) return;
  model_.layers->release(kDividedSequence);
  for (Job& job : jobs_) job.position = 0;
}

EngineStatus PassageQueue::status() const {
  EngineStatus status{.slots = setup_.slots,
                      .cache_bytes = model_.layers->cache_use().bytes,
                      .passes = passes_,
                      .is_exact = model_.layers->is_exact()};
  for (const Job& job : jobs_) {
    status.requests.push_back({.id = job.id,
                               .phase = RequestStatus::Phase::prompt,
                               .tenant = job.request.tenant,
                               .prompt_tokens = job.reply.timings.prompt_n + job.position});
  }
  std::ranges::sort(status.requests, {}, &RequestStatus::id);
  return status;
}

}  // namespace hunch
