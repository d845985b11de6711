#pragma once

#include <span>
#include <vector>

#include "cli/commands.h"
#include "cli/json_output.h"

namespace hunch::cli {

// A loaded model that answers under the flags of `hunch run`.
class Responder {
 public:
  // `command` outlives the responder. Weights load at the engine's first use, so that a bad prompt is reported at once.
  explicit Responder(const RunCommand& command);

  const RunCommand& command() const { return command_; }
  int context() const;
  Engine& engine();

  // The conversation's tokens, under --system and --raw.
  std::vector<Token> encode(std::span<const Message> messages) const;
  // Streams the reply unless --json is on, and prints the closing line. Ctrl-C cancels it.
  Exchange answer(std::vector<Token> prompt);

 private:
  const RunCommand& command_;
  std::string prediction_;
  Model model_;
  std::optional<Engine> engine_;
  uint64_t answered_ = 0;
};

// Reads turns from the terminal until the end of input.
void chat(Responder& responder);

}  // namespace hunch::cli
