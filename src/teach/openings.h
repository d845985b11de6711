#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// A model writes its own prompts by going on with a user's turn. From an empty turn a small model writes much the same
// one every time, so it is given the first words: a kind of task, about a topic.
namespace hunch::teach {

struct Opening {
  std::string_view category;
  std::string text;
  int max_tokens;  // that the model may add
};

// Depends on the seed alone.
Opening choose_opening(uint64_t seed);

// Changes whenever the openings do, so that one corpus does not mix two sets.
uint64_t hash_of_openings();

// The prompt, from what the model added. If the model was cut off, its unfinished sentence is left out where possible.
std::string complete_opening(const Opening& opening, std::string_view added, bool was_cut_off);

}  // namespace hunch::teach
