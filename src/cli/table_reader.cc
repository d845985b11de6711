#include "cli/table_reader.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "cli/prompts.h"
#include "cli/terminal/terminal.h"
#include "cli/words.h"

namespace hunch::cli {

TableReader::TableReader(std::string path, std::string_view text, std::string_view needed, std::string_view optional)
    : path_(std::move(path)), rows_(text, '\n') {
  const CsvRow header = find_header(text, needed);
  std::vector<std::string> others;
  for (size_t column = 0; column < header.fields.size(); ++column) {
    const std::string& name = header.fields[column];
    if (name.empty()) continue;
    width_ = column + 1;
    if (!has_word(needed, name) && !has_word(optional, name)) {
      others.push_back(name);
    } else if (!columns_.emplace(name, column).second) {
      fail(ErrorKind::bad_file, "{}: two columns are named \"{}\"", line_origin(path_, header.line), name);
    }
  }
  if (header.line > 1)
    print_notice(fmt::format("The header is on line {}; what is above it is not used.", header.line));
  if (!others.empty()) print_notice(fmt::format("These columns are not used: {}", fmt::join(others, ", ")));
}

// The first row that has a needed field under some separator. Spreadsheets often have a title above it.
CsvRow TableReader::find_header(std::string_view text, std::string_view needed) {
  constexpr int kMostRowsAbove = 20;
  const std::vector<std::string> names = split(needed, ' ');
  std::optional<CsvRow> best;
  for (const char separator : {'\n', ',', ';', '\t', '|'}) {
    CsvReader rows(text, separator);
    for (int count = 0; count <= kMostRowsAbove && !rows.is_done(); ++count) {
      CsvRow row = rows.next();
      for (std::string& name : row.fields) name = lowered(trimmed(name));
      if (std::ranges::find_first_of(row.fields, names) == row.fields.end()) continue;
      if (!best || row.line < best->line) {
        best = std::move(row);
        rows_ = rows;
      }
      break;
    }
  }
  if (!best)
    fail(ErrorKind::bad_file, "{} has no header with a column named \"{}\"", path_, fmt::join(names, "\" or \""));
  return *best;
}

std::optional<TableRow> TableReader::next() {
  while (!rows_.is_done()) {
    CsvRow row = rows_.next();
    while (!row.fields.empty() && row.fields.back().empty()) row.fields.pop_back();
    if (row.fields.empty()) continue;
    TableRow result{.line = row.line, .cells = server::Json::object()};
    if (row.has_open_quote || row.fields.size() > width_) {
      const char* cause = row.has_open_quote
                              ? "a quoted field does not end with its quote; write a quote within it twice"
                              : "the row has more fields than the header; put a text in quotes";
      result.fault = Error(ErrorKind::bad_file, fmt::format("{}: {}", line_origin(path_, row.line), cause));
    }
    row.fields.resize(width_);
    for (const auto& [name, column] : columns_) result.cells[name] = row.fields[column];
    return result;
  }
  return std::nullopt;
}

}  // namespace hunch::cli
