// Mistral's prompts, by the version of the tokenizer: 7 for Small 3.1, 11 for Small 3.2, 13 for Ministral 3 and
// Devstral 2. There is no default system message, since Ollama keeps each model's beside it.

#include "gguf/ollama/templates.h"

namespace hunch::gguf::ollama {

constexpr std::string_view kMistralV7 = R"jinja(
{%- set has_tools_first = false %}
{% macro reply(message) %}
  {{- (message.content or '').rstrip(' ') -}}
  {% for call in message.tool_calls or [] %}
    {{- '[TOOL_CALLS][' if loop.first else ', ' -}}
    {{- {'name': call.function.name, 'arguments': call.function.arguments, 'id': call.id} | tojson -}}
    {{- ']' if loop.last else '' -}}
  {% endfor %}
{% endmacro %}
{% macro result(message) %}
  {{- message.tool_call_id ~ '[TOOL_CONTENT]' ~ message.content -}}
{% endmacro %})jinja";

constexpr std::string_view kMistralV11 = R"jinja(
{%- set has_tools_first = false %}
{% macro reply(message) %}
  {{- message.content or '' -}}
  {% for call in message.tool_calls or [] %}
    {{- '[TOOL_CALLS]' ~ call.function.name ~ '[CALL_ID]' ~ call.id ~ '[ARGS]' ~ (call.function.arguments | tojson) -}}
  {% endfor %}
{% endmacro %}
{% macro result(message) %}
  {{- message.tool_call_id ~ '[TOOL_CONTENT]' ~ message.content -}}
{% endmacro %})jinja";

constexpr std::string_view kMistralV13 = R"jinja(
{%- set has_tools_first = true %}
{% macro reply(message) %}
  {{- '[THINK]' ~ message.reasoning_content ~ '[/THINK]' if message.reasoning_content else '' -}}
  {{- message.content or '' -}}
  {% for call in message.tool_calls or [] %}
    {{- '[TOOL_CALLS]' ~ call.function.name ~ '[ARGS]' ~ (call.function.arguments | tojson) -}}
  {% endfor %}
{% endmacro %}
{% macro result(message) %}
  {{- message.content -}}
{% endmacro %})jinja";

constexpr std::string_view kMistralTemplate = R"jinja(
{% set so_far = namespace(is_users_turn=true, tools_at=none) %}
{% for message in messages %}
  {% if message.role == 'user' or message.role == 'assistant' and not message.tool_calls %}
    {% if (message.role == 'user') != so_far.is_users_turn %}
      {{- raise_exception('the user and the model must take turns, apart from calls and their results') -}}
    {% endif %}
    {% set so_far.is_users_turn = not so_far.is_users_turn %}
  {% endif %}
  {% set is_first_turn = message.role != 'system' and so_far.tools_at is none %}
  {% if (is_first_turn if has_tools_first else message.role == 'user') %}
    {% set so_far.tools_at = loop.index0 %}
  {% endif %}
{% endfor %}
{{- bos_token -}}
{% for message in messages %}
  {% if tools and loop.index0 == so_far.tools_at %}
    {{- '[AVAILABLE_TOOLS]' ~ (tools | tojson) ~ '[/AVAILABLE_TOOLS]' -}}
  {% endif %}
  {% if message.role == 'system' and (loop.first or not has_tools_first) %}
    {{- '[SYSTEM_PROMPT]' ~ message.content ~ '[/SYSTEM_PROMPT]' -}}
  {% elif message.role == 'user' %}
    {{- '[INST]' ~ message.content ~ '[/INST]' -}}
  {% elif message.role == 'assistant' and reply(message) %}
    {{- reply(message) ~ eos_token -}}
  {% elif message.role == 'tool' %}
    {{- '[TOOL_RESULTS]' ~ result(message) ~ '[/TOOL_RESULTS]' -}}
  {% else %}
    {{- raise_exception('a reply is empty, or a system message comes late') -}}
  {% endif %}
{% endfor %}
)jinja";

}  // namespace hunch::gguf::ollama
