#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "text/jinja/text.h"

namespace hunch::text::jinja {

class Value;
struct Builtin;

using Items = std::vector<Value>;
using Entries = std::vector<std::pair<Value, Value>>;  // in insertion order
using Variables = std::map<std::string, Value, std::less<>>;

// A template's value, with Python's semantics. Copies are cheap and share their contents, which are immutable and so
// thread-safe. The exception is a namespace. No value may contain one, which rules out cycles. The factories throw
// past the limits on depth and size, so code that recurses over a value needs no checks of its own.
class Value {
 public:
  // A generator is the result of a lazy filter: a list that is true even when empty.
  enum class Kind : uint8_t {
    undefined,
    none,
    boolean,
    integer,
    real,
    string,
    list,
    tuple,
    generator,
    dict,
    name_space,
    function
  };

  Value() = default;
  explicit Value(Text text);
  static Value none() { return {Kind::none, {}}; }
  static Value boolean(bool value) { return {Kind::boolean, int64_t{value}}; }
  static Value integer(int64_t value) { return {Kind::integer, value}; }
  static Value real(double value) { return {Kind::real, value}; }
  static Value string(std::string_view bytes, Origin origin = Origin::trusted) { return Value(Text(bytes, origin)); }
  static Value list(Items items, Kind kind = Kind::list);  // or a tuple, or a generator
  static Value dict(Entries entries);                      // the keys must be distinct
  static Value name_space();
  static Value function(const Builtin& builtin, const Value& self);  // `builtin` must be static

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_defined() const { return !is(Kind::undefined); }
  bool is_integral() const { return is(Kind::boolean) || is(Kind::integer); }
  bool is_number() const { return is_integral() || is(Kind::real); }
  bool has_items() const { return is(Kind::list) || is(Kind::tuple) || is(Kind::generator); }
  bool is_true() const;
  std::string_view kind_name() const;  // reads like "a string"

  // The memory that the value would take if it shared nothing, which is what printing or comparing has to walk.
  size_t deep_size() const;
  static void check_size(size_t deep_size);

  // Each of these throws for a value of another kind.
  int64_t as_integer() const;
  double as_real() const;  // takes any number
  const Text& as_text() const;
  const Items& as_items() const;
  const Entries& as_entries() const;
  const Variables& attributes() const;
  void set_attribute(std::string_view name, Value value) const;
  const Builtin& builtin() const;
  const Value& bound_self() const;

 private:
  struct Container;
  using Data = std::variant<int64_t, double, std::shared_ptr<const Text>, std::shared_ptr<const Container>,
                            std::shared_ptr<Variables>>;

  Value(Kind kind, Data data) : kind_(kind), data_(std::move(data)) {}
  static Value from_container(Kind kind, Container container);
  const Container& container() const;
  void expect(bool holds, std::string_view expected) const;
  void expect_storable() const;

  Kind kind_ = Kind::undefined;
  Data data_;
};

}  // namespace hunch::text::jinja
