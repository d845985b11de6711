#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hunch/error.h"
#include "server/json.h"

namespace hunch::cli {

// A text to embed or to rank.
struct InputText {
  std::string origin;  // for messages: "FILE, line N" or "text N"
  std::string text;
  server::Json labels = server::Json::object();  // its `line` and its ids, which its result repeats
  std::optional<Error> fault;                    // why it has no text; names the origin
};

class TextSource {
 public:
  virtual ~TextSource() = default;

  // Throws only for a fault of the whole input.
  virtual std::optional<InputText> next() = 0;
  // Whether `next` might have to wait for a pipe's writer.
  virtual bool would_wait() { return false; }
  // From 0 to 1, if that is known.
  virtual std::optional<double> share_read() const = 0;
};

std::unique_ptr<TextSource> texts_of_arguments(std::vector<std::string> texts);
// A table, JSON Lines, or a text on each line. "-" is standard input. Only a table is read into memory whole.
std::unique_ptr<TextSource> texts_of_file(const std::string& path);

}  // namespace hunch::cli
