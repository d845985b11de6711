#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/json.h"

namespace hunch::server {

// A place in a request's JSON, which knows its own path for error messages. Null counts as absent. Each reader gives
// nothing for an absent value, and throws a 400 that names the path for one of the wrong type. The JSON outlives it.
class Field {
 public:
  explicit Field(const Json& body) : value_(&body) {}

  explicit operator bool() const { return value_ != nullptr && !value_->is_null(); }
  // Null if absent.
  const Json& json() const;
  bool is_empty_string() const { return json().is_string() && json().get_ref<const std::string&>().empty(); }
  const std::string& path() const { return path_; }
  // The same field. Throws if it is absent.
  const Field& required() const;
  // Throws a 400 such as "'messages[2].role' must be a string", of which `complaint` is the part after the path.
  [[noreturn]] void refuse(std::string_view complaint) const;

  // A member of an object. That of an absent field is absent.
  Field operator[](std::string_view key) const;
  // The first of these members that is present, or else the first.
  Field first_of(std::initializer_list<std::string_view> keys) const;
  // Of an array; none if absent.
  std::vector<Field> items() const;

  std::optional<bool> boolean() const;
  std::optional<int64_t> integer() const;  // 5.0 counts
  std::optional<int> count() const;        // an integer, clamped to the range of int
  std::optional<double> number() const;
  std::optional<std::string> string() const;
  std::string text() const { return *required().string(); }

 private:
  Field(const Json* value, std::string path) : value_(value), path_(std::move(path)) {}

  const Json* value_;
  std::string path_;
};

}  // namespace hunch::server
