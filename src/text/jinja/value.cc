#include "text/jinja/value.h"

#include <algorithm>
#include <bit>
#include <random>
#include <string>

#include "text/jinja/compare.h"

namespace hunch::text::jinja {
namespace {

constexpr size_t kLargestUnindexedDict = 12;

// The secret factor keeps an author from choosing keys that share a bucket, which would cost time but no steps.
size_t scattered_hash(const Value& key, int depth) {
  static const size_t kFactor = size_t{std::random_device()()} << 32 | std::random_device()() | 1;
  return hash(key, depth) * kFactor;
}

struct ItemHolder : Holder {
  void drop_contents() override { items.clear(); }

  Items items;
  std::string label;
};

struct DictHolder : Holder {
  void drop_contents() override { entries = {}; }

  Dict entries;
};

}  // namespace

Value::Value(Text text, bool safe) : kind_(Kind::string), bits_(safe), shared_(make_metered<Text>(std::move(text))) {}

Value::Value(std::shared_ptr<Object> object) : Value(Kind::object, std::move(object)) {}

Value::Value(Kind kind, std::shared_ptr<Holder> holder) : kind_(kind), shared_(std::move(holder)) {}

Value Value::real(double value) { return {Kind::real, std::bit_cast<int64_t>(value)}; }

Value Value::list(Items items, Kind kind, std::string_view label) {
  check_item_count(items.size());
  auto holder = make_metered<ItemHolder>();
  for (const Value& item : items) holder->depth = std::max(holder->depth, deeper(item.depth()));
  holder->items = std::move(items);
  holder->label = label;
  return {kind, std::move(holder)};
}

Value Value::dict(Dict entries, Kind kind) {
  auto holder = make_metered<DictHolder>();
  for (const auto& [key, value] : entries) {
    holder->depth = std::max(holder->depth, deeper(std::max(key.depth(), value.depth())));
  }
  holder->entries = std::move(entries);
  return {kind, std::move(holder)};
}

template <class Contents>
Contents& Value::contents(bool holds, std::string_view expected) const {
  expect(holds, expected);
  return static_cast<Contents&>(*static_cast<Holder*>(shared_.get()));
}

bool Value::is_true() const {
  if (is_integral()) return bits_ != 0;
  if (is(Kind::real)) return as_real() != 0;
  if (is_string()) return !as_string().empty();
  if (has_items()) return is(Kind::generator) || !as_items().empty();
  if (is(Kind::dict)) return as_dict().size() > 0;
  return is_defined() && !is_none();
}

std::string_view Value::kind_name() const {
  static constexpr std::string_view kNames[] = {"an undefined value",
                                                "none",
                                                "a boolean",
                                                "an integer",
                                                "a float",
                                                "a string",
                                                "a list",
                                                "a tuple",
                                                "a range",
                                                "a dict's view",
                                                "a generator",
                                                "a dict",
                                                "a namespace",
                                                "a function or a loop"};
  return kNames[static_cast<int>(kind_)];
}

int64_t Value::as_integer() const {
  expect(is_integral(), "an integer");
  return bits_;
}

double Value::as_real() const {
  expect(is_number(), "a number");
  return is(Kind::real) ? std::bit_cast<double>(bits_) : static_cast<double>(bits_);
}

const Text& Value::as_text() const {
  expect(is_string(), "a string");
  return *static_cast<const Text*>(shared_.get());
}

const Items& Value::as_items() const { return contents<ItemHolder>(has_items(), "a list").items; }

std::string_view Value::label() const { return contents<ItemHolder>(has_items(), "a list").label; }

const Dict& Value::as_dict() const { return contents<DictHolder>(is(Kind::dict), "a dict").entries; }

const Dict& Value::attributes() const { return contents<DictHolder>(is(Kind::name_space), "a namespace").entries; }

Object& Value::as_object() const { return contents<Object>(is(Kind::object), "a function"); }

Items& Value::edit_items() const {
  Items& items = contents<ItemHolder>(is(Kind::list), "a list").items;
  Sandbox::keep(std::static_pointer_cast<Holder>(shared_));
  return items;
}

Dict& Value::edit_dict() const {
  Dict& entries = contents<DictHolder>(is(Kind::dict), "a dict").entries;
  Sandbox::keep(std::static_pointer_cast<Holder>(shared_));
  return entries;
}

void Value::set_attribute(const Value& name, const Value& value) const {
  Dict& entries = contents<DictHolder>(is(Kind::name_space), "a namespace").entries;
  if (value.depth() > 0) Sandbox::keep(std::static_pointer_cast<Holder>(shared_));
  entries.set(name, value);
}

void Value::extend(const Text& suffix) {
  if (suffix.size() == 0) return;
  if (shared_.use_count() > 1) {
    Text copy;
    copy.reserve(as_text().size() + suffix.size());
    copy.append(as_text());
    *this = Value(std::move(copy), is_safe());
  }
  expect(is_string(), "a string");
  static_cast<Text*>(shared_.get())->append(suffix);
}

Items Value::consume(size_t count) const {
  Items& items = contents<ItemHolder>(is(Kind::generator), "a generator").items;
  if (count >= items.size()) return std::exchange(items, {});
  Sandbox::spend(items.size());
  Items taken(items.begin(), items.begin() + count);
  items.erase(items.begin(), items.begin() + count);
  return taken;
}

void Value::expect(bool holds, std::string_view expected) const {
  if (!holds) reject("expected {}, not {}", expected, kind_name());
}

int deeper(int depth) {
  if (depth >= kMaxValueDepth) reject("a value contains itself or nests more than {} deep", kMaxValueDepth);
  return depth + 1;
}

void check_item_count(size_t count) {
  if (count > kMaxItems) reject("a list or dict has more than {} items", kMaxItems);
}

const Value* Dict::find(const Value& key, int depth) const {
  const size_t at = position(key, depth);
  return at < size() ? &entries_[at].second : nullptr;
}

void Dict::set(const Value& key, Value value) {
  if (const size_t at = position(key, 0); at < size()) {
    entries_[at].second = std::move(value);
    return;
  }
  if (!is_hashable(key)) reject("{} cannot be a dict's key", key.kind_name());
  check_item_count(size() + 1);
  entries_.emplace_back(key, std::move(value));
  extend_index();
}

void Dict::erase(const Value& key) {
  const size_t at = position(key, 0);
  if (at == size()) return;
  entries_.erase(entries_.begin() + at);
  index_ = decltype(index_)();
  extend_index();
}

size_t Dict::position(const Value& key, int depth) const {
  if (index_.empty()) {
    size_t at = 0;
    while (at < size() && !equal(entries_[at].first, key, depth)) ++at;
    return at;
  }
  Sandbox::spend(4);  // for the cache misses
  for (auto [match, last] = index_.equal_range(scattered_hash(key, depth)); match != last; ++match) {
    if (equal(entries_[match->second].first, key, depth)) return match->second;
  }
  return size();
}

void Dict::extend_index() {
  if (size() <= kLargestUnindexedDict) return;
  for (size_t at = index_.size(); at < size(); ++at) index_.emplace(scattered_hash(entries_[at].first, 0), at);
}

const Value* Arguments::keyword(std::string_view name) const {
  Sandbox::spend(keywords.size());
  for (const auto& [key, value] : keywords) {
    if (key.as_string() == name) return &value;
  }
  return nullptr;
}

Value Object::call(const Arguments&) { reject("the value cannot be called"); }

Value Object::call_method(std::string_view name, const Arguments&) {
  fail(ErrorKind::unsupported, "the method '{}' is not supported here", name);
}

}  // namespace hunch::text::jinja
