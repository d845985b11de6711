// The global functions: Jinja's own, and the two that Hugging Face adds.

#include <clocale>
#include <ctime>
#include <type_traits>

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/print.h"

namespace hunch::text::jinja {
namespace {

Value make_dict(const Call& call) {
  const Items& positional = call.arguments.positional;
  if (positional.size() > 1) fail(ErrorKind::invalid_argument, "'{}' takes at most one dict", call.builtin.name);
  Entries entries = positional.empty() ? Entries() : positional[0].as_entries();
  for (const auto& [name, value] : call.arguments.keywords) {
    set_key(entries, Value::string(name), value, call.context.budget);
  }
  return Value::dict(std::move(entries));
}

Value make_namespace(const Call& call) {
  const Value initial = paid(make_dict(call), call.context.budget);
  Value result = Value::name_space();
  for (const auto& [name, value] : initial.as_entries()) {
    call.context.budget.spend_on_bytes(name.as_text().size());
    result.set_attribute(name.as_text().view(), value);
  }
  return result;
}

Value range(const Call& call) {
  const bool has_start = call.given("stop") != nullptr;
  int64_t next = has_start ? call.required("start").as_integer() : 0;
  const int64_t stop = call.required(has_start ? "stop" : "start").as_integer();
  const int64_t step = call.optional("step", Value::integer(1)).as_integer();
  if (step == 0) fail(ErrorKind::invalid_argument, "a range's step is zero");
  Items items;
  while (step > 0 ? next < stop : next > stop) {
    if (items.size() == kMaxRange) fail(ErrorKind::invalid_argument, "a range has more than {} items", kMaxRange);
    items.push_back(Value::integer(next));
    if (__builtin_add_overflow(next, step, &next)) break;
  }
  return Value::list(std::move(items));
}

Value raise_exception(const Call& call) { throw Refusal(std::string(to_text(call.required("message")).view())); }

Value strftime_now(const Call& call) {
  const Text& format = call.required("format").as_text();
  // Month names are English whatever locale the program has set.
  const std::unique_ptr<std::remove_pointer_t<locale_t>, decltype(&freelocale)> english(
      newlocale(LC_ALL_MASK, "C", nullptr), freelocale);
  if (!english) fail(ErrorKind::io, "cannot load the C locale");
  std::array<char, 1024> buffer{};
  const size_t size =
      strftime_l(buffer.data(), buffer.size(), std::string(format.view()).c_str(), &call.context.now, english.get());
  if (size == 0 && !format.view().empty()) {
    fail(ErrorKind::invalid_argument, "a formatted time is longer than {} bytes", buffer.size() - 1);
  }
  return Value::string({buffer.data(), size}, format.origin(0, format.size()));
}

constexpr Builtin kFunctions[] = {
    {"dict", make_dict, {}, true},
    {"namespace", make_namespace, {}, true},
    {"raise_exception", raise_exception, {"message"}},
    {"range", range, {"start", "stop", "step"}},
    {"strftime_now", strftime_now, {"format"}},
};

}  // namespace

const Builtin* find_function(std::string_view name) { return find_in(kFunctions, name); }

}  // namespace hunch::text::jinja
