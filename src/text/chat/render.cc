#include "text/chat/render.h"

#include "text/chat/model_variables.h"
#include "text/jinja/json_reader.h"
#include "text/jinja/template.h"

namespace hunch::text {
namespace {

jinja::Dict read_context(std::string_view json) {
  const jinja::Value context = jinja::read_json(json, jinja::Origin::trusted, "the context");
  if (!context.is(jinja::Value::Kind::dict))
    jinja::reject("the context must be a JSON object, not {}", context.kind_name());
  return context.as_dict();
}

}  // namespace

std::string render_template(std::string_view source, std::string_view context_json, const Tokenizer* tokenizer,
                            std::optional<std::tm> now) {
  jinja::Dict variables = read_context(context_json);
  if (tokenizer) add_token_texts(*tokenizer, variables);
  return std::string(jinja::Template(source).render(variables, {.now = now}).view());
}

std::string_view template_source(const gguf::Metadata& metadata, std::string_view context_json) {
  return model_template(metadata, has_tools(read_context(context_json)));
}

}  // namespace hunch::text
