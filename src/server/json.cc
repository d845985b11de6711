#include "server/json.h"

#include <fmt/core.h>

#include <vector>

#include "base/json_surrogates.h"
#include "server/refusal.h"

namespace hunch::server {
namespace {

constexpr size_t kMaxDepth = 96;
constexpr size_t kMaxValues = 4'000'000;
// An object finds a key by a linear search, so reading one takes the square of its size. This is one of 10,000 keys.
constexpr size_t kMaxKeyComparisons = 50'000'000;

// Checks the limits before anything is built.
class Measure final : public nlohmann::json_sax<Json> {
 public:
  bool null() override { return count(); }
  bool boolean(bool /*value*/) override { return count(); }
  bool number_integer(number_integer_t /*value*/) override { return count(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return count(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return count(); }
  bool string(string_t& /*value*/) override { return count(); }
  bool binary(binary_t& /*value*/) override { return count(); }
  bool start_object(size_t /*size*/) override { return open(); }
  bool start_array(size_t /*size*/) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& /*name*/) override {
    comparisons_ += keys_.back()++;
    return comparisons_ <= kMaxKeyComparisons || stop("has too many keys: the limit is 10000 in one object");
  }
  bool parse_error(size_t position, const std::string& /*token*/, const Json::exception& /*error*/) override {
    return stop(fmt::format("is not valid JSON, at byte {}", position));
  }

  const std::string& complaint() const { return complaint_; }

 private:
  bool count() { return ++values_ <= kMaxValues || stop(fmt::format("has more than {} values", kMaxValues)); }
  bool open() {
    keys_.push_back(0);
    return keys_.size() <= kMaxDepth ? count() : stop(fmt::format("is nested more than {} deep", kMaxDepth));
  }
  bool close() {
    keys_.pop_back();
    return true;
  }
  bool stop(std::string complaint) {
    complaint_ = std::move(complaint);
    return false;
  }

  std::vector<size_t> keys_;  // of each open value
  size_t values_ = 0;
  size_t comparisons_ = 0;
  std::string complaint_;
};

}  // namespace

Json read_json(std::string_view text, std::string_view what) {
  std::string repaired;
  text = without_lone_surrogates(text, repaired);
  if (Measure measure; !Json::sax_parse(text, &measure))
    throw Refusal(400, fmt::format("{} {}", what, measure.complaint()));
  return Json::parse(text);
}

std::string write_json(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace hunch::server
