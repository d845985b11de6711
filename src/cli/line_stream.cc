#include "cli/line_stream.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "base/error.h"
#include "base/os/files.h"
#include "cli/prompts.h"
#include "cli/words.h"

namespace hunch::cli {

LineStream::LineStream(std::string path) : path_(std::move(path)) {
  if (path_ != "-") file_ = os::open_file(path_, os::Access::read);
  if (descriptor() < 0) fail_from_errno("open", path_);
  if (const auto state = os::state_of(descriptor()); state && state->kind == FileState::Kind::regular)
    file_bytes_ = state->size;
}

int LineStream::descriptor() const { return path_ == "-" ? os::kStandardInput : file_.get(); }

void LineStream::read_more() {
  constexpr size_t kChunkBytes = 64 << 10;  // a pipe's capacity
  buffer_.resize(kChunkBytes);
  const size_t count = read_some(descriptor(), path_ == "-" ? "standard input" : path_, buffer_);
  buffer_.resize(count);
  scanned_ = 0;
  bytes_read_ += count;
  has_ended_ = count == 0;
  if (has_ended_) finish_line();
}

void LineStream::finish_line() {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";  // on later lines too, in files that were joined
  if (partial_.number == INT_MAX) fail(ErrorKind::bad_file, "the input has more than {} lines", INT_MAX - 1);
  Line line = std::exchange(partial_, {.number = partial_.number + 1});
  if (line.text.starts_with(kByteOrderMark)) line.text.erase(0, kByteOrderMark.size());
  if (!line.is_too_long && trimmed(line.text).empty()) return;
  whole_ = std::move(line);
  has_given_line_ = true;
}

void LineStream::scan() {
  while (!whole_ && scanned_ < buffer_.size()) {
    const char byte = buffer_[scanned_++];
    const bool is_end_of_crlf = std::exchange(follows_return_, byte == '\r') && byte == '\n';
    if (!has_given_line_ && (byte == '\0' || partial_.text == "\xff\xfe" || partial_.text == "\xfe\xff")) {
      fail(ErrorKind::bad_file, "{}: this is not UTF-8 text, since it has {}; if it is UTF-16, save it as UTF-8",
           line_origin(path_, partial_.number), byte == '\0' ? "a zero byte" : "another byte order mark");
    }
    if (byte == '\r' || byte == '\n') {
      if (!is_end_of_crlf) finish_line();
    } else if (partial_.text.size() < kMaxLineBytes) {
      partial_.text += byte;
    } else {
      partial_.is_too_long = true;
    }
  }
}

std::optional<LineStream::Line> LineStream::next() {
  for (scan(); !whole_ && !has_ended_; scan()) read_more();
  return std::exchange(whole_, std::nullopt);
}

bool LineStream::would_wait() {
  for (scan(); !whole_ && !has_ended_; scan()) {
    if (!os::has_input(descriptor(), 0)) return true;
    read_more();
  }
  return false;
}

std::optional<double> LineStream::share_read() const {
  if (file_bytes_ == 0) return std::nullopt;
  const uint64_t used = bytes_read_ - (buffer_.size() - scanned_);
  return std::min(static_cast<double>(used) / static_cast<double>(file_bytes_), 1.0);
}

}  // namespace hunch::cli
