#include "engine/scheduler.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "engine/draft_report.h"
#include "engine/restyle.h"

namespace hunch {
namespace {

// A step waits so long for an answer from other machines. Then its caller may bring new requests, or cancel some.
constexpr double kPatienceMilliseconds = 4;
// More would suggest that the requests themselves bring the stages down.
constexpr int kMaxLosses = 8;

// Indexing delays the reply, so a prediction counts only as far as the reply could follow it.
std::string_view useful_part(std::string_view prediction, int reply_tokens) {
  constexpr size_t kAlways = 16 << 10;
  constexpr size_t kBytesAToken = 16;
  constexpr size_t kAtMost = 256 << 10;
  return prediction.substr(0, std::min(kAlways + kBytesAToken * reply_tokens, kAtMost));
}

}  // namespace

Scheduler::Scheduler(LanguageModel target, TokenTable table, Speculator speculator, const Limits& limits,
                     const std::optional<ArchiveOptions>& archive)
    : target_(std::move(target)),
      table_(std::move(table)),
      speculator_(std::move(speculator)),
      limits_(limits),
      archive_(archive ? std::make_unique<Archive>(*archive, target_, speculator_) : nullptr),
      admission_(target_, speculator_, limits, archive_.get()),
      flights_(target_, speculator_),
      composer_(flights_, speculator_, table_, limits_) {}

SequenceId Scheduler::submit(Request request) {  // NOLINT(performance-unnecessary-value-param): it is moved
  if (jobs_.size() == kMaxRequests)
    fail(ErrorKind::invalid_argument, "an engine runs at most {} requests at once", kMaxRequests);
  const SequenceId id = next_id_++;
  request.speculate = request.speculate && !speculator_.drafters().empty();
  Job& job = jobs_.try_emplace(id, std::move(request), table_, limits_.context).first->second;
  job.scope.is_long = is_long(job);

  Timings& timings = job.generation.timings();
  const bool speculates = job.request().speculate;
  const size_t drafters = speculator_.drafters().size() + (job.generation.constraint() ? 1 : 0);
  for (size_t drafter = 0; speculates && drafter < drafters; ++drafter)
    timings.drafters.push_back({std::string(speculator_.name_of(drafter)), 0, 0});
  timings.speculation_off = speculates ? "the reply was too short" : "speculation is turned off";
  if (job.generation.is_finished()) deliver();
  return id;
}

void Scheduler::brief_drafters(SequenceId id, const Job& job, size_t known) {
  // Even for a plain request, after which they are saved.
  if (archive_ && job.may_add_tables) archive_->restore_tables(job.request().tenant);
  if (!job.request().speculate) return;
  const std::span<const Token> prompt = job.generation.context();
  const std::string_view prediction = useful_part(job.request().prediction, job.generation.tokens_left());
  const auto restyled = [&](std::string_view text) {
    std::vector<Token> tokens;
    for (const std::string& version : restyle(text)) {
      const std::vector<Token> encoded = table_.encode(version);
      tokens.insert(tokens.end(), encoded.begin(), encoded.end());
    }
    return tokens;
  };
  std::string prompt_text;
  for (const Token token : prompt) prompt_text += table_.piece(token);
  speculator_.begin(id, {prompt, known, restyled(prompt_text), table_.encode(prediction), restyled(prediction),
                         job.request().tenant, job.may_add_tables});
}

bool Scheduler::step() {
  if (is_delivering_) fail(ErrorKind::invalid_argument, "the engine cannot be stepped from its own callback");
  try {
    if (archive_) archive_->advance(jobs_);
    if (!has_sound_stages() || jobs_.empty()) return !jobs_.empty();
    // An answer comes first, since it may make the next pass pointless.
    const bool is_answered = flights_.has_answer(0) || flights_.has_answer(send() ? 0 : kPatienceMilliseconds);
    if (!is_answered) return true;
    receive();
  } catch (...) {
    abandon_all();
    throw;
  }
  deliver();
  return !jobs_.empty();
}

// A node's output depends only on its path, so a job that reads its text again goes on with the very same tokens.
bool Scheduler::has_sound_stages() {
  Stage& stages = *target_.layers;
  if (!is_mending_ && stages.is_sound(jobs_.empty())) return true;
  if (!std::exchange(is_mending_, true)) {
    flights_.start_over();
    admission_.start_over(jobs_);
    losses_ = jobs_.empty() ? 0 : losses_ + 1;
    if (losses_ > kMaxLosses) {
      losses_ = 0;
      fail(ErrorKind::network, "a stage was lost {} times before the next token", kMaxLosses + 1);
    }
  }
  try {
    is_mending_ = !stages.mend();
  } catch (const Error& error) {
    outage_ = error.what();
    if (!jobs_.empty()) throw;
  }
  if (is_mending_) return false;
  outage_.clear();
  flights_.start_over();  // the ring may have another shape now
  return true;
}

bool Scheduler::send() {
  admission_.arrange(jobs_, [this](SequenceId id, Job& job, int known) { brief_drafters(id, job, known); });
  flights_.cancel_stale(jobs_);
  const double start = speculator_.now();
  const std::vector<Part> parts = composer_.next_pass(jobs_);
  if (!parts.empty()) flights_.send(parts, start);
  return !parts.empty();
}

void Scheduler::receive() {
  const Answer answer = flights_.take_answer(jobs_);
  ++passes_;
  if (answer.windows.empty()) return;
  int first_output = 0;
  std::vector<int> tokens_gained;
  for (const Window& window : answer.windows) {
    Job& job = jobs_.at(window.id);
    for (int row = 0; row < window.certain; ++row)
      pass_on_taps(window.id, job, job.cached + row, answer.taps, window.first_row + row);
    job.cached += window.certain;
    job.ahead -= window.certain;
    admission_.reach(window.id, job);
    Timings& timings = job.generation.timings();  // what a pause makes it read again does not count
    timings.prompt_n = std::max(timings.prompt_n, std::min(job.cached, job.generation.prompt_size()) - timings.cache_n);
    tokens_gained.push_back(0);
    if (window.outputs == 0 || !job.epoch) continue;
    const int outputs = job.epoch->front();
    tokens_gained.back() = accept(window, job, *job.epoch, answer, first_output);
    first_output += outputs;
    losses_ = 0;
  }
  account(answer, tokens_gained);
  for (const Window& window : answer.windows) read_again_if_long(window.id, jobs_.at(window.id));
  composer_.wake();
}

bool Scheduler::is_long(const Job& job) const { return std::ssize(job.generation.context()) > target_.short_context; }

// As in transformers, the whole text takes LongRoPE's long factors from the token that makes it long.
void Scheduler::read_again_if_long(SequenceId id, Job& job) {
  if (job.scope.is_long == is_long(job) || job.generation.is_finished()) return;
  admission_.retire(id, job);
  job.state = Job::State::paused;
  job.scope.is_long = true;
}

void Scheduler::pass_on_taps(SequenceId id, const Job& job, int position, const Rows& taps, int row) {
  if (taps.count() > 0 && job.request().speculate) speculator_.observe_taps(id, position, taps.row(row));
}

// Settles the epoch's oldest window, and returns the number of new tokens.
int Scheduler::accept(const Window& window, Job& job, Epoch& epoch, const Answer& answer, int first_output) {
  const SequenceId id = window.id;
  Generation& generation = job.generation;
  const int front = epoch.front();
  const auto logits_at = [&](int node) { return answer.logits.row(first_output + node); };

  // The token after the window is compared with the later ones at once, so that doomed windows are cancelled sooner.
  // If it matches, it is kept now, and its own window starts with one candidate matched.
  const std::vector<int> path = follow(epoch.tree(), [&](int node) {
    const std::optional<Token> next = node < front ? generation.foresee(logits_at(node)) : std::nullopt;
    return job.scope.is_long == is_long(job) ? next : std::nullopt;  // the guesses beyond had the short factors
  });
  const bool is_dependent = path.back() >= front;
  const int carried = epoch[0].level;
  const int matched = epoch[path[path.size() - (is_dependent ? 2 : 1)]].level;
  const int candidates = is_dependent ? matched : std::max(epoch.spine(), matched);
  const Settlement settlement = settle({candidates, matched, is_dependent, matched + 1}, limits_.windows.threshold);
  // None, if the window misses the threshold and its one token is the candidate that was kept ahead.
  const int kept = generation.keep(settlement.committed - carried + (settlement.continues ? 1 : 0));
  if (generation.has_failed()) return kept;

  const bool continues = settlement.continues && !generation.is_finished();
  if (kept > 0) target_.layers->commit(id, epoch[path[kept - 1]].id);
  job.cached = static_cast<int>(generation.context().size()) - 1;
  for (int step = window.certain > 0 ? 1 : 0; step < kept; ++step)  // a certain root has been passed on
    pass_on_taps(id, job, job.cached - kept + step, answer.taps, window.first_output_row() + epoch[path[step]].row);
  ++generation.timings().passes;
  if (generation.request().speculate) {
    const std::span<const Token> context = generation.context();
    for (int node = front - 1; node >= 0; --node)  // the likeliest last, so that they prevail
      speculator_.observe({id, context.first(context.size() - kept), epoch.tree().path_to(node)},
                          answer.logits.best(first_output + node));
    speculator_.commit(id, context, kept, continues);
  }
  const int accepted = continues ? kept : std::max(kept - 1, 0);
  report_verified(epoch, std::span(path).subspan(1, accepted), kept, speculator_, generation);
  if (continues) {
    epoch.advance(path.back());
  } else {
    job.epoch.reset();
  }
  return kept;
}

// Requests share their time and their gains: those of a pass, or all that run while other passes have requests too.
void Scheduler::account(const Answer& answer, std::span<const int> tokens_gained) {
  const int roots = static_cast<int>(answer.windows.size());
  const double now = speculator_.now();
  double milliseconds = 0;
  std::vector<SequenceId> sharers;
  for (const Window& window : answer.windows) {
    milliseconds += (now - std::max(std::exchange(jobs_.at(window.id).answered_at, now), answer.planned_at)) / roots;
    sharers.push_back(window.id);
  }
  double plain_pass = flights_.pace().latency(speculator_.latest_pass_with(roots));
  if (flights_.decoding() > 0) {
    plain_pass = std::max(plain_pass, milliseconds - answer.guessing);  // it would queue behind those too
    sharers.clear();
    for (const auto& [id, job] : jobs_) {
      if (job.is_running()) sharers.push_back(id);
    }
  }

  const bool has_drafts = std::ranges::any_of(answer.windows, &Window::is_drafted);
  double plain_step = 0;
  for (int index = 0; index < roots; ++index) {
    const double plain = has_drafts ? tokens_gained[index] * plain_pass : milliseconds;
    plain_step += plain / roots;
    Job& job = jobs_.at(answer.windows[index].id);
    Timings& timings = job.generation.timings();
    if (answer.windows[index].is_decoding) job.plain_milliseconds += plain;
    if (timings.draft_n > 0) timings.estimated_speedup = job.plain_milliseconds / std::max(timings.predicted_ms, 1e-6);
  }
  const double share = roots / static_cast<double>(sharers.size() * sharers.size());
  for (const SequenceId id : sharers) speculator_.account(id, share * milliseconds, share * plain_step);
}

// Callbacks run here, when every cache is consistent, so they may submit, cancel or throw.
void Scheduler::deliver() {
  if (std::exchange(is_delivering_, true)) return;
  try {
    for (auto& [id, job] : jobs_) job.generation.stream();
    // A callback may cancel any request, so search afresh each time.
    const auto is_finished = [](const auto& entry) { return entry.second.generation.is_finished(); };
    for (auto entry = jobs_.begin(); (entry = std::find_if(jobs_.begin(), jobs_.end(), is_finished)) != jobs_.end();) {
      auto& [id, job] = *entry;
      job.generation.stream();
      admission_.retire(id, job);
      replies_[id] = job.generation.take_reply();
      jobs_.erase(entry);
    }
    flights_.cancel_stale(jobs_);
  } catch (...) {
    is_delivering_ = false;
    abandon_all();
    throw;
  }
  is_delivering_ = false;
}

void Scheduler::share_memory(size_t cache_bytes, bool is_held) {
  admission_.share_memory(jobs_, cache_bytes, is_held);
  flights_.cancel_stale(jobs_);
}

void Scheduler::save() {
  if (archive_) archive_->finish(jobs_);
}

void Scheduler::cancel(SequenceId id) {
  const auto job = jobs_.find(id);
  if (job == jobs_.end()) return;
  job->second.generation.finish(FinishReason::cancelled);
  deliver();
}

std::optional<Reply> Scheduler::take_reply(SequenceId id) {
  auto entry = replies_.extract(id);
  return entry ? std::optional(std::move(entry.mapped())) : std::nullopt;
}

void Scheduler::abandon_all() {
  for (auto& [id, job] : jobs_) {
    job.generation.finish(FinishReason::cancelled);
    replies_[id] = job.generation.take_reply();
    admission_.discard(id);
  }
  jobs_.clear();
  flights_.cancel_stale(jobs_);
}

EngineStatus Scheduler::status() const {
  using Phase = RequestStatus::Phase;
  EngineStatus status = admission_.status();
  status.passes = passes_;
  status.outage = outage_;
  status.is_exact = target_.layers->is_exact() && target_.head->is_exact();
  for (const auto& [id, job] : jobs_) {
    const Phase phase = job.state == Job::State::waiting  ? Phase::waiting
                        : job.state == Job::State::paused ? Phase::paused
                        : job.generation.has_begun()      ? Phase::reply
                                                          : Phase::prompt;
    status.requests.push_back({id, phase, job.request().tenant, job.request().speculate, job.generation.prompt_size(),
                               job.generation.timings().predicted_n, job.cached});
  }
  return status;
}

}  // namespace hunch
