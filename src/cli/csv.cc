#include "cli/csv.h"

#include <algorithm>

#include "cli/words.h"

namespace hunch::cli {

CsvRow CsvReader::next() {
  constexpr size_t kMaxColumns = 16'384;  // a spreadsheet's; further fields join the last one
  CsvRow row{.line = line_};
  for (bool has_more = true; has_more;) {
    if (row.fields.size() < kMaxColumns) row.fields.emplace_back();
    row.fields.back() += read_field(row);
    has_more = !text_.empty() && text_[0] != '\n';
    if (!text_.empty()) text_.remove_prefix(1);
  }
  ++line_;
  return row;
}

size_t CsvReader::after_blanks(size_t at) const {
  while (at < text_.size() && text_[at] != separator_ && (text_[at] == ' ' || text_[at] == '\t')) ++at;
  return at;
}

std::string CsvReader::read_field(CsvRow& row) {
  text_.remove_prefix(after_blanks(0));
  const std::string ends = {separator_, '\n'};
  const size_t plain_end = std::min(text_.find_first_of(ends), text_.size());
  if (text_.starts_with('"')) {
    std::string field;
    size_t at = 1;
    for (; at < text_.size() && (text_[at] != '"' || text_.substr(at).starts_with("\"\"")); ++at) {
      field += text_[at];
      if (text_[at] == '"') ++at;
    }
    const size_t end = after_blanks(at + 1);
    if (at < text_.size() && (end == text_.size() || ends.find(text_[end]) != std::string::npos)) {
      line_ += static_cast<int>(std::ranges::count(field, '\n'));
      text_.remove_prefix(end);
      return field;
    }
    row.has_open_quote |= at >= plain_end;
  }
  const std::string_view field = text_.substr(0, plain_end);
  text_.remove_prefix(plain_end);
  return std::string(trimmed(field));
}

}  // namespace hunch::cli
