#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "hunch/chat.h"
#include "hunch/tokenizer.h"
#include "server/call.h"
#include "server/json.h"

namespace hunch::cli {

// A picture that the command line names.
struct ImageFile {
  // Throws if the file cannot be read, or is too large.
  explicit ImageFile(std::string file);

  std::string path;
  std::string url;  // with its data
};

// What a command asks of the model, as the body of a request. The server's own readers read it, so a line of a file
// means what the same object means to the server. Members throw an Error that names the faulty field.
class RequestBody {
 public:
  // A body of any of the three chat APIs. An empty text gives one without messages.
  explicit RequestBody(std::string_view json = {});

  // The images come before the text.
  void add(const Message& message, std::span<const ImageFile> images = {});
  // Unless the body has a system message at its start.
  void set_default_system(const std::string& text);

  // `thinks` holds unless the body says otherwise.
  Chat chat(std::optional<bool> thinks = std::nullopt) const;
  // For a raw prompt: the texts of the messages. Throws if the body needs a chat template.
  std::string raw_text() const;
  OutputFormat output_format() const;
  // Changes the sampling, the seed and the limits that `request` has by those of the body. If neither has stops, it
  // gets `default_stop`.
  void adjust(Request& request, const Tokenizer& tokenizer, const std::vector<std::string>& default_stop = {}) const;
  // What writes the reply to `request` as the server does at `url`, which is that of one of OpenAI's batch lines.
  std::unique_ptr<server::Wire> wire(std::string_view url, const Request& request, const Tokenizer& tokenizer,
                                     const std::string& model) const;

 private:
  server::Json json_;
};

}  // namespace hunch::cli
