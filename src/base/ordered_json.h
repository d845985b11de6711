#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

// nlohmann::ordered_json for code that must survive std::bad_alloc, as all does that the server runs for a request.
// The library's own destructor allocates, which ends the process when memory is short, and its constructor from a
// braced list leaks when it throws. This type has both replaced.
namespace hunch {

// Only makes the type distinct from the library's.
template <class T, class Enable = void>
struct JsonSerializer : nlohmann::adl_serializer<T, Enable> {};

using OrderedJson = nlohmann::basic_json<nlohmann::ordered_map, std::vector, std::string, bool, int64_t, uint64_t,
                                         double, std::allocator, JsonSerializer>;

}  // namespace hunch

template <>
inline hunch::OrderedJson::~basic_json() noexcept {  // NOLINT(bugprone-exception-escape): it only swaps and frees
  // A container's pointer is null if allocating it failed.
  const auto last_child = [](basic_json& value) -> basic_json* {
    if (auto* items = value.get_ptr<array_t*>(); items != nullptr && !items->empty()) return &items->back();
    if (auto* items = value.get_ptr<object_t*>(); items != nullptr && !items->empty()) return &items->back().second;
    return nullptr;
  };
  // Empties the tree without a stack: on the way down, a child's place holds the chain of its ancestors.
  if (last_child(*this) != nullptr) {
    basic_json ancestors;
    while (true) {
      basic_json* child = last_child(*this);
      if (child != nullptr && last_child(*child) != nullptr) {
        child->swap(ancestors);
        swap(ancestors);
        continue;
      }
      if (child == nullptr) {
        if (ancestors.is_null()) break;
        swap(ancestors);
        last_child(*this)->swap(ancestors);
      }
      is_array() ? get_ptr<array_t*>()->pop_back() : get_ptr<object_t*>()->pop_back();
    }
  }
#if NLOHMANN_JSON_VERSION_MAJOR * 10000 + NLOHMANN_JSON_VERSION_MINOR * 100 + NLOHMANN_JSON_VERSION_PATCH < 31103
  if (!is_structured() || get_ptr<array_t*>() != nullptr || get_ptr<object_t*>() != nullptr) m_value.destroy(m_type);
#endif  // Later versions do that in a member's destructor.
}

template <>
inline hunch::OrderedJson::basic_json(initializer_list_t init, bool type_deduction, value_t manual_type)
    : basic_json() {
  const bool has_pairs = std::all_of(init.begin(), init.end(), [](const auto& item) {
    return item->is_array() && item->size() == 2 && (*item)[0].is_string();
  });
  if (type_deduction ? !has_pairs : manual_type == value_t::array) {
    *this = array_t(init.begin(), init.end());
    return;
  }
  *this = basic_json(value_t::object);
  object_t& members = get_ref<object_t&>();
  members.reserve(init.size());
  for (const auto& item : init) {
    basic_json pair = item.moved_or_copied();
    members.emplace(pair.at(0).get_ref<const string_t&>(), std::move(pair.at(1)));
  }
}
