#pragma once

#include <span>
#include <vector>

#include "cli/commands/commands.h"
#include "cli/request_body.h"
#include "cli/terminal/json_output.h"

namespace hunch::cli {

// For `hunch run` and `hunch teach`. The flags are llama.cpp's, whose penalties all count one window.
Sampling sampling_of_command(const SamplingFlags& flags, const Sampling& defaults);

// A loaded model that answers under the flags of `hunch run`.
class Responder {
 public:
  // `command` outlives the responder. Weights load at the engine's first use, so that a bad prompt is reported at once.
  explicit Responder(const RunCommand& command);

  const RunCommand& command() const { return command_; }
  int context() const;
  std::optional<int> max_tokens() const;
  Engine& engine();
  // Saves what the engine has learned, and lets a drafter's download end if it nearly has.
  void finish(bool is_in_a_hurry = false);

  // The prompt, and what binds and parses its reply, under --system and --raw.
  PreparedChat prepare(RequestBody body) const;
  // Streams the reply unless --json is on, and prints the closing line. Ctrl-C cancels it.
  Exchange answer(const RequestBody& body);

 private:
  const RunCommand& command_;
  std::string prediction_;
  Model model_;
  ChatFormat chat_;
  std::optional<Engine> engine_;
  std::shared_ptr<DrafterSearch> drafter_search_;
  uint64_t answered_ = 0;
};

// Reads turns from the terminal until the end of input.
void chat(Responder& responder);

}  // namespace hunch::cli
