#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hunch::cli {

struct CsvRow {
  int line = 0;  // on which it starts
  std::vector<std::string> fields;
  bool has_open_quote = false;
};

// Reads RFC 4180 text with LF line ends. Blanks around a field are dropped, unless they are within its quotes. A field
// such as `"Hi" she said` is taken as it stands.
class CsvReader {
 public:
  // `text` outlives the reader. A separator of '\n' gives each row one field.
  CsvReader(std::string_view text, char separator) : text_(text), separator_(separator) {}

  bool is_done() const { return text_.empty(); }
  CsvRow next();

 private:
  std::string read_field(CsvRow& row);
  size_t after_blanks(size_t at) const;

  std::string_view text_;
  char separator_;
  int line_ = 1;
};

}  // namespace hunch::cli
