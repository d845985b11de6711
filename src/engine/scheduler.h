#pragma once

#include <map>
#include <optional>
#include <vector>

#include "engine/admission.h"
#include "engine/composer.h"
#include "engine/flights.h"
#include "graph/language_model.h"
#include "speculate/speculator.h"

namespace hunch {

// The one decoding loop. A pass carries a segment for each request: a chunk of its prompt, or its last token with a
// tree of drafts, which for plain decoding is empty. Over several machines, more passes are sent before the first is
// answered, and a segment may also be further guesses. hunch/engine.h describes the calls.
class Scheduler {
 public:
  Scheduler(LanguageModel target, TokenTable table, Speculator speculator, const Limits& limits,
            const std::optional<ArchiveOptions>& archive = {});

  SequenceId submit(Request request);
  bool step();
  void cancel(SequenceId id);
  std::optional<Reply> take_reply(SequenceId id);

  void share_memory(size_t cache_bytes, bool is_held);
  // Returns once the cache folder, if there is one, is up to date.
  void save();

  int context() const { return limits_.context; }
  EngineStatus status() const;
  Speculator& speculator() { return speculator_; }

 private:
  void brief_drafters(SequenceId id, const Job& job, size_t known);
  bool has_sound_stages();
  bool send();
  void receive();
  bool is_long(const Job& job) const;
  void read_again_if_long(SequenceId id, Job& job);
  int accept(const Window& window, Job& job, Epoch& epoch, const Answer& answer, int first_output);
  void pass_on_taps(SequenceId id, const Job& job, int position, const Rows& taps, int row);
  void account(const Answer& answer, std::span<const int> tokens_gained);
  void deliver();
  void abandon_all();

  LanguageModel target_;
  TokenTable table_;
  Speculator speculator_;
  Limits limits_;
  std::unique_ptr<Archive> archive_;  // or null
  Admission admission_;
  Flights flights_;
  Composer composer_;
  SequenceId next_id_ = 0;
  Jobs jobs_;
  std::map<SequenceId, Reply> replies_;
  uint64_t passes_ = 0;
  int losses_ = 0;  // of a stage, since the last token
  bool is_mending_ = false;
  std::string outage_;
  bool is_delivering_ = false;
};

}  // namespace hunch
