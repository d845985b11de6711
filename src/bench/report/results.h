#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "hunch/isa.h"
#include "hunch/request.h"
#include "hunch/types.h"

// What `hunch bench decode` measures, and its sums.
namespace hunch::bench {

// One engine's decoding, over one reply or many. A ratio with nothing to divide by is 0.
struct Tally {
  int64_t tokens = 0;
  double milliseconds = 0;
  int64_t passes = 0;
  int64_t drafted = 0;
  int64_t accepted = 0;
  std::map<std::string, int64_t> accepted_by_drafter;

  static Tally of(const Timings& timings);
  void add(const Tally& other);

  double rate() const;  // tokens a second
  double per_pass(int64_t count) const;
  double speedup_over(const Tally& other) const;
};

// Places in every list of engines. The peers follow.
inline constexpr size_t kSpeculative = 0;
inline constexpr size_t kPlain = 1;

struct PromptResult {
  std::string category;
  size_t prompt_tokens = 0;
  uint64_t seed = 0;
  bool loops = false;                      // then it is in no sum, and the peers were not asked
  std::optional<size_t> first_difference;  // between the speculative and the plain ids
  std::vector<Tally> engines;
};

struct PromptGroup {
  std::string name;
  int prompts = 0;
  std::vector<Tally> engines;
};

struct DecodeResults {
  std::string model;
  std::string cpu;
  Isa isa = Isa::scalar;
  int threads = 0;  // 0: one for each core
  std::string device = "cpu";
  CacheType key_cache = CacheType::f16;
  CacheType value_cache = CacheType::f16;
  int max_tokens = 0;
  float temperature = 0;
  uint64_t seed = 0;
  std::vector<std::string> engines;
  size_t planned_prompts = 0;
  std::vector<PromptResult> prompts;  // fewer than planned after Ctrl-C

  PromptGroup overall() const;
  std::vector<PromptGroup> categories() const;  // in order of first appearance
  size_t looping_prompts() const;
  size_t differing_prompts() const;
  bool was_interrupted() const { return prompts.size() < planned_prompts; }
  // The machine and the settings, in a line. Not escaped.
  std::string conditions() const;
};

}  // namespace hunch::bench
