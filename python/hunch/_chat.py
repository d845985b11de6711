"""From the options of a chat to the library's `Chat`, which the server fills in from the same fields."""

import json
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from hunch import _native
from hunch._error import Error
from hunch._images import Image, with_encoded_images

# Messages or tools, in the shapes of OpenAI's chat API.
Objects = Sequence[Mapping[str, object]]


class FormatOptions(TypedDict, total=False):
    """At most one of these binds the answer."""

    json_schema: Mapping[str, object] | str | None  # an empty one allows any object
    grammar: str | None  # GBNF
    regex: str | None


class ChatOptions(FormatOptions, total=False):
    images: Image | str | Sequence[Image | str] | None  # for the user's last message; a string is a path
    tools: Objects | None
    tool_choice: Literal["auto", "none", "required"] | Mapping[str, object]
    parallel_tool_calls: bool
    think: bool | None
    reasoning_budget: int | None  # tokens
    template_kwargs: Mapping[str, object] | None


def well_formed(text: str) -> str:
    """Replaces each half of a surrogate pair that stands alone, which UTF-8 cannot hold, by U+FFFD."""
    return str.encode(text, "utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def _dicts(name: str, objects: Objects) -> list[dict[str, object]]:
    if isinstance(objects, str | Mapping):
        raise TypeError(f"{name} must be a list of dicts")
    return [dict(each) for each in objects]


def output_format(options: FormatOptions) -> _native.OutputFormat:
    kinds = _native.OutputKind
    schema, grammar, regex = options.get("json_schema"), options.get("grammar"), options.get("regex")
    if sum(each is not None for each in (schema, grammar, regex)) > 1:
        raise Error("invalid_argument", "give only one of json_schema, grammar and regex")
    if isinstance(schema, Mapping):
        if not schema:
            return _native.OutputFormat(kinds.json_object, "")
        schema = json.dumps(dict(schema))
    for name, kind, source in (
        ("json_schema", kinds.json_schema, schema),
        ("grammar", kinds.gbnf, grammar),
        ("regex", kinds.regex, regex),
    ):
        if source is None:
            continue
        if not isinstance(source, str):
            raise TypeError(f"{name} cannot be {source!r}")
        return _native.OutputFormat(kind, well_formed(source))
    return _native.OutputFormat(kinds.text, "")


def _tool_choice(choice: str | Mapping[str, object]) -> _native.ToolChoice:
    kinds = _native.ToolChoiceKind
    modes = {"auto": kinds.automatic, "none": kinds.none, "required": kinds.required}
    if isinstance(choice, str) and choice in modes:
        return _native.ToolChoice(modes[choice], "")
    function = choice.get("function", choice) if isinstance(choice, Mapping) else None
    if isinstance(function, Mapping) and isinstance(name := function.get("name"), str):
        return _native.ToolChoice(kinds.named, well_formed(name))
    raise Error(
        "invalid_argument", f"tool_choice is 'auto', 'none', 'required' or {{'name': FUNCTION}}, not {choice!r}"
    )


def chat_of(messages: Objects, options: ChatOptions) -> _native.Chat:
    chat = _native.Chat()
    chat.messages_json = json.dumps(with_encoded_images(_dicts("messages", messages), options.get("images")))
    if tools := options.get("tools"):
        chat.tools_json = json.dumps(_dicts("tools", tools))
    chat.tool_choice = _tool_choice(options.get("tool_choice", "auto"))
    chat.parallel_tool_calls = options.get("parallel_tool_calls", True)
    chat.output = output_format(options)
    if (budget := options.get("reasoning_budget")) is not None:
        chat.reasoning_budget = max(budget, -1)
    variables: dict[str, object] = {}
    if (think := options.get("think")) is not None:
        if not isinstance(think, bool):  # a template would take "off" for true
            raise TypeError(f"think cannot be {think!r}")
        variables["enable_thinking"] = think
    variables.update(options.get("template_kwargs") or {})
    if variables:
        chat.template_kwargs_json = json.dumps(variables)
    return chat
