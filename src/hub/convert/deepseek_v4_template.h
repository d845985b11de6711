#pragma once

#include <string_view>

namespace hunch::hub {

// DeepSeek-V4 comes with a Python program in place of a chat template. This writes the same turns. It refuses what
// would take that program's own instructions, since the model is trained on their exact words.
inline constexpr std::string_view kDeepSeekV4Template = R"jinja(
{%- set thinks = thinking if thinking is defined else enable_thinking | default(false) %}
{%- if tools or (thinks and reasoning_effort == 'max') %}
  {{- raise_exception("DeepSeek-V4 comes without a chat template, and the one that hunch gives it has no " ~
                      ("tools" if tools else "reasoning effort 'max'") ~ ". Use a full one as the chat template " ~
                      "file, such as models/templates/deepseek-ai-DeepSeek-V4.jinja of llama.cpp.") }}
{%- endif %}
{%- set last = namespace(question=-1) %}
{%- for m in messages %}
  {%- if m.role != 'assistant' %}{% set last.question = loop.index0 %}{% endif %}
{%- endfor %}
{{- bos_token }}
{%- for m in messages %}
  {%- set before = '' if loop.first else loop.previtem.role %}
  {%- if m.role == 'system' %}
    {%- if not loop.first %}{{ raise_exception('Only the first message can be the system message.') }}{% endif %}
    {{- m.content }}
  {%- elif m.role == 'assistant' %}
    {{- '<｜Assistant｜>' }}
    {%- if thinks and loop.index0 > last.question %}{{ '<think>' ~ m.reasoning_content }}{% endif %}
    {{- '</think>' ~ m.content }}
    {%- for call in m.tool_calls %}
      {{- '\n\n<｜DSML｜tool_calls>' if loop.first }}
      {{- '\n<｜DSML｜invoke name="' ~ call.function.name ~ '">\n' }}
      {%- for key, value in call.function.arguments | items %}
        {{- '\n' if not loop.first }}
        {{- '<｜DSML｜parameter name="' ~ key ~ '" string="' ~ (value is string) | lower ~ '">' }}
        {{- (value if value is string else value | tojson) ~ '</｜DSML｜parameter>' }}
      {%- endfor %}
      {{- '\n</｜DSML｜invoke>' }}
      {{- '\n</｜DSML｜tool_calls>' if loop.last }}
    {%- endfor %}
    {{- '<｜end▁of▁sentence｜>' }}
  {%- else %}
    {{- '\n\n' if before in ('user', 'tool') else '<｜User｜>' }}
    {{- '<tool_result>' ~ m.content ~ '</tool_result>' if m.role == 'tool' else m.content }}
  {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<｜Assistant｜>' ~ ('<think>' if thinks else '</think>') }}{% endif %})jinja";

}  // namespace hunch::hub
