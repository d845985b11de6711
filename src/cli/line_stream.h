#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/file.h"

namespace hunch::cli {

// Reads a file of any size, or standard input for "-", a line at a time. A line ends with LF, CRLF or CR.
class LineStream {
 public:
  static constexpr size_t kMaxLineBytes = 64 << 20;

  struct Line {
    int number = 0;
    std::string text;  // unchecked bytes, without the line end or a byte order mark
    bool is_too_long = false;
  };

  explicit LineStream(std::string path);

  // Leaves out blank lines. Throws if the first other line shows that the input is binary data or UTF-16.
  std::optional<Line> next();
  // Whether `next` might have to wait for a pipe's writer.
  bool would_wait();
  // From 0 to 1, for a regular file.
  std::optional<double> share_read() const;

 private:
  int descriptor() const;
  void read_more();
  void finish_line();
  // Takes bytes from the buffer until a line is whole.
  void scan();

  std::string path_;
  Descriptor file_;
  uint64_t file_bytes_ = 0;
  uint64_t bytes_read_ = 0;
  std::string buffer_;
  size_t scanned_ = 0;
  bool follows_return_ = false;
  bool has_ended_ = false;
  bool has_given_line_ = false;
  Line partial_{.number = 1};
  std::optional<Line> whole_;
};

}  // namespace hunch::cli
