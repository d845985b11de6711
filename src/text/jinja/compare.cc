#include "text/jinja/compare.h"

#include <algorithm>
#include <cmath>

namespace hunch::text::jinja {
namespace {

using Kind = Value::Kind;

bool equal_dicts(const Dict& left, const Dict& right, int depth) {
  return left.size() == right.size() && std::all_of(left.begin(), left.end(), [&](const Dict::Entry& entry) {
           const Value* other = right.find(entry.first, depth);
           return other && equal(entry.second, *other, depth);
         });
}

}  // namespace

bool equal(const Value& left, const Value& right, int depth) {
  Sandbox::spend(1);
  if (left.is_number() && right.is_number()) return std::is_eq(order(left, right));
  if (left.kind() != right.kind()) return false;
  if (left.is_same(right)) return true;
  if (left.is_string()) {
    return left.as_text().size() == right.as_text().size() && std::is_eq(order(left, right));
  }
  if (left.is(Kind::dict)) return equal_dicts(left.as_dict(), right.as_dict(), deeper(depth));
  if (!left.has_items() || left.is(Kind::generator)) return false;
  const Items& a = left.as_items();
  const Items& b = right.as_items();
  const auto same = [&](const Value& x, const Value& y) { return equal(x, y, deeper(depth)); };
  if (!left.is(Kind::view)) return std::equal(a.begin(), a.end(), b.begin(), b.end(), same);
  return left.label() != "dict_values" && std::is_permutation(a.begin(), a.end(), b.begin(), b.end(), same);
}

std::partial_ordering order(const Value& left, const Value& right, int depth) {
  if (left.is_integral() && right.is_integral()) return left.as_integer() <=> right.as_integer();
  if (left.is_number() && right.is_number()) return left.as_real() <=> right.as_real();
  if (left.is_string() && right.is_string()) {
    Sandbox::spend_on_comparing(std::min(left.as_text().size(), right.as_text().size()));
    return left.as_string().compare(right.as_string()) <=> 0;
  }
  if (left.kind() != right.kind() || !(left.is(Kind::list) || left.is(Kind::tuple))) {
    reject("cannot compare {} with {}", left.kind_name(), right.kind_name());
  }
  const Items& a = left.as_items();
  const Items& b = right.as_items();
  for (size_t i = 0; i < a.size() && i < b.size(); ++i) {
    if (!equal(a[i], b[i], deeper(depth))) return order(a[i], b[i], deeper(depth));
  }
  return a.size() <=> b.size();
}

bool is_hashable(const Value& value, int depth) {
  Sandbox::spend(1);
  if (!value.is(Kind::tuple)) return !value.is(Kind::list) && !value.is(Kind::dict) && !value.is(Kind::view);
  const Items& items = value.as_items();
  return std::all_of(items.begin(), items.end(), [&](const Value& item) { return is_hashable(item, deeper(depth)); });
}

size_t hash(const Value& value, int depth) {
  Sandbox::spend(1 + (value.is_string() ? value.as_text().size() / 32 : 0));
  if (value.is_string()) return std::hash<std::string_view>()(value.as_string());
  if (value.is_number()) return std::hash<double>()(value.as_real());
  size_t combined = 0;
  if (value.is(Kind::tuple)) {
    for (const Value& item : value.as_items()) combined = combined * 31 + hash(item, deeper(depth));
  }
  return combined;
}

// A merge stays within bounds even when the keys have no consistent order, as with NaN. std::stable_sort need not.
void sort_by_key(MeteredVector<Dict::Entry>& pairs, bool descending) {
  const auto precedes = [&](const Dict::Entry& a, const Dict::Entry& b) {
    if (equal(a.first, b.first)) return false;
    return std::is_lt(descending ? order(b.first, a.first) : order(a.first, b.first));
  };
  for (size_t width = 1; width < pairs.size(); width *= 2) {
    MeteredVector<Dict::Entry> merged;
    merged.reserve(pairs.size());
    for (size_t start = 0; start < pairs.size(); start += 2 * width) {
      const size_t middle = std::min(start + width, pairs.size());
      const size_t end = std::min(middle + width, pairs.size());
      for (size_t a = start, b = middle; a < middle || b < end;) {
        const bool takes_b = a == middle || (b < end && precedes(pairs[b], pairs[a]));
        merged.push_back(std::move(pairs[takes_b ? b++ : a++]));
      }
    }
    pairs = std::move(merged);
  }
}

}  // namespace hunch::text::jinja
