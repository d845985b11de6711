#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "hunch/error.h"

namespace hunch {

// An index into a model's vocabulary.
using Token = int32_t;

// How keys or values are stored. Q8_0 takes about half the memory and changes the output a little; Q4_0 takes just over
// a quarter, and changes it more.
enum class CacheType { f16, q8_0, q4_0 };

// As the command line spells it.
constexpr std::string_view name_of(CacheType type) {
  return type == CacheType::f16 ? "f16" : type == CacheType::q8_0 ? "q8_0" : "q4_0";
}

// The work so far of a mixture whose experts are read on demand. All zero for a model that is wholly in memory.
struct ExpertUse {
  uint64_t uses = 0;          // an expert counts once in a pass, however many rows choose it
  uint64_t misses = 0;        // uses of one that was not in the cache
  uint64_t guessed = 0;       // misses whose read was started ahead of need
  uint64_t bytes_read = 0;    // with wrong guesses
  uint64_t cached_bytes = 0;  // now
  double milliseconds = 0;    // that misses added to passes
};

// What a model is for. One that embeds or reranks takes Request::passages, and generates nothing.
enum class Purpose { generation, embedding, reranking };

// One turn of a conversation. The role is "system", "user", "assistant", "developer" or "tool".
struct Message {
  std::string role;
  std::string content;
};

// Hears about slow work, on the thread that started it. Any member may be empty.
struct Reporter {
  // `task` reads like "Downloading model.safetensors". Counts are bytes; the last call of a task has done == total.
  std::function<void(std::string_view task, uint64_t done, uint64_t total)> on_progress;
  // One line worth showing to the user, such as a warning.
  std::function<void(std::string_view line)> on_notice;
  // Asked now and then, also while the work waits. If it is true, the work ends with an error.
  std::function<bool()> is_cancelled;

  void progress(std::string_view task, uint64_t done, uint64_t total) const {
    if (on_progress) on_progress(task, done, total);
    throw_if_cancelled();
  }
  void throw_if_cancelled() const {
    if (is_cancelled && is_cancelled()) throw Error(ErrorKind::io, "the work was cancelled");
  }
  void notice(std::string_view line) const {
    if (on_notice) on_notice(line);
  }
};

}  // namespace hunch
