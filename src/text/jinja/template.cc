#include "text/jinja/template.h"

#include "base/os/calendar.h"
#include "text/jinja/evaluator.h"
#include "text/jinja/lexer.h"
#include "text/jinja/parser.h"

namespace hunch::text::jinja {
namespace {

// Fills in the days of the week and of the year, which a parsed time lacks.
std::tm with_calendar_fields(std::tm time) {
  os::from_utc(time);
  return time;
}

}  // namespace

Template::Template(std::string_view source) : body_(parse(source)) {}

Text Template::render(const Dict& variables, const RenderOptions& options) const {
  const Sandbox sandbox(options.max_steps);
  Evaluator evaluator(options.now ? with_calendar_fields(*options.now) : os::local_time(std::time(nullptr)),
                      options.adds_any_value);
  try {
    return evaluator.render(body_, variables);
  } catch (const Refusal&) {
    throw;
  } catch (const Error& error) {
    fail_at(evaluator.line(), error.what(), error.kind());
  }
}

}  // namespace hunch::text::jinja
