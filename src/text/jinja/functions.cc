// The global functions: Jinja's own, and the two that Hugging Face adds.

#include <ctime>
#include <string>

#include "base/os/calendar.h"
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/print.h"

namespace hunch::text::jinja {
namespace {

template <Value::Kind kKind>
Value make_dict(const Call& call) {
  Dict entries;
  update(entries, call.arguments);
  return Value::dict(std::move(entries), kKind);
}

Value range(const Call& call) {
  const bool has_start = call.given("stop") != nullptr;
  const int64_t start = has_start ? call.required("start").as_integer() : 0;
  const int64_t stop = call.required(has_start ? "stop" : "start").as_integer();
  const int64_t step = call.integer("step", 1);
  if (step == 0) reject("a range's step is zero");
  Items items;
  for (int64_t next = start; step > 0 ? next < stop : next > stop;) {
    if (items.size() == kMaxRange) reject("a range has more than {} items", kMaxRange);
    items.push_back(Value::integer(next));
    if (__builtin_add_overflow(next, step, &next)) break;
  }
  const std::string label = fmt::format("range({}, {}{})", start, stop, step == 1 ? "" : fmt::format(", {}", step));
  return Value::list(std::move(items), Value::Kind::range, label);
}

Value raise_exception(const Call& call) { throw Refusal(std::string(to_text(call.required("message")).view())); }

class Clock : public Object {
 public:
  explicit Clock(const std::tm& now) : now_(now) {}

  Value call(const Arguments& arguments) override {
    const Value* given = arguments.positional.empty() ? arguments.keyword("format") : &arguments.positional[0];
    if (!given) reject("'strftime_now' needs the argument 'format'");
    const Text& format = given->as_text();
    Sandbox::spend(100 + format.size());
    constexpr size_t kMaxBytes = 1022;
    const std::optional<std::string> text = os::format_time(format.view(), now_, kMaxBytes);
    if (!text) reject("a formatted time is longer than {} bytes", kMaxBytes);
    return Value::string(*text, format.origin(0, format.size()));
  }

 private:
  std::tm now_;
};

class Cycler : public Object {
 public:
  explicit Cycler(const Items& items) : items_(Value::tuple(items)) {
    if (items.empty()) reject("'cycler' needs at least one item");
    depth = deeper(items_.depth());
  }

  Value attribute(std::string_view name) override { return name == "current" ? items_.as_items()[position_] : Value(); }

  Value call_method(std::string_view name, const Arguments& arguments) override {
    if (name == "next") return items_.as_items()[std::exchange(position_, (position_ + 1) % items_.as_items().size())];
    if (name != "reset") return Object::call_method(name, arguments);
    position_ = 0;
    return Value::none();
  }

 private:
  Value items_;
  size_t position_ = 0;
};

// Gives nothing at its first call, and the separator after that.
class Joiner : public Object {
 public:
  explicit Joiner(Value separator) : separator_(std::move(separator)) { depth = deeper(separator_.depth()); }

  Value call(const Arguments&) override { return std::exchange(used_, true) ? separator_ : Value::string(""); }

 private:
  Value separator_;
  bool used_ = false;
};

constexpr Builtin kFunctions[] = {
    {"cycler", [](const Call& call) { return Value(make_metered<Cycler>(call.arguments.positional)); }, {}, true},
    {"dict", make_dict<Value::Kind::dict>, {}, true},
    {"joiner",
     [](const Call& call) { return Value(make_metered<Joiner>(call.optional("sep", Value::string(", ")))); },
     {"sep"}},
    {"namespace", make_dict<Value::Kind::name_space>, {}, true},
    {"raise_exception", raise_exception, {"message"}},
    {"range", range, {"start", "stop", "step"}},
};

}  // namespace

Value find_function(std::string_view name, const std::tm& now) {
  if (name == "strftime_now") return Value(make_metered<Clock>(now));
  const Builtin* function = find_in(kFunctions, name);
  return function ? bind(*function, {}) : Value();
}

}  // namespace hunch::text::jinja
