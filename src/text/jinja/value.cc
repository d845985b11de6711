#include "text/jinja/value.h"

#include <algorithm>

#include "text/jinja/limits.h"

namespace hunch::text::jinja {

// A value that holds others. A function holds the value that it is a method of, as its one item.
struct Value::Container {
  Items items;
  Entries entries;
  const Builtin* builtin = nullptr;
  int depth = 1;
  size_t bytes = 0;  // the deep sizes of the contents
};

Value::Value(Text text) : kind_(Kind::string), data_(std::make_shared<const Text>(std::move(text))) {}

Value Value::list(Items items, Kind kind) { return from_container(kind, {.items = std::move(items)}); }

Value Value::dict(Entries entries) { return from_container(Kind::dict, {.entries = std::move(entries)}); }

Value Value::name_space() { return {Kind::name_space, std::make_shared<Variables>()}; }

Value Value::function(const Builtin& builtin, const Value& self) {
  return from_container(Kind::function, {.items = {self}, .builtin = &builtin});
}

Value Value::from_container(Kind kind, Container container) {
  const auto measure = [&](const Value& part) {
    part.expect_storable();
    container.bytes += part.deep_size();
    if (const auto* inner = std::get_if<std::shared_ptr<const Container>>(&part.data_)) {
      container.depth = std::max(container.depth, (*inner)->depth + 1);
    }
  };
  for (const Value& item : container.items) measure(item);
  for (const auto& [key, value] : container.entries) {
    measure(key);
    measure(value);
  }
  if (container.items.size() > kMaxItems) fail(ErrorKind::invalid_argument, "a list has more than {} items", kMaxItems);
  if (container.depth > kMaxNesting) fail(ErrorKind::invalid_argument, "a value nests more than {} deep", kMaxNesting);
  check_size(container.bytes);
  return {kind, std::make_shared<const Container>(std::move(container))};
}

size_t Value::deep_size() const {
  if (is(Kind::string)) return sizeof(Value) + as_text().size();
  return sizeof(Value) + (std::holds_alternative<std::shared_ptr<const Container>>(data_) ? container().bytes : 0);
}

void Value::check_size(size_t deep_size) {
  if (deep_size > kMaxValueBytes)
    fail(ErrorKind::invalid_argument, "a value is larger than {} MiB", kMaxValueBytes >> 20);
}

bool Value::is_true() const {
  if (is_number()) return as_real() != 0;
  if (is(Kind::string)) return !as_text().view().empty();
  if (is(Kind::list) || is(Kind::tuple)) return !as_items().empty();
  if (is(Kind::dict)) return !as_entries().empty();
  return is_defined() && !is(Kind::none);
}

std::string_view Value::kind_name() const {
  static constexpr std::string_view kNames[] = {
      "an undefined value", "none",   "a boolean",   "an integer", "a float", "a string", "a list", "a tuple",
      "a generator",        "a dict", "a namespace", "a function"};
  return kNames[static_cast<int>(kind_)];
}

int64_t Value::as_integer() const {
  expect(is_integral(), "an integer");
  return std::get<int64_t>(data_);
}

double Value::as_real() const {
  expect(is_number(), "a number");
  return is(Kind::real) ? std::get<double>(data_) : static_cast<double>(as_integer());
}

const Text& Value::as_text() const {
  expect(is(Kind::string), "a string");
  return *std::get<std::shared_ptr<const Text>>(data_);
}

const Items& Value::as_items() const {
  expect(has_items(), "a list");
  return container().items;
}

const Entries& Value::as_entries() const {
  expect(is(Kind::dict), "a dict");
  return container().entries;
}

const Variables& Value::attributes() const {
  expect(is(Kind::name_space), "a namespace");
  return *std::get<std::shared_ptr<Variables>>(data_);
}

void Value::set_attribute(std::string_view name, Value value) const {
  expect(is(Kind::name_space), "a namespace");
  value.expect_storable();
  std::get<std::shared_ptr<Variables>>(data_)->insert_or_assign(std::string(name), std::move(value));
}

const Builtin& Value::builtin() const {
  expect(is(Kind::function), "a function");
  return *container().builtin;
}

const Value& Value::bound_self() const {
  expect(is(Kind::function), "a function");
  return container().items[0];
}

const Value::Container& Value::container() const { return *std::get<std::shared_ptr<const Container>>(data_); }

void Value::expect(bool holds, std::string_view expected) const {
  if (!holds) fail(ErrorKind::invalid_argument, "expected {}, not {}", expected, kind_name());
}

void Value::expect_storable() const {
  if (is(Kind::name_space)) fail(ErrorKind::unsupported, "a namespace inside another value is not supported");
}

}  // namespace hunch::text::jinja
