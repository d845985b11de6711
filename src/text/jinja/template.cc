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

// Fills in the days of the week and of the year, which a parsed time lacks.
std::tm with_calendar_fields(std::tm time) {
  timegm(&time);
  return time;
}

}  // namespace

Template::Template(std::string_view source) : body_(parse(source)) {}

Text Template::render(const Dict& variables, const RenderOptions& options) const {
  const Sandbox sandbox(options.max_steps);
  Evaluator evaluator(options.now ? with_calendar_fields(*options.now) : local_time(), options.adds_any_value);
  try {
    return evaluator.render(body_, variables);
  } catch (const Refusal&) {
    throw;
  } catch (const Error& error) {
    fail_at(evaluator.line(), error.what(), error.kind());
  }
}

}  // namespace hunch::text::jinja
