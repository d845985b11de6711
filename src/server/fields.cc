#include "server/fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "server/refusal.h"

namespace hunch::server {

const Json& Field::json() const {
  static const Json absent;
  return value_ != nullptr ? *value_ : absent;
}

const Field& Field::required() const {
  if (!*this) refuse("is required");
  return *this;
}

void Field::refuse(std::string_view complaint) const {
  throw Refusal(400, path_.empty() ? fmt::format("the body {}", complaint) : fmt::format("'{}' {}", path_, complaint));
}

Field Field::operator[](std::string_view key) const {
  if (*this && !value_->is_object()) refuse("must be an object");
  const auto member = json().find(std::string(key));
  return {member == json().end() ? nullptr : &*member, fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key)};
}

Field Field::first_of(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) {
    if (Field member = (*this)[key]) return member;
  }
  return (*this)[*keys.begin()];
}

std::vector<Field> Field::items() const {
  if (*this && !value_->is_array()) refuse("must be an array");
  std::vector<Field> items;
  for (const Json& item : json()) items.push_back({&item, fmt::format("{}[{}]", path_, items.size())});
  return items;
}

std::optional<bool> Field::boolean() const {
  if (!*this) return std::nullopt;
  if (!value_->is_boolean()) refuse("must be true or false");
  return value_->get<bool>();
}

std::optional<int64_t> Field::integer() const {
  if (!*this) return std::nullopt;
  if (value_->is_number_unsigned())
    return static_cast<int64_t>(std::min<uint64_t>(value_->get<uint64_t>(), std::numeric_limits<int64_t>::max()));
  if (value_->is_number_integer()) return value_->get<int64_t>();
  if (!value_->is_number() || std::trunc(value_->get<double>()) != value_->get<double>())
    refuse("must be a whole number");
  return static_cast<int64_t>(std::clamp(value_->get<double>(), -9e18, 9e18));
}

std::optional<int> Field::count() const {
  const std::optional<int64_t> wide = integer();
  if (!wide) return std::nullopt;
  return static_cast<int>(std::clamp<int64_t>(*wide, std::numeric_limits<int>::min(), std::numeric_limits<int>::max()));
}

std::optional<double> Field::number() const {
  if (!*this) return std::nullopt;
  if (!value_->is_number()) refuse("must be a number");
  return value_->get<double>();
}

std::optional<std::string> Field::string() const {
  if (!*this) return std::nullopt;
  if (!value_->is_string()) refuse("must be a string");
  return value_->get<std::string>();
}

}  // namespace hunch::server
