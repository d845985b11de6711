#pragma once

#include <functional>

#include "text/jinja/value.h"

namespace hunch::text::jinja {

// The variable `loop`. As in Jinja, an item meets the loop's condition only when it is needed, so the condition sees
// what earlier iterations did.
class Loop : public Object {
 public:
  using Condition = std::function<bool(const Value& item)>;
  using Recursion = std::function<Value(const Value& items)>;

  // Either function may be empty. `level` counts the recursive calls that led here.
  Loop(const Value& source, Condition condition, Recursion recursion, int level);

  // Moves to the next item, or returns false.
  bool advance();
  Value current() const { return accepted_[index_]; }

  Value attribute(std::string_view name) override;
  Value call(const Arguments& arguments) override;
  Value call_method(std::string_view name, const Arguments& arguments) override;
  // To be called when the loop ends, since the value may outlive what its functions refer to.
  void drop_contents() override;

 private:
  bool has_item(size_t index);
  int64_t size();

  Value source_;
  Condition condition_;
  Recursion recursion_;
  int level_;
  size_t examined_ = 0;
  Items accepted_;
  int64_t index_ = -1;
  Value last_watched_;  // the arguments of the last call of `changed`
};

}  // namespace hunch::text::jinja
