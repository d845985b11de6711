"""What the tests of the Anthropic and Responses routes share: a template, and conversations in OpenAI's shapes."""

import json

# Qwen's way to write tool calls and reasoning. It also shows each field that a translation could lose.
TEMPLATE = """
{%- if tools %}<|im_start|>system
<tools>{{ tools | tojson }}</tools><|im_end|>
{% endif %}
{%- if reasoning_effort is defined %}effort: {{ reasoning_effort }}
{% endif %}
{%- if enable_thinking is true %}thinking: on
{% endif %}
{%- for message in messages %}<|im_start|>{{ message.role }}
{% if message.reasoning_content %}<think>
{{ message.reasoning_content }}
</think>

{% endif %}
{%- if message.role == 'tool' %}{{ message.name }} {{ message.tool_call_id }}: {% endif %}
{{- message.content }}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>
{%- endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% if enable_thinking is false %}<think>

</think>

{% endif %}
{%- endif %}"""

TOWN = {"type": "object", "properties": {"town": {"type": "string"}}, "required": ["town"]}
TIDE = {"name": "tide", "description": "The time of high tide.", "parameters": TOWN}
# Small enough for any model to finish.
COAST = {
    "type": "object",
    "properties": {"town": {"enum": ["Brest", "Dover"]}},
    "required": ["town"],
    "additionalProperties": False,
}


def pieces(text):
    """Tokens that end in the middle of markers and of JSON."""
    return [text[start : start + 3] for start in range(0, len(text), 3)]


def written_call(name, **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def say(role, content, **fields):
    return {"role": role, "content": content, **fields}


def past_call(call_id, name, **arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def chat_prompt(server, messages, functions=(), **fields):
    """The prompt that the chat API makes of a conversation."""
    tools = [{"type": "function", "function": function} for function in functions]
    return server.json("/apply-template", {"messages": messages, "tools": tools, **fields})["prompt"]


def complaint(server, path, body):
    response = server.request(path, body)
    assert response.status == 400, response.text
    return response.json()["error"]["message"]
