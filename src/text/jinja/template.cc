#include "text/jinja/template.h"

#include "text/jinja/evaluator.h"
#include "text/jinja/lexer.h"
#include "text/jinja/parser.h"

namespace hunch::text::jinja {
namespace {

std::tm local_time() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  localtime_r(&now, &parts);
  return parts;
}

}  // namespace

Template::Template(std::string_view source) : body_(parse(source)) {}

Text Template::render(const Variables& variables, const RenderOptions& options) const {
  Evaluator evaluator(variables, {Budget(options.max_steps), options.now ? *options.now : local_time()});
  try {
    return evaluator.render(body_);
  } catch (const Refusal&) {
    throw;
  } catch (const Error& error) {
    fail_at(evaluator.line(), error.what(), error.kind());
  }
}

}  // namespace hunch::text::jinja
