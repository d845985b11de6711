#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "text/jinja/sandbox.h"
#include "text/jinja/text.h"

namespace hunch::text::jinja {

class Value;
class Dict;
class Object;

using Items = MeteredVector<Value>;

// A template's value, with Python's semantics: copies share their contents. Only a render changes contents, and only
// those of its own values. Changes can build a cycle, so code that recurses over a value calls `deeper`.
class Value {
 public:
  enum class Kind : uint8_t {
    undefined,
    none,
    boolean,
    integer,
    real,
    string,
    list,
    tuple,
    range,
    view,       // from a dict's keys(), values() or items()
    generator,  // from a lazy filter: true even when empty, and emptied by reading
    dict,
    name_space,
    object,  // a function, a macro or `loop`
  };

  Value() = default;
  // A safe string is Python's Markup.
  explicit Value(Text text, bool safe = false);
  explicit Value(std::shared_ptr<Object> object);
  static Value none() { return {Kind::none, 0}; }
  static Value boolean(bool value) { return {Kind::boolean, value}; }
  static Value integer(int64_t value) { return {Kind::integer, value}; }
  static Value real(double value);
  static Value string(std::string_view bytes, Origin origin = Origin::trusted) { return Value(Text(bytes, origin)); }
  // `label` is how a range prints, or the name of a view's type. A tuple with a label is a result of `groupby`.
  static Value list(Items items, Kind kind = Kind::list, std::string_view label = {});
  static Value tuple(Items items) { return list(std::move(items), Kind::tuple); }
  static Value dict(Dict entries, Kind kind = Kind::dict);  // or a namespace

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_defined() const { return !is(Kind::undefined); }
  bool is_none() const { return is(Kind::none); }
  bool is_string() const { return is(Kind::string); }
  bool is_safe() const { return is_string() && bits_ != 0; }
  bool is_integral() const { return is(Kind::boolean) || is(Kind::integer); }
  bool is_number() const { return is_integral() || is(Kind::real); }
  bool has_items() const { return kind_ >= Kind::list && kind_ <= Kind::generator; }
  bool is_indexable() const { return kind_ >= Kind::string && kind_ <= Kind::range; }
  bool is_true() const;
  bool is_same(const Value& other) const {
    return kind_ == other.kind_ && bits_ == other.bits_ && shared_ == other.shared_;
  }
  std::string_view kind_name() const;  // reads like "a string"
  int depth() const { return kind_ > Kind::string ? static_cast<const Holder*>(shared_.get())->depth : 0; }

  // Each of these throws for a value of another kind.
  int64_t as_integer() const;
  double as_real() const;  // takes any number
  const Text& as_text() const;
  std::string_view as_string() const { return as_text().view(); }
  const Items& as_items() const;
  std::string_view label() const;
  const Dict& as_dict() const;
  const Dict& attributes() const;  // of a namespace
  Object& as_object() const;

  Items& edit_items() const;
  Dict& edit_dict() const;
  void set_attribute(const Value& name, const Value& value) const;
  // Makes this string longer: in place if nothing shares it, and otherwise as a copy.
  void extend(const Text& suffix);
  // Removes a generator's first items.
  Items consume(size_t count) const;

 private:
  Value(Kind kind, int64_t bits) : kind_(kind), bits_(bits) {}
  Value(Kind kind, std::shared_ptr<Holder> holder);
  template <class Contents>
  Contents& contents(bool holds, std::string_view expected) const;
  void expect(bool holds, std::string_view expected) const;

  Kind kind_ = Kind::undefined;
  int64_t bits_ = 0;              // a number, or whether a string is safe
  std::shared_ptr<void> shared_;  // a Text or a Holder
};

// Returns depth + 1, or throws past kMaxValueDepth.
int deeper(int depth);
void check_item_count(size_t count);

// Entries in insertion order.
class Dict {
 public:
  using Entry = std::pair<Value, Value>;

  size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

  // The pointer lasts until the next change. `depth` is that of a comparison in progress.
  const Value* find(const Value& key, int depth = 0) const;
  void set(const Value& key, Value value);
  void erase(const Value& key);

 private:
  size_t position(const Value& key, int depth) const;
  void extend_index();

  MeteredVector<Entry> entries_;
  // From a key's hash to its position. Empty for a small dict, where a scan is faster.
  std::unordered_multimap<size_t, size_t, std::hash<size_t>, std::equal_to<>, Metered<std::pair<const size_t, size_t>>>
      index_;
};

struct Arguments {
  Items positional;
  Dict keywords;

  const Value* keyword(std::string_view name) const;
};

// A value with behaviour of its own.
class Object : public Holder {
 public:
  virtual Value attribute(std::string_view /*name*/) { return {}; }
  virtual Value call(const Arguments& arguments);
  virtual Value call_method(std::string_view name, const Arguments& arguments);
};

}  // namespace hunch::text::jinja
