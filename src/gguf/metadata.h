#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace hunch::gguf {

// GGUF's ids for the types of metadata values.
enum class ValueType : uint32_t { u8, i8, u16, i16, u32, i32, f32, boolean, string, array, u64, i64, f64 };

// A scalar or a flat array. Items are widened in memory; `type` says how the file stores them.
struct Value {
  using Integers = std::vector<int64_t>;  // booleans too
  using Reals = std::vector<double>;
  using Strings = std::vector<std::string>;

  ValueType type;
  bool is_array;
  std::variant<Integers, Reals, Strings> items;

  bool operator==(const Value&) const = default;
};

// The key-value part of a GGUF file. A getter gives nothing for an absent key, and throws for a value of another kind.
// Views and pointers last until that key is set again.
class Metadata {
 public:
  std::optional<int64_t> integer(std::string_view key) const;
  std::optional<double> real(std::string_view key) const;  // takes integers too
  std::optional<bool> flag(std::string_view key) const;
  std::optional<std::string_view> string(std::string_view key) const;
  const Value::Integers* integers(std::string_view key) const;
  const Value::Reals* reals(std::string_view key) const;
  const Value::Strings* strings(std::string_view key) const;

  // An integer within [low, high]. Throws if it is outside, or absent with no fallback.
  int bounded(std::string_view key, int low, int high, std::optional<int> fallback = std::nullopt) const;

  void set(std::string key, Value value) { entries_.insert_or_assign(std::move(key), std::move(value)); }
  void erase(const std::string& key) { entries_.erase(key); }
  void set_u32(std::string key, uint32_t value);
  void set_i32(std::string key, int32_t value);
  void set_f32(std::string key, float value);
  void set_flag(std::string key, bool value);
  void set_string(std::string key, std::string value);
  void set_i32s(std::string key, Value::Integers values);
  void set_strings(std::string key, Value::Strings values);

  const std::map<std::string, Value, std::less<>>& entries() const { return entries_; }

 private:
  template <class Items>
  const Items* find(std::string_view key, bool is_array, std::string_view expected) const;

  std::map<std::string, Value, std::less<>> entries_;
};

}  // namespace hunch::gguf
