#pragma once

#include <ggml.h>

#include <array>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/arithmetic.h"

namespace hunch::ggml {

using Extents = std::array<int64_t, GGML_MAX_DIMS>;

// Passes are padded to a few sizes, so that graphs can be reused. Up to 8 rows, GPUs multiply row by row and each one
// costs; beyond that they work on tiles.
inline int padded_rows(int rows) { return round_up(rows, rows <= 8 ? 1 : rows <= 64 ? 8 : rows <= 256 ? 32 : 64); }

// The named arrays that one pass takes from the host. A graph depends on their names and extents and on nothing else.
class Feeds {
 public:
  struct Feed {
    ggml_type type;
    Extents extents;
    std::shared_ptr<const void> data;
  };

  // Extents that are left out are 1; by default it is a list.
  template <class T>
  void add(const std::string& name, std::vector<T> items, Extents extents = {}) {
    if (extents[0] == 0) extents[0] = std::ssize(items);
    for (int64_t& extent : extents) extent = std::max<int64_t>(extent, 1);
    const auto owner = std::make_shared<std::vector<T>>(std::move(items));
    feeds_[name] = {type_of(T{}), extents, {owner, owner->data()}};
  }

  bool has(const std::string& name) const { return feeds_.contains(name); }
  const Feed& operator[](const std::string& name) const { return feeds_.at(name); }

  std::map<std::string, Extents> shape() const {
    std::map<std::string, Extents> shape;
    for (const auto& [name, feed] : feeds_) shape.emplace(name, feed.extents);
    return shape;
  }

 private:
  static ggml_type type_of(float /*item*/) { return GGML_TYPE_F32; }
  static ggml_type type_of(ggml_fp16_t /*item*/) { return GGML_TYPE_F16; }
  static ggml_type type_of(int32_t /*item*/) { return GGML_TYPE_I32; }
  static ggml_type type_of(int64_t /*item*/) { return GGML_TYPE_I64; }

  std::map<std::string, Feed> feeds_;
};

}  // namespace hunch::ggml
