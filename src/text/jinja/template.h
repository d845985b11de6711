#pragma once

#include <ctime>
#include <optional>
#include <string_view>

#include "text/jinja/syntax.h"

namespace hunch::text::jinja {

struct RenderOptions {
  std::optional<std::tm> now;  // for strftime_now; the local time if empty
  int64_t max_steps = kMaxSteps;
  bool adds_any_value = false;  // `+` joins any value to a string, as JSON, where Python fails
};

// A Jinja template, run as Hugging Face transformers runs chat templates. It reaches only its variables and the clock.
// Immutable and thread-safe. docs/templates.md lists the language and the limits.
class Template {
 public:
  // Throws `bad_file` for broken syntax, and `unsupported` for a statement that the engine lacks.
  explicit Template(std::string_view source);

  // Throws `unsupported` on reaching a built-in that the engine lacks, and `invalid_argument` for any other failure.
  // The message names the line, except that raise_exception's is passed on as it is. The keys of `variables` are
  // strings. The template works on a copy of them.
  Text render(const Dict& variables, const RenderOptions& options = {}) const;

 private:
  Block body_;
};

}  // namespace hunch::text::jinja
