// LFM2.5's prompts.

#include "gguf/ollama/templates.h"

namespace hunch::gguf::ollama {

constexpr std::string_view kLfm2Template = R"jinja(
{%- macro written_call(function) %}
  {{- function.name ~ '(' -}}
  {% for name, x in function.arguments | items %}
    {{- name ~ '=' ~ ("'" ~ x ~ "'" if x is string else x | tojson if x is mapping else x) -}}
    {{- '' if loop.last else ', ' -}}
  {% endfor %}
  {{- ')' -}}
{% endmacro %}
{% set has_system = messages[0].role == 'system' %}
{% set turns = messages[1:] if has_system else messages %}
{% set opening = [messages[0].content if has_system else '', 'List of tools: ' ~ (tools | tojson) if tools else ''] %}
{% set opening = opening | select | join('\n') %}
{% set so_far = namespace(last_user=-1) %}
{% for message in turns %}
  {% if message.role == 'user' %}
    {% set so_far.last_user = loop.index0 %}
  {% endif %}
{% endfor %}
{{- bos_token ~ ('<|im_start|>system\n' ~ opening ~ '<|im_end|>\n' if opening else '') -}}
{% for message in turns %}
  {% set text = message.content or '' %}
  {% if message.role == 'assistant' and (preserve_thinking or loop.index0 > so_far.last_user) %}
    {% set text = ('<think>' ~ message.thinking ~ '</think>' if message.thinking is defined else '') ~ text %}
  {% elif message.role == 'assistant' and '</think>' in text %}
    {% set text = text.split('</think>')[-1] | trim %}
  {% endif %}
  {{- '<|im_start|>' ~ message.role ~ '\n' ~ text -}}
  {% for call in message.tool_calls or [] %}
    {{- ('<|tool_call_start|>[' if loop.first else ', ') ~ written_call(call.function) -}}
    {{- ']<|tool_call_end|>' if loop.last else '' -}}
  {% endfor %}
  {{- '<|im_end|>\n' -}}
{% endfor %}
{{- '<|im_start|>assistant\n' if add_generation_prompt else '' -}}
)jinja";

}  // namespace hunch::gguf::ollama
