#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "cli/terminal/terminal.h"
#include "hunch/request.h"

namespace hunch::cli {

// Another engine, behind llama-server's HTTP interface. Errors give its name and not its URL, which may hold a
// password.
class Peer {
 public:
  // From "NAME=URL". Sends nothing.
  explicit Peer(std::string_view flag);

  const std::string& name() const { return name_; }
  // Throws unless the server is up and has loaded its model.
  void check_ready() const;
  // The server's own timing of its reply, or nothing after Ctrl-C.
  std::optional<Timings> complete(const Request& request, const InterruptScope& interrupt) const;

 private:
  std::string name_;
  std::string url_;  // without a final slash
};

}  // namespace hunch::cli
