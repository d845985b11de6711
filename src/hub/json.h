#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace hunch::hub {

// A read-only place in an untrusted JSON document, which it keeps alive. An absent member reads as null. A value of the
// wrong type throws an Error that names the document and the place. Safe to read from several threads.
class Json {
 public:
  // The largest real tokenizer.json files take about 33 MiB.
  static constexpr size_t kMaxBytes = 64 << 20;

  // `source` names the document in errors.
  static Json parse(std::string_view text, std::string source);
  static Json load(const std::filesystem::path& path);
  // Null if there is no such file.
  static Json load_optional(const std::filesystem::path& path);

  // False for null.
  explicit operator bool() const;
  bool is_string() const;
  bool is_array() const;
  bool is_object() const;

  Json operator[](std::string_view key) const;
  // This object, with the members of `base` that it lacks. Either may be null.
  Json over(const Json& base) const;
  // An object with this as its one member.
  Json under(const std::string& key) const;
  Json at(size_t index) const;
  size_t size() const;  // of a list; null counts as an empty one
  void for_each_member(const std::function<void(const std::string& key, const Json& value)>& visit) const;

  const std::string& string() const;  // lasts as long as the document
  int64_t integer(int64_t low, int64_t high) const;
  double real(double low, double high) const;

  std::string string_or(std::string_view fallback) const { return *this ? string() : std::string(fallback); }
  int64_t integer_or(int64_t fallback, int64_t low, int64_t high) const {
    return *this ? integer(low, high) : fallback;
  }
  double real_or(double fallback, double low, double high) const { return *this ? real(low, high) : fallback; }
  bool flag_or(bool fallback) const;

  // The start of the value as one line of JSON, for messages.
  std::string excerpt() const;

 private:
  struct Document;

  Json(std::shared_ptr<const Document> document, const nlohmann::json* value, std::string place);
  Json member(std::string_view key, const nlohmann::json* value) const;
  [[noreturn]] void reject(std::string_view expected) const;

  std::shared_ptr<const Document> document_;
  const nlohmann::json* value_;  // null for an absent member
  std::string place_;            // like "model.merges[3]"
};

}  // namespace hunch::hub
