#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace hunch::grammar {

// Reads the JSON inside an array or object whose items or keys must differ, which no context-free grammar can ask.
// Items are compared as values: whitespace, escapes, the spelling of a number and the order of keys do not matter.
// Copies share the finished items.
class DistinctItems {
 public:
  bool is_open() const { return !lists_.empty(); }
  // After the outermost bracket. `raw_quote` is as in JsonStyle, and must outlive this object.
  void begin(char bracket, std::string_view raw_quote);
  // False if the byte ends a repeated item or key. `opens_set` says that it opens an array of distinct items.
  bool read(char byte, bool opens_set);

  // Whether an unfinished item may still turn out to be a repeat. If not, that holds until the next comma or bracket.
  bool may_repeat() const;
  // Whether the latest byte ended a new item, and no item around that one may repeat.
  bool has_just_added() const;
  bool is_in_string() const { return in_string_; }

 private:
  struct Item {
    std::shared_ptr<const std::string> text;
    uint64_t hash;  // the same for any order of keys
  };
  // An open array or object.
  struct List {
    bool is_object = false;
    bool is_distinct = false;
    bool in_value = false;    // past a member's colon
    bool may_repeat = false;  // the current item is a prefix of an earlier one
    size_t item_start = 0;    // in `text_`
    uint64_t item_hash = 0;
    uint64_t hash = 0;                                 // of the finished items
    std::shared_ptr<const std::vector<Item>> earlier;  // sorted by text
  };

  void open(char bracket, bool is_set);
  void read_in_string(char byte);
  bool read_punctuation(char byte);
  void end_number();
  bool remember_item();
  void append(std::string_view bytes);

  std::vector<List> lists_;
  std::string text_;     // of the outermost list's current item, in canonical form
  std::string pending_;  // an unfinished number or escape
  std::string_view raw_quote_;
  size_t since_quote_ = 0;  // bytes since the latest raw quote
  char quote_ = '"';        // of the open string, unless it is a raw one
  bool in_string_ = false;
  bool just_added_ = false;
};

}  // namespace hunch::grammar
