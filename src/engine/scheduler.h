#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "engine/admission.h"
#include "engine/image_queue.h"
#include "engine/pass_policy.h"
#include "engine/verification.h"
#include "graph/language_model.h"
#include "speculate/speculator.h"

namespace hunch {

// The one decoding loop. Each step is one forward pass, whose batch has an entry for each running request: a chunk of
// its prompt, or its last token with a tree of drafts. Plain decoding is the same with an empty tree. hunch/engine.h
// describes the public calls.
class Scheduler {
 public:
  Scheduler(LanguageModel target, TokenTable table, Speculator speculator, const Limits& limits,
            const std::optional<ArchiveOptions>& archive = {}, ImageSource images = {});

  // Throws as `submit` would for this request.
  void check(const Request& request) const;
  SequenceId submit(Request request);
  bool step();
  void cancel(SequenceId id);
  std::optional<Reply> take_reply(SequenceId id);

  void share_memory(size_t cache_bytes, bool is_held);
  // Returns once the cache folder, if there is one, is up to date.
  void save();

  // Between steps, as Speculator::replace_neural. The first neural drafter needs an idle scheduler.
  void replace_drafter(std::unique_ptr<DrafterWithWeights> drafter);
  // While idle: forgets all prefixes. `layers`, unless null, take the place of the target's on this machine.
  void drop_caches(std::unique_ptr<Stage> layers);
  bool is_idle() const { return jobs_.empty() && !is_streaming_; }
  // The length of the cached prefix that was used last.
  int latest_prefix() const { return admission_.latest_prefix(); }

  size_t cache_bytes() const { return limits_.cache_bytes; }
  int context() const { return limits_.context; }
  EngineStatus status() const;
  Speculator& speculator() { return speculator_; }
  const Speculator& speculator() const { return speculator_; }

 private:
  // The phases of a step, in order.
  void admit();
  void encode();
  Batch next_batch();
  Batch draft(Batch batch);
  void forward(const Batch& batch);
  std::vector<Verification> verify(const PassResult& result);  // one for each entry
  void commit(const PassResult& result, std::span<const Verification> verifications);
  void stream();

  void start_drafters(SequenceId id, const Job& job, size_t known);
  void commit_certain(const PassEntry& entry, const PassResult& result);
  int commit_sampled(const PassEntry& entry, const Verification& verification, const PassResult& result);
  void show_taps(SequenceId id, const Job& job, int position, const Rows& taps, int row);
  void account_time(const PassResult& result, std::span<const int> tokens_gained);
  void prefill_again_if_long(SequenceId id, Job& job);
  void drop_stale();
  void abandon_all();

  LanguageModel target_;
  TokenTable table_;
  Speculator speculator_;
  Limits limits_;
  std::unique_ptr<Archive> archive_;  // or null
  Admission admission_;
  PassRunner runner_;
  std::unique_ptr<PassPolicy> policy_;
  ImageQueue images_;
  SequenceId next_id_ = 0;
  Jobs jobs_;
  std::map<SequenceId, Reply> replies_;
  uint64_t passes_ = 0;
  bool is_streaming_ = false;  // a callback is running
};

}  // namespace hunch
