#pragma once

#include <array>
#include <ctime>
#include <optional>
#include <span>
#include <string_view>

#include "text/jinja/limits.h"
#include "text/jinja/value.h"

// Filters, tests, methods and functions. Each kind is one table in its own file.
namespace hunch::text::jinja {

// The state of one render that built-ins may use.
struct Context {
  Budget budget;
  std::tm now;
};

struct Arguments {
  Items positional;
  std::vector<std::pair<std::string_view, Value>> keywords;

  const Value* keyword(std::string_view name) const;
};

// One use of a built-in. It borrows all that it holds.
struct Call {
  const Builtin& builtin;
  const Value& self;  // what is filtered or tested, or a method's object; undefined for a function
  const Arguments& arguments;
  Context& context;

  // These take a name from the built-in's `parameters`.
  const Value* given(std::string_view parameter) const;
  const Value& required(std::string_view parameter) const;
  Value optional(std::string_view parameter, const Value& fallback = Value::none()) const;
  // Nothing for none too.
  std::optional<std::string_view> optional_string(std::string_view parameter) const;
};

struct Builtin {
  std::string_view name;
  Value (*run)(const Call&);
  std::array<std::string_view, 4> parameters = {};
  bool variadic = false;  // takes any arguments
};

// Checks the arguments against the parameters, runs the built-in and charges for it.
Value invoke(const Builtin& builtin, const Value& self, const Arguments& arguments, Context& context);

// These throw `unsupported` for an unknown name.
const Builtin& filter_named(std::string_view name);
const Builtin& test_named(std::string_view name);

// These give null for an unknown name.
const Builtin* find_method(Value::Kind kind, std::string_view name);
const Builtin* find_function(std::string_view name);
const Builtin* find_in(std::span<const Builtin> table, std::string_view name);

// Thrown by raise_exception, so that the template's own message reaches the user as it is.
struct Refusal : Error {
  explicit Refusal(const std::string& message) : Error(ErrorKind::invalid_argument, message) {}
};

}  // namespace hunch::text::jinja
