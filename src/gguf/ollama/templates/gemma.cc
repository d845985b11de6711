// Gemma 3's prompts, and Gemma 4's as its template of July 2026 writes them.

#include "gguf/ollama/templates.h"

namespace hunch::gguf::ollama {

constexpr std::string_view kGemma3Template = R"jinja(
{{- bos_token -}}
{% set has_system = messages[0].role == 'system' %}
{% for message in (messages[1:] if has_system else messages) %}
  {% if (message.role == 'user') != (loop.index is odd) %}
    {{- raise_exception('the user and the model must take turns') -}}
  {% endif %}
  {{- '<start_of_turn>' ~ ('model' if message.role == 'assistant' else message.role) ~ '\n' -}}
  {{- messages[0].content ~ '\n\n' if has_system and loop.first else '' -}}
  {{- (message.content | trim) ~ '<end_of_turn>\n' -}}
{% endfor %}
{{- '<start_of_turn>model\n' if add_generation_prompt else '' -}}
)jinja";

constexpr std::string_view kGemma4Template = R"jinja(
{% macro quoted(text) %}
  {{- '<|"|>' ~ text ~ '<|"|>' -}}
{% endmacro %}
{% macro literal(x, quotes_keys=false) %}
  {% if x is string %}
    {{- quoted(x) -}}
  {% elif x is mapping %}
    {{- '{' -}}
    {% for key, item in x | dictsort %}
      {{- (quoted(key) if quotes_keys else key) ~ ':' ~ literal(item, quotes_keys) ~ ('' if loop.last else ',') -}}
    {% endfor %}
    {{- '}' -}}
  {% elif x is sequence %}
    {{- '[' -}}
    {% for item in x %}
      {{- literal(item, quotes_keys) ~ ('' if loop.last else ',') -}}
    {% endfor %}
    {{- ']' -}}
  {% else %}
    {{- x | tojson -}}
  {% endif %}
{% endmacro %}
{% macro element(schema) %}
  {% for key, item in schema | dictsort if item is not none %}
    {{- key ~ ':' -}}
    {% if key == 'properties' %}
      {{- members(item if item is mapping else {}) -}}
    {% elif key == 'type' %}
      {{- literal(item | upper if item is string else item | map('upper') | list) -}}
    {% else %}
      {{- literal(item, true) -}}
    {% endif %}
    {{- '' if loop.last else ',' -}}
  {% endfor %}
{% endmacro %}
{% macro members(schemas, skipped=[]) %}
  {{- '{' -}}
  {% for name, schema in schemas | dictsort if name not in skipped %}
    {% set kind = schema.type | upper %}
    {{- name ~ ':{' -}}
    {{- 'description:' ~ quoted(schema.description) ~ ',' if schema.description else '' -}}
    {{- 'enum:' ~ literal(schema.enum, true) ~ ',' if kind == 'STRING' and schema.enum else '' -}}
    {% if kind == 'ARRAY' and schema['items'] is mapping and schema['items'] %}
      {{- 'items:{' ~ element(schema['items']) ~ '},' -}}
    {% endif %}
    {{- 'nullable:true,' if schema.nullable else '' -}}
    {% if kind == 'OBJECT' %}
      {% if schema.properties is mapping %}
        {{- 'properties:' ~ members(schema.properties) ~ ',' -}}
      {% else %}
        {{- 'properties:' ~ members(schema, ['description', 'nullable', 'properties', 'required', 'type']) ~ ',' -}}
      {% endif %}
      {{- 'required:' ~ literal(schema.required) ~ ',' if schema.required else '' -}}
    {% endif %}
    {{- 'type:' ~ quoted(kind) ~ ('}' if loop.last else '},') -}}
  {% endfor %}
  {{- '}' -}}
{% endmacro %}
{% macro declaration(function) %}
  {% set schema = function.parameters %}
  {{- '<|tool>declaration:' ~ function.name ~ '{description:' ~ quoted(function.description) -}}
  {% if schema %}
    {{- ',parameters:{' -}}
    {{- 'properties:' ~ members(schema.properties) ~ ',' if schema.properties else '' -}}
    {{- 'required:' ~ literal(schema.required) ~ ',' if schema.required else '' -}}
    {{- 'type:' ~ quoted(schema.type | upper) ~ '}' if schema.type else '' -}}
  {% endif %}
  {% if function.response is defined %}
    {{- ',response:{' -}}
    {{- 'description:' ~ quoted(function.response.description) ~ ',' if function.response.description else '' -}}
    {{- 'type:' ~ quoted('OBJECT') ~ '}' if function.response.type | upper == 'OBJECT' else '' -}}
  {% endif %}
  {{- '}<tool|>' -}}
{% endmacro %}
{% macro without_thoughts(text) %}
  {% for part in text.split('<channel|>') %}
    {{- part.split('<|channel>')[0] -}}
  {% endfor %}
{% endmacro %}
{% set has_system = messages[0].role in ['system', 'developer'] %}
{% set turns = messages[1:] if has_system else messages %}
{% set so_far = namespace(last_user=-1, is_open=false, has_calls=false, has_results=false) %}
{% for message in turns %}
  {% if message.role == 'user' %}
    {% set so_far.last_user = loop.index0 %}
  {% endif %}
{% endfor %}
{{- bos_token -}}
{% if has_system or tools or enable_thinking %}
  {{- '<|turn>system\n' ~ ('<|think|>\n' if enable_thinking else '') -}}
  {{- messages[0].content | trim if has_system else '' -}}
  {% for tool in tools or [] %}
    {{- declaration(tool.function) -}}
  {% endfor %}
  {{- '<turn|>\n' -}}
{% endif %}
{% for message in turns %}
  {% if message.role != 'tool' %}
    {% set is_model = message.role == 'assistant' %}
    {% if not (is_model and so_far.is_open) %}
      {{- '<|turn>' ~ ('model' if is_model else message.role) ~ '\n' -}}
    {% endif %}
    {% if message.reasoning_content and (loop.index0 > so_far.last_user or preserve_thinking and message.tool_calls) %}
      {{- '<|channel>thought\n' ~ message.reasoning_content ~ '\n<channel|>' -}}
    {% endif %}
    {% for call in message.tool_calls or [] %}
      {{- '<|tool_call>call:' ~ call.function.name ~ literal(call.function.arguments or {}) ~ '<tool_call|>' -}}
    {% endfor %}
    {% set so_far.is_open = is_model %}
    {% set so_far.has_calls = message.tool_calls %}
    {% set so_far.has_results = false %}
    {% set next = namespace(role=none) %}
    {% for index in range(loop.index, turns | length) %}
      {% if turns[index].role != 'tool' %}
        {% set next.role = turns[index].role %}
        {% break %}
      {% elif message.tool_calls %}
        {% set so_far.has_results = true %}
        {{- '<|tool_response>response:' ~ (turns[index].name or 'unknown') -}}
        {{- '{value:' ~ literal(turns[index].content) ~ '}<tool_response|>' -}}
      {% endif %}
    {% endfor %}
    {% set text = (without_thoughts(message.content or '') if is_model else message.content) | trim %}
    {{- text -}}
    {% if message.tool_calls and not so_far.has_results %}
      {{- '<|tool_response>' -}}
    {% elif not (is_model and next.role == 'assistant') and (text or next.role or not so_far.has_results) %}
      {{- '<turn|>\n' -}}
    {% endif %}
  {% endif %}
{% endfor %}
{% if add_generation_prompt and not so_far.has_calls %}
  {{- '<|turn>model\n' ~ ('<|channel>thought\n<channel|>' if is_large and not enable_thinking else '') -}}
{% elif add_generation_prompt and so_far.has_results and enable_thinking %}
  {{- '<|channel>thought\n' -}}
{% endif %}
)jinja";

}  // namespace hunch::gguf::ollama
