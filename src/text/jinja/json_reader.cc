#include "text/jinja/json_reader.h"

#include <nlohmann/json.hpp>

#include <limits>
#include <string>
#include <vector>

#include "base/json_reader.h"

namespace hunch::text::jinja {
namespace {

constexpr JsonRules kValueJsonRules{
    .max_depth = kMaxNesting, .max_values = kMaxItems, .counts_keys_as_values = true, .repairs_surrogates = true};

// Receives the events of nlohmann's parser, which does not recurse.
class Builder {
 public:
  explicit Builder(Origin origin) : origin_(origin), open_(1) {}

  Value result() const { return open_[0].at(0); }

  bool null() { return add(Value::none()); }
  bool boolean(bool value) { return add(Value::boolean(value)); }
  bool number_integer(int64_t value) { return add(Value::integer(value)); }
  bool number_unsigned(uint64_t value) {
    return add(value > std::numeric_limits<int64_t>::max() ? Value::real(static_cast<double>(value))
                                                           : Value::integer(static_cast<int64_t>(value)));
  }
  bool number_float(double value, const std::string&) { return add(Value::real(value)); }
  bool string(const std::string& value) { return add(Value::string(value, origin_)); }
  bool key(const std::string& value) { return string(value); }
  static bool binary(const nlohmann::json::binary_t&) { return false; }

  bool start_array(size_t) {
    open_.emplace_back();
    return true;
  }
  bool start_object(size_t size) { return start_array(size); }
  bool end_array() { return add(Value::list(close())); }
  bool end_object() {
    const Items halves = close();
    Dict entries;
    for (size_t i = 0; i < halves.size(); i += 2) entries.set(halves[i], halves[i + 1]);
    return add(Value::dict(std::move(entries)));
  }

  template <class Exception>
  static bool parse_error(size_t, const std::string&, const Exception& error) {
    throw Exception(error);
  }

 private:
  bool add(Value value) {
    open_.back().push_back(std::move(value));
    return true;
  }

  Items close() {
    Items items = std::move(open_.back());
    open_.pop_back();
    return items;
  }

  Origin origin_;
  std::vector<Items> open_;  // the innermost last; an object's keys and values alternate
};

}  // namespace

Value read_json(std::string_view json, Origin origin, std::string_view subject) {
  if (json.size() > kMaxStringBytes) reject("{} is longer than {} MiB", subject, kMaxStringBytes >> 20);
  Sandbox::spend(16 + json.size());
  return parse_json_with(json, subject, kValueJsonRules, [&](std::string_view checked) {
    Builder builder(origin);
    nlohmann::json::sax_parse(checked, &builder);
    return builder.result();
  });
}

}  // namespace hunch::text::jinja
