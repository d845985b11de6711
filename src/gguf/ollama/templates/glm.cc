// GLM-4.7's prompts.

#include "gguf/ollama/templates.h"

namespace hunch::gguf::ollama {

constexpr std::string_view kGlm47Template = R"jinja(
{%- macro written_call(name, arguments) %}
  {{- '<tool_call>' ~ name -}}
  {% for key, x in arguments | items %}
    {{- '<arg_key>' ~ key ~ '</arg_key><arg_value>' ~ (x if x is string else x | tojson) ~ '</arg_value>' -}}
  {% endfor %}
{% endmacro %}
{% set so_far = namespace(last_user=-1) %}
{% for message in messages %}
  {% if message.role == 'user' %}
    {% set so_far.last_user = loop.index0 %}
  {% endif %}
{% endfor %}
{{- '[gMASK]<sop>' -}}
{% if tools %}
  {{- '<|system|>\n# Tools\n\nYou may call one or more functions to assist with the user query.\n\n' -}}
  {{- 'You are provided with function signatures within <tools></tools> XML tags:\n<tools>\n' -}}
  {% for tool in tools %}
    {{- (tool | tojson) ~ '\n' -}}
  {% endfor %}
  {{- '</tools>\n\nFor each function call, output the function name and arguments within the following XML format:\n' -}}
  {{- written_call('{function-name}', {'{arg-key-1}': '{arg-value-1}', '{arg-key-2}': '{arg-value-2}'}) -}}
  {{- '...</tool_call>' -}}
{% endif %}
{% for message in messages %}
  {% set text = message.content or '' %}
  {% if message.role == 'assistant' %}
    {% set thought = message.reasoning_content or '' %}
    {% if message.reasoning_content is not string and '</think>' in text %}
      {% set thought = text.split('</think>')[0].split('<think>')[-1].strip('\n') %}
      {% set text = text.split('</think>')[-1] %}
    {% endif %}
    {% set shows_thought = thought and (loop.index0 > so_far.last_user or not clear_thinking | default(true)) %}
    {{- '<|assistant|>' ~ ('<think>' ~ (thought | trim) if shows_thought else '') ~ '</think>' ~ (text | trim) -}}
    {% for call in message.tool_calls or [] %}
      {{- written_call(call.function.name, call.function.arguments) ~ '</tool_call>' -}}
    {% endfor %}
  {% elif message.role == 'tool' %}
    {{- '<|observation|>' if loop.first or loop.previtem.role != 'tool' else '' -}}
    {{- '<tool_response>' ~ text ~ '</tool_response>' -}}
  {% else %}
    {{- ('<|user|>' if message.role == 'user' else '<|system|>') ~ text -}}
  {% endif %}
{% endfor %}
{% if add_generation_prompt %}
  {{- '<|assistant|>' ~ ('<think>' if enable_thinking | default(true) else '</think>') -}}
{% endif %}
)jinja";

}  // namespace hunch::gguf::ollama
