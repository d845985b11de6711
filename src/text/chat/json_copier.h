#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "text/chat/scanner.h"

namespace hunch::text {

enum class Progress { waiting, done, broken };

// Copies one value as it arrives, and writes only valid JSON. It mends the slips that models make: raw line ends and
// unknown escapes in strings, single quotes, bare keys, trailing commas, and Python's True, False and None.
class JsonCopier {
 public:
  // Strings may also stand between two `raw_quote`s, with no escapes.
  explicit JsonCopier(std::string_view raw_quote = {}) : raw_quote_(raw_quote) {}
  // For an argument of a call in Python: a parenthesis may follow, and strings may have triple quotes and \x escapes.
  static JsonCopier for_python();

  // Appends to `out`. A member is written once its value begins, and the outermost bracket with its first member. If
  // the text is broken, as it is with a key that repeats, `in` stays at the fault and `out` stays unfinished.
  Progress copy(Scanner& in, std::string& out);

  // Around the latest string.
  std::string_view last_quote() const { return last_quote_; }
  // The whole value was a string, and the quote that seemed to end it was a part of it.
  void reopen_string();

 private:
  enum class Next { value, key, colon, comma };

  Progress step(Scanner& in, std::string& out);
  Progress begin_key(Scanner& in);
  Progress begin_value(Scanner& in, std::string& out);
  Match open_string(Scanner& in);
  Progress copy_string(Scanner& in, std::string& out);
  void write(std::string_view text, std::string& out);

  std::string_view raw_quote_;
  std::string_view quote_;  // of the open string
  std::string_view last_quote_;
  bool is_python_ = false;
  Next next_ = Next::value;
  std::string closers_;  // of the open brackets, the innermost last
  std::string held_;     // what leads up to the next value
  bool may_close_ = false;
  std::vector<std::set<std::string>> keys_;  // of each open bracket
};

// The JSON for a whole text that is one value, mended as above.
std::optional<std::string> mend_json(std::string_view text);

// What a reader has open at the end of some JSON.
struct JsonPlace {
  explicit JsonPlace(std::string_view json);

  bool is_in_string = false;
  std::string brackets;  // the innermost last
  int objects = 0;       // that were opened, closed or not
};

// `text` as the inside of a JSON string.
std::string json_escaped(std::string_view text);

}  // namespace hunch::text
