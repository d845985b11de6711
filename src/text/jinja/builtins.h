#pragma once

#include <array>
#include <ctime>
#include <optional>
#include <span>
#include <string_view>

#include "text/jinja/value.h"

// Filters, tests, methods and functions. They are listed in tables, next to their code.
namespace hunch::text::jinja {

struct Builtin;

// One use of a built-in. It borrows all that it holds.
struct Call {
  const Builtin& builtin;
  const Value& self;  // what is filtered or tested, or a method's object
  const Arguments& arguments;

  // These take a name from the built-in's `parameters`.
  const Value* given(std::string_view parameter) const;
  const Value& required(std::string_view parameter) const;
  Value optional(std::string_view parameter, const Value& fallback = Value::none()) const;
  // These treat none as absent.
  std::optional<std::string_view> optional_string(std::string_view parameter) const;
  int64_t integer(std::string_view parameter, int64_t fallback) const;
  bool flag(std::string_view parameter) const { return optional(parameter).is_true(); }
};

struct Builtin {
  std::string_view name;
  Value (*run)(const Call&);
  std::array<std::string_view, 4> parameters = {};
  bool variadic = false;  // takes any arguments
  bool mutates = false;   // changes its object
};

// Checks the arguments against the parameters, and runs the built-in.
Value invoke(const Builtin& builtin, const Value& self, const Arguments& arguments);
// A function that invokes `builtin`, which must be static.
Value bind(const Builtin& builtin, const Value& self);

// These give null for an unknown name.
const Builtin* find_filter(std::string_view name);
const Builtin* find_test(std::string_view name);
const Builtin* find_method(Value::Kind kind, std::string_view name);
// Undefined for an unknown name.
Value find_function(std::string_view name, const std::tm& now);

// These throw `unsupported` for an unknown name.
const Builtin& filter_named(std::string_view name);
const Builtin& test_named(std::string_view name);

using Table = std::span<const Builtin>;
const Builtin* find_in(Table table, std::string_view name);

Table text_filters();
Table list_filters();
Table number_filters();
Table tests();
Table string_methods();
Table list_methods();
Table dict_methods();

// Thrown by raise_exception, so that the template's own message reaches the user as it is.
struct Refusal : Error {
  explicit Refusal(const std::string& message) : Error(ErrorKind::invalid_argument, message) {}
};

}  // namespace hunch::text::jinja
