#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace hunch::text {

// Where the bytes of a normalized text came from.
class Alignment {
 public:
  // A stretch that one step replaced.
  struct Edit {
    size_t new_begin;
    size_t new_end;
    size_t old_begin;
    size_t old_end;
  };

  // The list for the next step's edits, which go in from left to right.
  std::vector<Edit>& add_step() { return steps_.emplace_back(); }
  // The offset in the original text of the byte at `offset`.
  size_t original(size_t offset) const;

 private:
  std::vector<std::vector<Edit>> steps_;
};

// The `normalizer` of a tokenizer.json. Immutable.
class Normalizer {
 public:
  Normalizer() = default;
  // Takes the value of tokenizer_keys::kNormalizer, and a result of CharacterMap::read for the steps that need one.
  // Throws for a step that it does not know.
  explicit Normalizer(std::span<const std::string> fields, const std::string& character_map = {});

  bool empty() const { return steps_.empty(); }
  // Takes any bytes, and leaves those that are not UTF-8 as they are. `alignment` may be null.
  std::string apply(std::string_view text, Alignment* alignment = nullptr) const;

  class Rewriter;

 private:
  struct Step {
    void (*rewrite)(Rewriter&, std::span<const std::string> arguments);
    std::vector<std::string> arguments;
  };

  std::vector<Step> steps_;
};

}  // namespace hunch::text
