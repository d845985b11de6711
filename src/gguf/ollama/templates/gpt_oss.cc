// gpt-oss's prompts. The odd spaces within nested types are those of its maker's template.

#include "gguf/ollama/templates.h"

namespace hunch::gguf::ollama {

constexpr std::string_view kGptOssTemplate = R"jinja(
{%- macro field(name, parent) %}
  {{- name ~ (': ' if name in (parent.required or []) else '?: ') -}}
{% endmacro %}
{% macro typescript(schema) %}
  {% set or_null = ' | null' if schema.nullable else '' %}
  {% if schema.type == 'array' %}
    {% set items = schema['items'] if schema['items'] is mapping else {} %}
    {% set inner = 'string' if items.type == 'string' else typescript(items) %}
    {{- ('any' if inner == 'object | object' or inner | length > 50 else inner) ~ '[]' ~ or_null -}}
  {% elif schema.type and schema.type is sequence and schema.type is not string %}
    {{- schema.type | join(' | ') -}}
  {% elif schema.oneOf %}
    {% for choice in schema.oneOf %}
      {{- typescript(choice) ~ ('// ' ~ choice.description if choice.description else '') -}}
      {{- ' ' * 20 ~ '// default: ' ~ (choice.default | tojson) if choice.default is defined else '' -}}
      {{- '' if loop.last else ' | \n' -}}
    {% endfor %}
  {% elif schema.type == 'string' %}
    {{- '"' ~ (schema.enum | join('" | "')) ~ '"' if schema.enum else 'string' ~ or_null -}}
  {% elif schema.type == 'object' and schema.properties %}
    {{- '{\n' -}}
    {% for name, member in schema.properties | items %}
      {{- field(name, schema) ~ '\n' ~ ' ' * 16 ~ typescript(member) ~ ('}' if loop.last else ', ') -}}
    {% endfor %}
  {% elif schema.type in ['number', 'integer'] %}
    {{- 'number' -}}
  {% else %}
    {{- schema.type if schema.type in ['boolean', 'object'] else 'any' -}}
  {% endif %}
{% endmacro %}
{% macro declaration(function) %}
  {{- '// ' ~ function.description ~ '\ntype ' ~ function.name ~ ' = (' -}}
  {% for name, schema in ((function.parameters or {}).properties or {}) | items %}
    {{- '_: {\n' if loop.first else '' -}}
    {{- '// ' ~ schema.description ~ '\n' if schema.description else '' -}}
    {{- field(name, function.parameters) ~ typescript(schema) -}}
    {% if schema.default is defined %}
      {{- ('' if schema.oneOf and not schema.enum else ', ') ~ '// default: ' -}}
      {{- schema.default if schema.enum or schema.oneOf else schema.default | tojson -}}
    {% endif %}
    {{- ',\n}' if loop.last else ',\n' -}}
  {% endfor %}
  {{- ') => any;\n\n' -}}
{% endmacro %}
{% macro reply(channel, text, end='<|end|>') %}
  {{- '<|start|>assistant<|channel|>' ~ channel ~ '<|message|>' ~ text ~ end -}}
{% endmacro %}
{% if builtin_tools %}
  {{- raise_exception("builtin_tools needs the maker's own template") -}}
{% endif %}
{% set has_system = messages[0].role in ['system', 'developer'] %}
{% set instructions = messages[0].content if has_system else '' %}
{% set so_far = namespace(last_answer=-1, called=none) %}
{% for message in messages %}
  {% if message.role == 'assistant' and not message.tool_calls %}
    {% set so_far.last_answer = loop.index0 %}
  {% endif %}
{% endfor %}
{{- '<|start|>system<|message|>' -}}
{{- model_identity | default('You are ChatGPT, a large language model trained by OpenAI.') -}}
{{- '\nKnowledge cutoff: 2024-06\nCurrent date: ' ~ strftime_now('%Y-%m-%d') -}}
{{- '\n\nReasoning: ' ~ (reasoning_effort | default('medium')) -}}
{{- '\n\n# Valid channels: analysis, commentary, final. Channel must be included for every message.' -}}
{{- "\nCalls to these tools must go to the commentary channel: 'functions'." if tools else '' -}}
{{- '<|end|>' -}}
{% if instructions or tools %}
  {{- '<|start|>developer<|message|>' ~ ('# Instructions\n\n' ~ instructions ~ '\n\n' if instructions else '') -}}
  {% for tool in tools or [] %}
    {{- '# Tools\n\n## functions\n\nnamespace functions {\n\n' if loop.first else '' -}}
    {{- declaration(tool.function) ~ ('} // namespace functions' if loop.last else '') -}}
  {% endfor %}
  {{- '<|end|>' -}}
{% endif %}
{% for message in messages %}
  {% if message.role == 'user' %}
    {{- '<|start|>user<|message|>' ~ message.content ~ '<|end|>' -}}
  {% elif message.role == 'tool' %}
    {{- raise_exception('a result must follow a call') if not so_far.called else '' -}}
    {{- '<|start|>functions.' ~ so_far.called ~ ' to=assistant<|channel|>commentary<|message|>' -}}
    {{- (message.content | tojson) ~ '<|end|>' -}}
  {% elif message.role == 'assistant' and message.tool_calls %}
    {% set function = message.tool_calls[0].function %}
    {% set so_far.called = function.name %}
    {% set thought = message.thinking or message.content %}
    {{- reply('analysis', thought) if thought and loop.index0 > so_far.last_answer else '' -}}
    {{- '<|start|>assistant to=functions.' ~ function.name ~ '<|channel|>commentary json<|message|>' -}}
    {{- (function.arguments | tojson) ~ '<|call|>' -}}
  {% elif message.role == 'assistant' %}
    {% set so_far.called = none %}
    {% set ends = loop.last and not add_generation_prompt %}
    {{- reply('analysis', message.thinking) if ends and message.thinking is defined else '' -}}
    {{- reply('final', message.content, '<|return|>' if ends else '<|end|>') -}}
  {% endif %}
{% endfor %}
{{- '<|start|>assistant' if add_generation_prompt else '' -}}
)jinja";

}  // namespace hunch::gguf::ollama
