#include "text/jinja/loop.h"

#include "text/jinja/access.h"
#include "text/jinja/compare.h"

namespace hunch::text::jinja {

Loop::Loop(const Value& source, Condition condition, Recursion recursion, int level)
    : source_(source.has_items() && !source.is(Value::Kind::generator) ? source : Value::list(iterate(source))),
      condition_(std::move(condition)),
      recursion_(std::move(recursion)),
      level_(level) {}

bool Loop::advance() {
  if (!has_item(index_ + 1)) return false;
  ++index_;
  return true;
}

bool Loop::has_item(size_t index) {
  while (accepted_.size() <= index && source_.is_defined() && examined_ < source_.as_items().size()) {
    Value item = source_.as_items()[examined_++];
    if (!condition_ || condition_(item)) accepted_.push_back(std::move(item));
  }
  return index < accepted_.size();
}

int64_t Loop::size() {
  if (!condition_ && source_.is_defined()) return std::ssize(source_.as_items());
  has_item(kMaxItems);
  return std::ssize(accepted_);
}

Value Loop::attribute(std::string_view name) {
  if (name == "index") return Value::integer(index_ + 1);
  if (name == "index0") return Value::integer(index_);
  if (name == "first") return Value::boolean(index_ == 0);
  if (name == "last") return Value::boolean(!has_item(index_ + 1));
  if (name == "length") return Value::integer(size());
  if (name == "revindex") return Value::integer(size() - index_);
  if (name == "revindex0") return Value::integer(size() - index_ - 1);
  if (name == "depth") return Value::integer(level_ + 1);
  if (name == "depth0") return Value::integer(level_);
  if (name == "previtem" && index_ > 0 && has_item(index_ - 1)) return accepted_[index_ - 1];
  if (name == "nextitem" && has_item(index_ + 1)) return accepted_[index_ + 1];
  return {};
}

Value Loop::call(const Arguments& arguments) {
  if (!recursion_) reject("only a running loop that is marked 'recursive' can be called");
  if (arguments.positional.size() != 1) reject("'loop' takes one argument");
  return recursion_(arguments.positional[0]);
}

Value Loop::call_method(std::string_view name, const Arguments& arguments) {
  const Items& given = arguments.positional;
  if (!source_.is_defined()) reject("the loop has ended");
  if (name == "cycle") {
    if (given.empty()) reject("'cycle' needs at least one item");
    return given[index_ % given.size()];
  }
  if (name != "changed") return Object::call_method(name, arguments);
  const Value previous = std::exchange(last_watched_, Value::tuple(given));
  return Value::boolean(!equal(previous, last_watched_));
}

void Loop::drop_contents() {
  source_ = {};
  condition_ = nullptr;
  recursion_ = nullptr;
  accepted_.clear();
  last_watched_ = {};
}

}  // namespace hunch::text::jinja
