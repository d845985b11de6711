#include "text/jinja/builtins.h"

#include <algorithm>

#include "text/jinja/access.h"

namespace hunch::text::jinja {
namespace {

// The size of `parameters` for a name that is not among them.
size_t position_of(const Builtin& builtin, std::string_view parameter) {
  return std::find(builtin.parameters.begin(), builtin.parameters.end(), parameter) - builtin.parameters.begin();
}

void check_arguments(const Builtin& builtin, const Arguments& arguments) {
  const size_t count = position_of(builtin, "");
  if (arguments.positional.size() > count) {
    fail(ErrorKind::invalid_argument, "'{}' takes at most {} arguments", builtin.name, count);
  }
  for (const auto& keyword : arguments.keywords) {
    const size_t position = position_of(builtin, keyword.first);
    if (position >= count || position < arguments.positional.size()) {
      fail(ErrorKind::invalid_argument, "'{}' got the unexpected argument '{}'", builtin.name, keyword.first);
    }
  }
}

}  // namespace

const Value* Arguments::keyword(std::string_view name) const {
  for (const auto& [key, value] : keywords) {
    if (key == name) return &value;
  }
  return nullptr;
}

const Value* Call::given(std::string_view parameter) const {
  const size_t position = position_of(builtin, parameter);
  return position < arguments.positional.size() ? &arguments.positional[position] : arguments.keyword(parameter);
}

const Value& Call::required(std::string_view parameter) const {
  const Value* value = given(parameter);
  if (!value) fail(ErrorKind::invalid_argument, "'{}' needs the argument '{}'", builtin.name, parameter);
  return *value;
}

Value Call::optional(std::string_view parameter, const Value& fallback) const {
  const Value* value = given(parameter);
  return value ? *value : fallback;
}

std::optional<std::string_view> Call::optional_string(std::string_view parameter) const {
  const Value* value = given(parameter);
  if (!value || value->is(Value::Kind::none)) return std::nullopt;
  return value->as_text().view();
}

Value invoke(const Builtin& builtin, const Value& self, const Arguments& arguments, Context& context) {
  if (!builtin.variadic) check_arguments(builtin, arguments);
  const auto pay_for_reading = [&](const Value& value) {
    context.budget.spend_on_bytes(value.is(Value::Kind::string) ? value.as_text().size() : 0);
  };
  pay_for_reading(self);
  for (const Value& value : arguments.positional) pay_for_reading(value);
  for (const auto& keyword : arguments.keywords) pay_for_reading(keyword.second);
  return paid(builtin.run({builtin, self, arguments, context}), context.budget);
}

const Builtin* find_in(std::span<const Builtin> table, std::string_view name) {
  for (const Builtin& builtin : table) {
    if (builtin.name == name) return &builtin;
  }
  return nullptr;
}

}  // namespace hunch::text::jinja
