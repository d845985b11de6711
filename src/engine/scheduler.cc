#include "engine/scheduler.h"

#include <algorithm>
#include <cassert>
#include <utility>

#include "base/error.h"
#include "engine/restyle.h"
#include "engine/ring_policy.h"

namespace hunch {
namespace {

// The drafters index a request's predicted text before the reply starts. To bound that delay, they get only as much of
// it as a reply of this length could follow.
std::string_view useful_part(std::string_view prediction, int reply_tokens) {
  constexpr size_t kAlways = 16 << 10;
  constexpr size_t kBytesAToken = 16;
  constexpr size_t kAtMost = 256 << 10;
  return prediction.substr(0, std::min(kAlways + kBytesAToken * reply_tokens, kAtMost));
}

std::unique_ptr<PassPolicy> policy_for(Stage& layers, const Speculator& speculator, const Limits& limits) {
  if (auto* ring = dynamic_cast<PipelinedStage*>(&layers))
    return std::make_unique<RingPolicy>(*ring, speculator, limits);
  return std::make_unique<LocalPolicy>(limits.prefill_rows);
}

}  // namespace

Scheduler::Scheduler(LanguageModel target, TokenTable table, Speculator speculator, const Limits& limits,
                     const std::optional<ArchiveOptions>& archive, ImageSource images)
    : target_(std::move(target)),
      table_(std::move(table)),
      speculator_(std::move(speculator)),
      limits_(limits),
      archive_(archive ? std::make_unique<Archive>(*archive, target_, speculator_) : nullptr),
      admission_(target_, speculator_, limits, archive_.get()),
      runner_(target_, speculator_),
      policy_(policy_for(*target_.layers, speculator_, limits_)),
      images_(std::move(images), limits.prefill_rows, policy_->max_rows(), [this] { return speculator_.now(); }) {}

void Scheduler::check(const Request& request) const {
  Generation::check(request, table_.size, limits_.context);
  images_.check(request);
}

SequenceId Scheduler::submit(Request request) {  // NOLINT(performance-unnecessary-value-param): it is moved
  if (jobs_.size() == kMaxRequests)
    fail(ErrorKind::invalid_argument, "an engine runs at most {} requests at once", kMaxRequests);
  const SequenceId id = next_id_++;
  request.speculate =
      request.speculate && !speculator_.drafters().empty() && !(request.prompt_log_probs && request.max_tokens == 0);
  PromptImages images = images_.take_images(request);
  Job& job = jobs_.try_emplace(id, std::move(request), table_, limits_.context, std::move(images)).first->second;
  job.scope.is_long = job.is_longer_than(target_.short_context);

  Timings& timings = job.generation.timings();
  const bool speculates = job.request().speculate;
  const size_t drafters = speculator_.drafters().size() + (job.generation.constraint() ? 1 : 0);
  for (size_t drafter = 0; speculates && drafter < drafters; ++drafter)
    timings.drafters.push_back({std::string(speculator_.name_of(drafter)), 0, 0});
  timings.speculation_off = speculates ? "the reply was too short" : "speculation is turned off";
  if (job.generation.is_finished()) stream();
  return id;
}

bool Scheduler::step() {
  if (is_streaming_) fail(ErrorKind::invalid_argument, "the engine cannot be stepped from its own callback");
  try {
    if (archive_) archive_->advance(jobs_);
    const bool can_run = policy_->prepare(jobs_, admission_);
    if (!can_run || jobs_.empty()) return !jobs_.empty();

    if (policy_->wants_batch()) {
      admit();
      encode();
      const Batch batch = draft(next_batch());
      forward(batch);
    }
    // On one machine, this is the pass that was just run.
    if (std::optional<ForwardPass> pass = policy_->take_finished()) {
      const PassResult result = runner_.compute_logits(std::move(*pass), jobs_);
      commit(result, verify(result));
    }
  } catch (...) {
    abandon_all();
    throw;
  }
  stream();
  return !jobs_.empty();
}

void Scheduler::admit() {
  admission_.admit(jobs_, [this](SequenceId id, Job& job, int known) { start_drafters(id, job, known); });
  policy_->cancel_stale(jobs_);  // a job may have been paused
}

// Plain decoding would have waited for the encoder too.
void Scheduler::encode() {
  const double milliseconds = images_.advance(jobs_);
  for (auto& [id, job] : jobs_) job.plain_milliseconds += job.generation.has_begun() ? milliseconds : 0;
}

void Scheduler::start_drafters(SequenceId id, const Job& job, size_t known) {
  // Even for a request without drafts: the tables are saved after it, and empty ones would replace those on disk.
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
  StandIns stand_ins = job.images.stand_ins();
  for (const Token token : stand_ins.text_of(prompt)) prompt_text += table_.piece(token);
  speculator_.begin(id, {prompt, known, restyled(prompt_text), table_.encode(prediction), restyled(prediction),
                         job.request().tenant, job.may_add_tables, std::move(stand_ins)});
}

Batch Scheduler::next_batch() {
  const double now = speculator_.now();
  Batch batch = policy_->next_batch(jobs_);
  batch.planned_at = now;
  return batch;
}

Batch Scheduler::draft(Batch batch) {
  add_drafts(batch, speculator_, table_, limits_.windows);
  return batch;
}

void Scheduler::forward(const Batch& batch) {
  if (!batch.entries.empty()) policy_->push(runner_.forward(batch));
}

std::vector<Verification> Scheduler::verify(const PassResult& result) {
  std::vector<Verification> verifications;
  verifications.reserve(result.entries.size());
  for (const PassEntry& entry : result.entries) {
    verifications.push_back(
        verify_drafts(entry, jobs_.at(entry.id), result.logits, limits_.windows.threshold, target_.short_context));
  }
  return verifications;
}

void Scheduler::commit(const PassResult& result, std::span<const Verification> verifications) {
  ++passes_;
  if (result.entries.empty()) return;
  policy_->observe(result);
  std::vector<int> tokens_gained;
  tokens_gained.reserve(result.entries.size());
  for (size_t i = 0; i < result.entries.size(); ++i) {
    commit_certain(result.entries[i], result);
    tokens_gained.push_back(commit_sampled(result.entries[i], verifications[i], result));
  }
  account_time(result, tokens_gained);
  for (const PassEntry& entry : result.entries) prefill_again_if_long(entry.id, jobs_.at(entry.id));
}

// The stages have already put the certain tokens into the KV cache, so this only brings the job up to date.
void Scheduler::commit_certain(const PassEntry& entry, const PassResult& result) {
  Job& job = jobs_.at(entry.id);
  for (int row = 0; row < entry.certain; ++row)
    show_taps(entry.id, job, job.cached + row, result.taps, entry.first_row + row);
  job.cached += entry.certain;
  job.in_flight -= entry.certain;
  admission_.take_due_checkpoint(entry.id, job);
  Timings& timings = job.generation.timings();  // tokens that are prefilled again after a pause do not count twice
  timings.prompt_n = std::max(timings.prompt_n, std::min(job.cached, job.generation.prompt_size()) - timings.cache_n);
  if (entry.scored > 0 && !job.generation.is_scoring()) admission_.keep_scores(job);
  if (job.uncached() == 0 && job.generation.tokens_left() == 0)
    job.generation.finish(FinishReason::length);  // it asked only for its prompt's log-probabilities
}

// Adds the sampled tokens to the reply and the accepted drafts to the KV cache, and lets the drafters learn from them.
// Returns the number of new tokens.
int Scheduler::commit_sampled(const PassEntry& entry, const Verification& verification, const PassResult& result) {
  const SequenceId id = entry.id;
  Job& job = jobs_.at(id);
  const std::vector<int>& path = verification.path;
  if (path.empty() || !job.pending) return 0;
  PendingTree& pending = *job.pending;
  Generation& generation = job.generation;
  const int kept = generation.keep(verification.tokens);
  job.images.extend_key(generation.context());
  if (generation.has_failed()) return kept;

  const bool continues = verification.continues && !generation.is_finished();
  if (kept > 0) target_.layers->commit(id, pending[path[kept - 1]].id);
  job.cached = static_cast<int>(generation.context().size()) - 1;
  for (int step = entry.certain > 0 ? 1 : 0; step < kept; ++step)  // commit_certain has shown a certain root's taps
    show_taps(id, job, job.cached - kept + step, result.taps, entry.first_output_row() + pending[path[step]].row);
  ++generation.timings().passes;
  if (generation.request().speculate) {
    const std::span<const Token> context = generation.context();
    // The likeliest nodes come last, so that they overwrite what the others left in a drafter's table.
    for (int node = pending.oldest_pass_nodes() - 1; node >= 0; --node)
      speculator_.observe({id, context.first(context.size() - kept), pending.tree().path_to(node)},
                          result.logits.best(entry.first_logits + node));
    speculator_.commit(id, context, kept, continues);
  }
  const int accepted = continues ? kept : std::max(kept - 1, 0);
  report_accepted(pending, std::span(path).subspan(1, accepted), kept, speculator_, generation);
  if (continues) {
    pending.advance(path.back());
  } else {
    job.pending.reset();
  }
  return kept;
}

void Scheduler::show_taps(SequenceId id, const Job& job, int position, const Rows& taps, int row) {
  if (taps.count() > 0 && job.request().speculate) speculator_.observe_taps(id, position, taps.row(row));
}

// Compares the pass's time with what plain decoding would have needed for the same tokens. The jobs share the
// difference equally, and it sets their budgets for drafting.
void Scheduler::account_time(const PassResult& result, std::span<const int> tokens_gained) {
  const int roots = static_cast<int>(result.entries.size());
  const double now = speculator_.now();
  double milliseconds = 0;
  Baseline baseline{speculator_.latest_pass_with(roots)};
  for (const PassEntry& entry : result.entries) {
    Job& job = jobs_.at(entry.id);
    milliseconds += (now - std::max(job.answered_at, result.planned_at)) / roots;
    job.answered_at = now;
    baseline.sharers.push_back(entry.id);
  }
  // On a ring, the answer may have waited for the encoder, and then its time says nothing about drafts.
  if (images_.has_run_since(result.planned_at)) return;
  images_.credit(milliseconds);
  policy_->add_waiting(baseline, jobs_, milliseconds);

  const bool has_drafts = std::ranges::any_of(result.entries, &PassEntry::is_drafted);
  double plain_step = 0;
  for (int index = 0; index < roots; ++index) {
    const double plain = has_drafts ? tokens_gained[index] * baseline.plain_pass : milliseconds;
    plain_step += plain / roots;
    Job& job = jobs_.at(result.entries[index].id);
    Timings& timings = job.generation.timings();
    if (result.entries[index].is_decoding) job.plain_milliseconds += plain;
    if (timings.draft_n > 0) timings.estimated_speedup = job.plain_milliseconds / std::max(timings.predicted_ms, 1e-6);
  }
  const double share = roots / static_cast<double>(baseline.sharers.size() * baseline.sharers.size());
  for (const SequenceId id : baseline.sharers) speculator_.account(id, share * milliseconds, share * plain_step);
}

// As in transformers, the whole text takes LongRoPE's long factors from the token that makes it long. That changes
// every key, so the job gives up its KV cache and is admitted again.
void Scheduler::prefill_again_if_long(SequenceId id, Job& job) {
  if (!job.has_outgrown(target_.short_context) || job.generation.is_finished()) return;
  admission_.retire(id, job);
  job.state = Job::State::paused;
  job.scope.is_long = true;
}

// Passes new tokens to the callbacks, and retires finished jobs. Callbacks run only here, when every cache is
// consistent, so they may submit, cancel or throw.
void Scheduler::stream() {
  if (std::exchange(is_streaming_, true)) return;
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
    drop_stale();
  } catch (...) {
    is_streaming_ = false;
    abandon_all();
    throw;
  }
  is_streaming_ = false;
}

void Scheduler::share_memory(size_t cache_bytes, bool is_held) {
  admission_.share_memory(jobs_, cache_bytes, is_held);
  if (is_held) images_.drop_kept_rows();
  drop_stale();
}

// Gives up the work for jobs that have ended or paused.
void Scheduler::drop_stale() {
  policy_->cancel_stale(jobs_);
  images_.drop_stale(jobs_);
}

// A reply goes on counting under the new drafter's name. What the old one has drafted moves to the end of its list.
void Scheduler::replace_drafter(std::unique_ptr<DrafterWithWeights> drafter) {
  speculator_.replace_neural(std::move(drafter));
  const size_t place = speculator_.drafters().size() - 1;
  const std::string name(speculator_.name_of(place));
  for (auto& [id, job] : jobs_) {
    std::vector<DrafterShare>& shares = job.generation.timings().drafters;
    if (place >= shares.size()) continue;  // it does not speculate
    const size_t own = std::ranges::find(shares, name, &DrafterShare::name) - shares.begin();
    if (own == shares.size()) shares.push_back({name, 0, 0});
    std::swap(shares[place], shares[own]);
  }
}

void Scheduler::drop_caches(std::unique_ptr<Stage> layers) {
  assert(is_idle());
  save();
  admission_.start_over(jobs_);
  if (!layers) return;
  target_.layers = std::move(layers);
  if (archive_) archive_->follow_layers();
}

void Scheduler::save() {
  if (archive_) archive_->finish(jobs_);
}

void Scheduler::cancel(SequenceId id) {
  const auto job = jobs_.find(id);
  if (job == jobs_.end()) return;
  job->second.generation.finish(FinishReason::cancelled);
  stream();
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
  drop_stale();
}

EngineStatus Scheduler::status() const {
  using Phase = RequestStatus::Phase;
  EngineStatus status = admission_.status();
  status.passes = passes_;
  status.experts = target_.layers->expert_use();
  status.outage = policy_->outage();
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
