#pragma once

#include <compare>

#include "text/jinja/value.h"

// Python's comparisons. `depth` counts the containers already entered.
namespace hunch::text::jinja {

bool equal(const Value& left, const Value& right, int depth = 0);
// Throws for values that have no order.
std::partial_ordering order(const Value& left, const Value& right, int depth = 0);

bool is_hashable(const Value& value, int depth = 0);
// Equal values have equal hashes.
size_t hash(const Value& value, int depth = 0);

// Sorts pairs by their first halves, keeping the order of equal ones.
void sort_by_key(MeteredVector<Dict::Entry>& pairs, bool descending);

}  // namespace hunch::text::jinja
