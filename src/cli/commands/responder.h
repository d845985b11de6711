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
  // A reply in the making.
  struct Turn {
    Request request;
    std::unique_ptr<ReplyParser> parser;  // null after a raw prompt
    Exchange exchange;

    // Each returns the parts that the text, or its end, has added.
    std::vector<ReplyDelta> read(std::string_view text);
    std::vector<ReplyDelta> end(Reply reply);
  };

  // `command` outlives the responder. Weights load at the engine's first use, so that a bad prompt is reported at once.
  explicit Responder(const RunCommand& command);

  const RunCommand& command() const { return command_; }
  Tokenizer tokenizer() const { return Tokenizer(model_); }
  int context() const;
  std::optional<int> max_tokens() const;
  Engine& engine();
  // Saves what the engine has learned, and lets a drafter's download end if it nearly has.
  void finish(bool is_in_a_hurry = false);

  void print_drafter_news() const;

  const OutputFormat& output_format() const { return format_; }
  // These start as the flags say, and a chat may change them.
  const std::optional<std::string>& system() const { return system_; }
  void set_system(std::optional<std::string> text) { system_ = std::move(text); }
  void set_thinking(bool thinks) { thinks_ = thinks; }

  // The prompt, and what binds and parses its reply. The body's own fields prevail over the flags.
  PreparedChat prepare(RequestBody body, bool is_raw = false) const;
  // The length of that prompt. No image is decoded.
  size_t prompt_tokens(const RequestBody& body) const;
  // The whole request for the reply at `index`, from which its seed derives.
  Turn begin(const RequestBody& body, uint64_t index, bool is_raw = false) const;
  // Streams the reply unless --json is on, and prints the closing line. Ctrl-C cancels it.
  Exchange answer(const RequestBody& body);

 private:
  Chat chat_of(RequestBody body) const;

  const RunCommand& command_;
  std::string prediction_;
  OutputFormat format_;
  std::optional<std::string> system_;
  std::optional<bool> thinks_;
  Model model_;
  ChatFormat chat_;
  std::optional<Engine> engine_;
  std::shared_ptr<DrafterSearch> drafter_search_;
  uint64_t answered_ = 0;
};

// Reads turns from the terminal until the end of input. `images` go with the first.
void chat(Responder& responder, std::vector<ImageFile> images);
// Answers each line of `file`, and returns the exit code.
int run_batch(RunCommand command, const std::string& file);

}  // namespace hunch::cli
