#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hunch {

// Turns the bytes of a reply's tokens into text that is safe to stream. It holds back an unfinished character and
// anything that may yet become a stop string, and replaces broken UTF-8.
class ReplyText {
 public:
  explicit ReplyText(std::vector<std::string> stops) : stops_(std::move(stops)) {}

  // Returns whether a stop string has appeared. The text then ends before it, and nothing more may be appended.
  bool append(std::string_view bytes);
  // Releases what was held back.
  void finish();

  // Only ever grows.
  const std::string& released() const { return released_; }
  const std::string& stop_found() const { return stop_found_; }

 private:
  void release(size_t count);

  std::vector<std::string> stops_;
  std::string held_;
  std::string released_;
  std::string stop_found_;
};

}  // namespace hunch
