#include "text/jinja/builtins.h"

#include <algorithm>
#include <unordered_map>

namespace hunch::text::jinja {
namespace {

// The size of `parameters` for a name that is not among them.
size_t position_of(const Builtin& builtin, std::string_view parameter) {
  return std::find(builtin.parameters.begin(), builtin.parameters.end(), parameter) - builtin.parameters.begin();
}

void check_arguments(const Builtin& builtin, const Arguments& arguments) {
  const size_t count = position_of(builtin, "");
  if (arguments.positional.size() > count) reject("'{}' takes at most {} arguments", builtin.name, count);
  for (const auto& keyword : arguments.keywords) {
    const size_t position = position_of(builtin, keyword.first.as_string());
    if (position >= count || position < arguments.positional.size()) {
      reject("'{}' got the unexpected argument '{}'", builtin.name, keyword.first.as_string());
    }
  }
}

class BoundBuiltin : public Object {
 public:
  BoundBuiltin(const Builtin& builtin, const Value& self) : builtin_(builtin), self_(self) {
    depth = deeper(self.depth());
  }

  Value call(const Arguments& arguments) override { return invoke(builtin_, self_, arguments); }

 private:
  const Builtin& builtin_;
  Value self_;
};

class Index {
 public:
  Index(std::initializer_list<Table> tables) {
    for (const Table table : tables) {
      for (const Builtin& builtin : table) by_name_.emplace(builtin.name, &builtin);
    }
  }

  const Builtin* find(std::string_view name) const {
    Sandbox::spend(1 + name.size() / 32);
    const auto found = by_name_.find(name);
    return found == by_name_.end() ? nullptr : found->second;
  }

 private:
  std::unordered_map<std::string_view, const Builtin*> by_name_;
};

}  // namespace

const Value* Call::given(std::string_view parameter) const {
  const size_t position = position_of(builtin, parameter);
  return position < arguments.positional.size() ? &arguments.positional[position] : arguments.keyword(parameter);
}

const Value& Call::required(std::string_view parameter) const {
  const Value* value = given(parameter);
  if (!value) reject("'{}' needs the argument '{}'", builtin.name, parameter);
  return *value;
}

Value Call::optional(std::string_view parameter, const Value& fallback) const {
  const Value* value = given(parameter);
  return value ? *value : fallback;
}

std::optional<std::string_view> Call::optional_string(std::string_view parameter) const {
  const Value* value = given(parameter);
  if (!value || value->is_none()) return std::nullopt;
  return value->as_string();
}

int64_t Call::integer(std::string_view parameter, int64_t fallback) const {
  const Value* value = given(parameter);
  return value && !value->is_none() ? value->as_integer() : fallback;
}

Value invoke(const Builtin& builtin, const Value& self, const Arguments& arguments) {
  Sandbox::spend(2);
  if (!builtin.variadic) check_arguments(builtin, arguments);
  return builtin.run({builtin, self, arguments});
}

Value bind(const Builtin& builtin, const Value& self) { return Value(make_metered<BoundBuiltin>(builtin, self)); }

const Builtin* find_filter(std::string_view name) {
  static const Index kIndex = {text_filters(), list_filters(), number_filters()};
  return kIndex.find(name);
}

const Builtin* find_test(std::string_view name) {
  static const Index kIndex = {tests()};
  return kIndex.find(name);
}

const Builtin* find_method(Value::Kind kind, std::string_view name) {
  static const Index kStringIndex = {string_methods()};
  if (kind == Value::Kind::string) return kStringIndex.find(name);
  if (kind == Value::Kind::dict) return find_in(dict_methods(), name);
  return kind == Value::Kind::list || kind == Value::Kind::tuple ? find_in(list_methods(), name) : nullptr;
}

const Builtin& filter_named(std::string_view name) {
  const Builtin* filter = find_filter(name);
  if (!filter) fail(ErrorKind::unsupported, "the filter '{}' is not supported", name);
  return *filter;
}

const Builtin& test_named(std::string_view name) {
  const Builtin* test = find_test(name);
  if (!test) fail(ErrorKind::unsupported, "the test '{}' is not supported", name);
  return *test;
}

const Builtin* find_in(Table table, std::string_view name) {
  for (const Builtin& builtin : table) {
    if (builtin.name == name) return &builtin;
  }
  return nullptr;
}

}  // namespace hunch::text::jinja
