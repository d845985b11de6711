#include "grammar/distinct_items.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/hash.h"
#include "base/utf8.h"

namespace hunch::grammar {
namespace {

constexpr std::string_view kCanonicalQuote = "\xff";  // a byte that UTF-8 never has

bool is_among(char byte, std::string_view bytes) { return bytes.find(byte) != std::string_view::npos; }

// Nothing while the escape is unfinished.
std::optional<char32_t> unescaped(std::string_view escape) {
  if (escape.size() == 2 && escape[1] != 'u') {
    const size_t control = std::string_view("bfnrt").find(escape[1]);
    return control == std::string_view::npos ? escape[1] : "\b\f\n\r\t"[control];
  }
  const auto unit = [&](size_t at) {
    uint32_t value = 0;
    std::from_chars(escape.data() + at, escape.data() + at + 4, value, 16);
    return value;
  };
  if (escape.size() == 6 && unit(2) >> 10 != 0xd800 >> 10) return unit(2);
  if (escape.size() == 12) return 0x10000 + ((unit(2) & 0x3ff) << 10 | (unit(8) & 0x3ff));
  return std::nullopt;
}

}  // namespace

void DistinctItems::begin(char bracket, std::string_view raw_quote) {
  *this = {};
  raw_quote_ = raw_quote;
  open(bracket, true);
}

// Keys always have to differ here, or equal objects could be written with different members.
void DistinctItems::open(char bracket, bool is_set) {
  lists_.push_back({.is_object = bracket == '{', .is_distinct = is_set || bracket == '{', .item_start = text_.size()});
}

bool DistinctItems::read(char byte, bool opens_set) {
  just_added_ = false;
  if (in_string_) {
    read_in_string(byte);
    return true;
  }
  const bool in_key = lists_.back().is_object && !lists_.back().in_value;
  if (!in_key && is_among(byte, pending_.empty() ? "-0123456789" : "-0123456789+.eE")) {
    pending_ += byte;
    return true;
  }
  end_number();
  if (is_among(byte, ",:]}")) return read_punctuation(byte);
  if (byte == '[' || byte == '{') {
    append({&byte, 1});
    open(byte, opens_set);
  } else if (is_among(byte, "\"'") && raw_quote_.empty()) {
    append(kCanonicalQuote);
    in_string_ = true;
    quote_ = byte;
  } else if (raw_quote_.empty() && !is_among(byte, " \t\n")) {
    // A word counts by its first letter, which JSON and Python share but for its case.
    const char letter = static_cast<char>(byte | ('a' - 'A'));
    if (text_.empty() || !is_among(text_.back(), "tfn")) append({&letter, 1});
  } else if (!is_among(byte, " \t\n")) {
    append({&byte, 1});
    in_string_ = text_.ends_with(raw_quote_);
    since_quote_ = 0;
  }
  return true;
}

void DistinctItems::read_in_string(char byte) {
  if (!raw_quote_.empty()) {
    append({&byte, 1});
    in_string_ = ++since_quote_ < raw_quote_.size() || !text_.ends_with(raw_quote_);
  } else if (!pending_.empty() || byte == '\\') {
    pending_ += byte;
    if (const std::optional<char32_t> character = unescaped(pending_)) {
      pending_.clear();
      std::string bytes;
      utf8::append(bytes, *character);
      append(bytes);
    }
  } else {
    in_string_ = byte != quote_;
    append(in_string_ ? std::string_view(&byte, 1) : kCanonicalQuote);
  }
}

bool DistinctItems::read_punctuation(char byte) {
  List& list = lists_.back();
  const bool ends_compared_part = list.is_object == (byte == ':') && text_.size() > list.item_start;
  if (list.is_distinct && ends_compared_part && !remember_item()) return false;
  list.in_value = byte == ':';
  list.may_repeat = false;
  if (list.in_value) {
    append(":");
    return true;
  }
  list.hash = list.is_object ? list.hash + list.item_hash : mix_bits(list.hash + list.item_hash + 1);
  if (byte == ',') {
    append(",");
    if (lists_.size() == 1) text_.clear();
    list.item_start = text_.size();
    list.item_hash = 0;
    list.may_repeat = list.earlier != nullptr;
    return true;
  }
  const uint64_t hash = list.hash;
  lists_.pop_back();
  just_added_ = false;
  if (lists_.empty()) return true;
  append({&byte, 1});
  lists_.back().item_hash = mix_bits(lists_.back().item_hash + hash);
  return true;
}

// As a double, which is how most clients will compare it.
void DistinctItems::end_number() {
  if (pending_.empty()) return;
  double value = 0;
  std::from_chars(pending_.data(), pending_.data() + pending_.size(), value);
  pending_.clear();
  char digits[32];
  append({digits, std::to_chars(digits, digits + sizeof digits, value == 0 ? 0.0 : value).ptr});
}

bool DistinctItems::remember_item() {
  List& list = lists_.back();
  const std::string_view text = std::string_view(text_).substr(list.item_start);
  if (list.earlier && std::ranges::count(*list.earlier, list.item_hash, &Item::hash) > 0) return false;
  std::vector<Item> items = list.earlier ? *list.earlier : std::vector<Item>{};
  const auto place = std::ranges::partition_point(items, [&](const Item& item) { return *item.text < text; });
  items.insert(place, {std::make_shared<const std::string>(text), list.item_hash});
  list.earlier = std::make_shared<const std::vector<Item>>(std::move(items));
  just_added_ = true;
  return true;
}

void DistinctItems::append(std::string_view bytes) {
  text_ += bytes;
  uint64_t& hash = lists_.back().item_hash;
  for (const unsigned char byte : bytes) hash = mix_bits(hash + byte + 1);
  for (List& list : lists_) {
    if (!list.may_repeat) continue;
    const std::string_view text = std::string_view(text_).substr(list.item_start);
    const auto next = std::ranges::partition_point(*list.earlier, [&](const Item& item) { return *item.text < text; });
    list.may_repeat = next != list.earlier->end() && next->text->starts_with(text);
  }
}

bool DistinctItems::may_repeat() const { return std::ranges::any_of(lists_, &List::may_repeat); }

bool DistinctItems::has_just_added() const {
  return just_added_ && std::none_of(lists_.begin(), lists_.end() - 1, [](const List& l) { return l.may_repeat; });
}

}  // namespace hunch::grammar
