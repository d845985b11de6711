#include "hub/json.h"

#include <nlohmann/json.hpp>

#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/json_reader.h"
#include "hub/files.h"

namespace hunch::hub {
namespace {

// A vocabulary of 262,144 tokens and its merges have under two million values.
constexpr JsonRules kFileJsonRules{.error_kind = ErrorKind::bad_file, .max_values = 4 << 20};
constexpr size_t kExcerptBytes = 400;

// Python writes this word, which JSON lacks, and Mamba2's configurations have it. The number keeps later offsets.
std::string without_infinities(std::string text) {
  constexpr std::string_view kWord = "Infinity", kHuge = "1.00e308";
  bool is_in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\') {
      ++i;
    } else if (text[i] == '"') {
      is_in_string = !is_in_string;
    } else if (!is_in_string && text[i] == kWord[0] && text.compare(i, kWord.size(), kWord) == 0) {
      text.replace(i, kWord.size(), kHuge);
    }
  }
  return text;
}

}  // namespace

struct Json::Document {
  std::string source;
  nlohmann::json root;
};

Json::Json(std::shared_ptr<const Document> document, const nlohmann::json* value, std::string place)
    : document_(std::move(document)), value_(value), place_(std::move(place)) {}

Json Json::parse(std::string_view text, std::string source) {
  auto root = parse_json<nlohmann::json>(text, source, kFileJsonRules);
  const std::shared_ptr<const Document> document(new Document{std::move(source), std::move(root)});
  return {document, &document->root, ""};
}

Json Json::load(const std::filesystem::path& path) {
  return parse(without_infinities(read_text(path, kMaxBytes)), path.string());
}

Json Json::load_optional(const std::filesystem::path& path) {
  return is_file(path) ? load(path) : parse("null", path.string());
}

Json::operator bool() const { return value_ != nullptr && !value_->is_null(); }
bool Json::is_string() const { return *this && value_->is_string(); }
bool Json::is_array() const { return *this && value_->is_array(); }
bool Json::is_object() const { return *this && value_->is_object(); }

Json Json::member(std::string_view key, const nlohmann::json* value) const {
  return {document_, value, fmt::format("{}{}{}", place_, place_.empty() ? "" : ".", key)};
}

Json Json::operator[](std::string_view key) const {
  if (!*this) return member(key, nullptr);
  if (!is_object()) reject("an object");
  const auto entry = value_->find(std::string(key));
  return member(key, entry == value_->end() ? nullptr : &*entry);
}

Json Json::over(const Json& base) const {
  nlohmann::json merged = nlohmann::json::object();
  for (const Json* layer : {&base, this}) {
    if (*layer && !layer->is_object()) layer->reject("an object");
    if (*layer) merged.update(*layer->value_);
  }
  const std::shared_ptr<const Document> document(new Document{document_->source, std::move(merged)});
  return {document, &document->root, ""};
}

Json Json::under(const std::string& key) const {
  nlohmann::json object = nlohmann::json::object();
  if (*this) object[key] = *value_;
  const std::shared_ptr<const Document> document(new Document{document_->source, std::move(object)});
  return {document, &document->root, ""};
}

Json Json::at(size_t index) const {
  return {document_, index < size() ? &(*value_)[index] : nullptr, fmt::format("{}[{}]", place_, index)};
}

size_t Json::size() const {
  if (!*this) return 0;
  if (!is_array()) reject("a list");
  return value_->size();
}

void Json::for_each_member(const std::function<void(const std::string&, const Json&)>& visit) const {
  if (!is_object()) reject("an object");
  for (const auto& [key, value] : value_->get_ref<const nlohmann::json::object_t&>()) visit(key, member(key, &value));
}

const std::string& Json::string() const {
  if (!is_string()) reject("a string");
  return value_->get_ref<const std::string&>();
}

int64_t Json::integer(int64_t low, int64_t high) const {
  if (*this && value_->is_number_integer() &&
      !(value_->is_number_unsigned() && value_->get<uint64_t>() > uint64_t{INT64_MAX})) {
    const auto value = value_->get<int64_t>();
    if (value >= low && value <= high) return value;
  }
  reject(fmt::format("an integer from {} to {}", low, high));
}

double Json::real(double low, double high) const {
  if (*this && value_->is_number()) {
    const auto value = value_->get<double>();
    if (value >= low && value <= high) return value;
  }
  reject(fmt::format("a number from {} to {}", low, high));
}

bool Json::flag_or(bool fallback) const {
  if (!*this) return fallback;
  if (!value_->is_boolean()) reject("true or false");
  return value_->get<bool>();
}

std::string Json::excerpt() const {
  const std::string text = *this ? value_->dump(-1, ' ', /*ensure_ascii=*/true) : "null";
  return text.size() > kExcerptBytes ? text.substr(0, kExcerptBytes) + "..." : text;
}

void Json::reject(std::string_view expected) const {
  if (value_ == nullptr) fail(ErrorKind::bad_file, "{} lacks {}", document_->source, place_);
  fail(ErrorKind::bad_file, "{}: {} is {}, not {}", document_->source, place_.empty() ? "the document" : place_,
       excerpt(), expected);
}

}  // namespace hunch::hub
