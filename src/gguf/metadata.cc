#include "gguf/metadata.h"

#include "base/error.h"

namespace hunch::gguf {

template <class Items>
const Items* Metadata::find(std::string_view key, bool is_array, std::string_view expected) const {
  const auto entry = entries_.find(key);
  if (entry == entries_.end()) return nullptr;
  const auto* items = std::get_if<Items>(&entry->second.items);
  if (items == nullptr || entry->second.is_array != is_array) {
    fail(ErrorKind::bad_file, "the model's {} is not {}", key, expected);
  }
  return items;
}

std::optional<int64_t> Metadata::integer(std::string_view key) const {
  if (const auto* items = find<Value::Integers>(key, false, "an integer")) return items->front();
  return std::nullopt;
}

std::optional<double> Metadata::real(std::string_view key) const {
  const auto entry = entries_.find(key);
  if (entry == entries_.end()) return std::nullopt;
  if (std::holds_alternative<Value::Integers>(entry->second.items)) return static_cast<double>(*integer(key));
  return find<Value::Reals>(key, false, "a number")->front();
}

std::optional<bool> Metadata::flag(std::string_view key) const {
  if (const auto* items = find<Value::Integers>(key, false, "a boolean")) return items->front() != 0;
  return std::nullopt;
}

std::optional<std::string_view> Metadata::string(std::string_view key) const {
  if (const auto* items = find<Value::Strings>(key, false, "a string")) return items->front();
  return std::nullopt;
}

const Value::Integers* Metadata::integers(std::string_view key) const {
  return find<Value::Integers>(key, true, "a list of integers");
}

const Value::Reals* Metadata::reals(std::string_view key) const {
  return find<Value::Reals>(key, true, "a list of floats");
}

const Value::Strings* Metadata::strings(std::string_view key) const {
  return find<Value::Strings>(key, true, "a list of strings");
}

int Metadata::bounded(std::string_view key, int low, int high, std::optional<int> fallback) const {
  std::optional<int64_t> value = integer(key);
  if (!value) value = fallback;
  if (!value) fail(ErrorKind::bad_file, "the model lacks {}", key);
  if (*value < low || *value > high) {
    fail(ErrorKind::bad_file, "the model's {} is {}, outside the range {} to {}", key, *value, low, high);
  }
  return static_cast<int>(*value);
}

void Metadata::set_u32(std::string key, uint32_t value) {
  set(std::move(key), {ValueType::u32, false, Value::Integers{value}});
}

void Metadata::set_i32(std::string key, int32_t value) {
  set(std::move(key), {ValueType::i32, false, Value::Integers{value}});
}

void Metadata::set_f32(std::string key, float value) {
  set(std::move(key), {ValueType::f32, false, Value::Reals{value}});
}

void Metadata::set_flag(std::string key, bool value) {
  set(std::move(key), {ValueType::boolean, false, Value::Integers{value ? 1 : 0}});
}

void Metadata::set_string(std::string key, std::string value) {
  set(std::move(key), {ValueType::string, false, Value::Strings{std::move(value)}});
}

void Metadata::set_i32s(std::string key, Value::Integers values) {
  set(std::move(key), {ValueType::i32, true, std::move(values)});
}

void Metadata::set_strings(std::string key, Value::Strings values) {
  set(std::move(key), {ValueType::string, true, std::move(values)});
}

}  // namespace hunch::gguf
