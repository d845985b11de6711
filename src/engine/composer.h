#pragma once

#include <map>
#include <optional>
#include <vector>

#include "engine/flights.h"
#include "engine/limits.h"

namespace hunch {

// Decides what the next pass carries, and whether to send one now. Tokens that are certain come first. While all of
// those are on their way and the stages have room, it sends further guesses after them.
class Composer {
 public:
  // All arguments outlive it.
  Composer(const Flights& flights, Speculator& speculator, const TokenTable& table, const Limits& limits)
      : flights_(flights), speculator_(speculator), table_(table), limits_(limits) {}

  // Empty if nothing is worth sending now.
  std::vector<Part> next_pass(Jobs& jobs);
  // There is news, so guessing further may be worth another try.
  void wake() { is_dry_ = false; }

 private:
  int depth() const;
  int most_jobs() const;  // in a pass through a ring
  int passes_to_share(const Jobs& jobs) const;
  void limit_jobs(std::vector<Part>& parts, const Jobs& jobs) const;
  int prefill_rows(int unsent) const;
  std::map<SequenceId, int> share_prefill(const Jobs& jobs) const;
  std::optional<Gap> gap(const Jobs& jobs) const;
  std::vector<Part> follow_up(Jobs& jobs);
  Outlook outlook(const Jobs& jobs, int roots) const;
  DraftRequest request_for(const Part& part) const;
  bool draft(std::vector<Part>& parts, const Outlook& outlook);

  const Flights& flights_;
  Speculator& speculator_;
  const TokenTable& table_;
  const Limits& limits_;
  bool is_dry_ = false;  // the last try found no guesses worth sending
};

}  // namespace hunch
