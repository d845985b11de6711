// The prompts of Qwen3.5 and Qwen3.8, and of Nemotron 3, which has their form of calls.

#include "gguf/ollama/templates.h"

namespace hunch::gguf::ollama {

constexpr std::string_view kXmlCallMacros = R"jinja(
{%- macro plain(x) %}
  {{- x | tojson if x is mapping or x is sequence and x is not string else x -}}
{% endmacro %}
{% macro written_call(function, has_json_scalars=false) %}
  {{- '<tool_call>\n<function=' ~ function.name ~ '>\n' -}}
  {% for name, x in (function.arguments or {}) | items %}
    {{- '<parameter=' ~ name ~ '>\n' -}}
    {{- (x | tojson if has_json_scalars and x is not string else plain(x)) ~ '\n</parameter>\n' -}}
  {% endfor %}
  {{- '</function>\n</tool_call>' -}}
{% endmacro %}
{% macro tool_instructions(definitions) %}
  {{- '# Tools\n\nYou have access to the following functions:\n\n<tools>' ~ definitions ~ '\n</tools>\n\n' -}}
  {{- 'If you choose to call a function ONLY reply in the following format with NO suffix:\n\n' -}}
  {{- written_call({'name': 'example_function_name', 'arguments': {
        'example_parameter_1': 'value_1',
        'example_parameter_2': 'This is the value for the second parameter\nthat can span\nmultiple lines'}}) -}}
  {{- '\n\n<IMPORTANT>\nReminder:\n- Function calls MUST follow the specified format: an inner ' -}}
  {{- '<function=...></function> block must be nested within <tool_call></tool_call> XML tags\n' -}}
  {{- '- Required parameters MUST be specified\n- You may provide optional reasoning for your function call ' -}}
  {{- 'in natural language BEFORE the function call, but NOT after\n- If there is no function call available, ' -}}
  {{- 'answer the question like normal with your current knowledge and do not tell the user about function calls' -}}
  {{- '\n</IMPORTANT>' -}}
{% endmacro %})jinja";

constexpr std::string_view kQwen35Template = R"jinja(
{% macro definitions() %}
  {% for tool in tools %}
    {{- '\n' ~ (tool | tojson) -}}
  {% endfor %}
{% endmacro %}
{% set thinks = enable_thinking is not false %}
{% set efforts = {
    'xhigh': 'Reasoning effort is set to xhigh. Please think carefully through the task, validate key assumptions, '
      ~ 'consider plausible alternatives, and prioritize correctness, consistency, and clarity in the final answer.',
    'medium': '',
    'low': 'Reasoning effort is set to low. Keep your thinking brief and focused, moving directly to the conclusion '
      ~ 'without unnecessary elaboration.'} %}
{% set effort = reasoning_effort | default('xhigh') if is_38 and thinks else 'medium' %}
{{- raise_exception('the reasoning effort must be xhigh, medium or low') if effort not in efforts else '' -}}
{% set has_system = messages[0].role == 'system' %}
{% set opening = [efforts[effort], tool_instructions(definitions()) if tools else '',
                  messages[0].content | trim if has_system else ''] | select | join('\n\n') %}
{{- '<|im_start|>system\n' ~ opening ~ '<|im_end|>\n' if opening or has_system and not is_38 else '' -}}
{% set so_far = namespace(last_query=none) %}
{% for message in messages %}
  {% set text = (message.content or '') | trim %}
  {% if message.role == 'user' and not (text.startswith('<tool_response>') and text.endswith('</tool_response>')) %}
    {% set so_far.last_query = loop.index0 %}
  {% endif %}
{% endfor %}
{{- raise_exception('the conversation has no message from the user') if so_far.last_query is none else '' -}}
{% for message in messages %}
  {% set text = (message.content or '') | trim %}
  {% if message.role == 'user' %}
    {{- '<|im_start|>user\n' ~ text ~ '<|im_end|>\n' -}}
  {% elif message.role == 'assistant' %}
    {% set thought = message.reasoning_content or '' %}
    {% if message.reasoning_content is not string and '</think>' in text and not is_38 %}
      {% set thought = text.split('</think>')[0].split('<think>')[-1] %}
      {% set text = text.split('</think>')[-1].lstrip('\n') %}
    {% endif %}
    {{- '<|im_start|>assistant\n' -}}
    {% if loop.index0 > so_far.last_query or is_38 and preserve_thinking | default(true) %}
      {{- '<think>\n' ~ (thought | trim) ~ '\n</think>\n\n' -}}
    {% endif %}
    {{- text -}}
    {% for call in message.tool_calls or [] %}
      {{- ('\n' if not loop.first else '\n\n' if text | trim else '') ~ written_call(call.function, is_38) -}}
    {% endfor %}
    {{- '<|im_end|>\n' -}}
  {% elif message.role == 'tool' %}
    {{- '<|im_start|>user' if not loop.first and loop.previtem.role != 'tool' else '' -}}
    {{- '\n<tool_response>\n' ~ text ~ '\n</tool_response>' -}}
    {{- '<|im_end|>\n' if loop.last or loop.nextitem.role != 'tool' else '' -}}
  {% elif not loop.first %}
    {{- raise_exception('a system message must come first') -}}
  {% endif %}
{% endfor %}
{% if add_generation_prompt %}
  {{- '<|im_start|>assistant\n' ~ ('<think>\n' if thinks else '<think>\n\n</think>\n\n') -}}
{% endif %}
)jinja";

constexpr std::string_view kNemotronTemplate = R"jinja(
{% macro tag(name, text) %}
  {{- '\n<' ~ name ~ '>' ~ text ~ '</' ~ name ~ '>' -}}
{% endmacro %}
{% macro other_tags(object, written) %}
  {% for name, x in (object if object is mapping else {}) | items if name not in written %}
    {{- tag(name, plain(x)) -}}
  {% endfor %}
{% endmacro %}
{% macro definitions() %}
  {% for tool in tools %}
    {% set function = tool.function %}
    {% set schema = function.parameters or {} %}
    {{- '\n<function>' ~ tag('name', function.name) -}}
    {{- tag('description', function.description | trim) if function.description is defined else '' -}}
    {{- '\n<parameters>' -}}
    {% for name, member in (schema.properties if schema.properties is mapping else {}) | items %}
      {{- '\n<parameter>' ~ tag('name', name) ~ (tag('type', member.type) if member.type is defined else '') -}}
      {{- tag('description', member.description | trim) if member.description is defined else '' -}}
      {{- tag('enum', member.enum | tojson) if member.enum is defined else '' -}}
      {{- other_tags(member, ['name', 'type', 'description', 'enum']) ~ '\n</parameter>' -}}
    {% endfor %}
    {{- other_tags(schema, ['type', 'properties', 'required']) -}}
    {{- tag('required', schema.required | tojson) if schema.required is defined else '' -}}
    {{- '\n</parameters>' ~ other_tags(function, ['type', 'name', 'description', 'parameters']) ~ '\n</function>' -}}
  {% endfor %}
{% endmacro %}
{% set has_system = messages[0].role == 'system' %}
{% set turns = messages[1:] if has_system else messages %}
{% set opening = [messages[0].content if has_system else '', tool_instructions(definitions()) if tools else ''] %}
{{- '<|im_start|>system\n' ~ (opening | select | join('\n\n')) ~ '<|im_end|>\n' -}}
{% set so_far = namespace(last_user=-1) %}
{% for message in turns %}
  {% if message.role == 'user' %}
    {% set so_far.last_user = loop.index0 %}
  {% endif %}
{% endfor %}
{% for message in turns %}
  {% if message.role == 'assistant' %}
    {% set text = message.content or '' %}
    {% if (message.reasoning_content or '') | trim %}
      {% set text = '<think>\n' ~ message.reasoning_content ~ '\n</think>\n' ~ text %}
    {% elif '<think>' not in text and '</think>' not in text %}
      {% set text = '<think></think>' ~ text %}
    {% endif %}
    {% if loop.index0 < so_far.last_user and truncate_history_thinking | default(true) %}
      {% set answer = text.split('</think>')[-1] if '</think>' in text else text.split('<think>')[0] %}
      {% if message.tool_calls %}
        {% set text = '<think></think>' ~ (answer | trim) %}
      {% elif '<think>' in text and '</think>' in text %}
        {% set text = '<think></think>' ~ answer %}
      {% endif %}
    {% endif %}
    {{- '<|im_start|>assistant\n' ~ (text | trim) ~ ('\n' if message.tool_calls else '') -}}
    {% for call in message.tool_calls or [] %}
      {{- written_call(call.function) ~ '\n' -}}
    {% endfor %}
    {{- '<|im_end|>\n' -}}
  {% elif message.role == 'tool' %}
    {{- '<|im_start|>user\n' if not loop.first and loop.previtem.role != 'tool' else '' -}}
    {{- '<tool_response>\n' ~ message.content ~ '\n</tool_response>\n' -}}
    {{- '<|im_end|>\n' if loop.last or loop.nextitem.role != 'tool' else '' -}}
  {% else %}
    {{- '<|im_start|>' ~ message.role ~ '\n' ~ message.content ~ '<|im_end|>\n' -}}
  {% endif %}
{% endfor %}
{% if add_generation_prompt %}
  {{- '<|im_start|>assistant\n' ~ ('<think>\n' if enable_thinking | default(true) else '<think></think>') -}}
{% endif %}
)jinja";

}  // namespace hunch::gguf::ollama
