#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "cli/csv.h"
#include "hunch/error.h"
#include "server/json.h"

namespace hunch::cli {

struct TableRow {
  int line = 0;
  server::Json cells;          // an object of strings, by the names of the used columns
  std::optional<Error> fault;  // names the line
};

// Reads a CSV or TSV file's rows by the names in its header, which also decides the separator.
class TableReader {
 public:
  // The header has one of the `needed` names, and may have the `optional` ones. Both are lists between spaces. A notice
  // names the other columns. `text` outlives the reader.
  TableReader(std::string path, std::string_view text, std::string_view needed, std::string_view optional);

  // Leaves out blank rows.
  std::optional<TableRow> next();

 private:
  CsvRow find_header(std::string_view text, std::string_view needed);

  std::string path_;
  CsvReader rows_;
  std::map<std::string, size_t> columns_;
  size_t width_ = 0;
};

}  // namespace hunch::cli
