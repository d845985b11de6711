"""What programs can reach, as lines that are each true or not. promised.py picks those that they may depend on."""

import importlib
import inspect
import json
import re
from typing import NamedTuple

from conftest import ROOT, hunch
from protocols import TIDE, TOWN


def flags():
    """llama-server's are in serve_flags.txt."""

    def of(*command):
        text = hunch(*command, "--help").stdout
        options, _, subcommands = text.partition("Subcommands:")
        for names, value in re.findall(r"^  (-\S+)( [A-Z]{2})?", options, flags=re.M):
            for name in names.replace("{false}", "").split(","):
                yield " ".join(["flag hunch", *command, name]) + (" VALUE" if value else "")
        for name in re.findall(r"^  (\w+)  ", subcommands, flags=re.M):
            yield f"command {' '.join(['hunch', *command, name])}"
            if name != "train":
                yield from of(*command, name)

    yield from of()
    for action in importlib.import_module("hunch.train.flags")._parser()._actions:
        yield from (f"flag hunch train {name}" for name in action.option_strings)


def variables():
    for path in [*ROOT.glob("src/cli/**/*.cc"), ROOT / "src/hub/environment.cc", *ROOT.glob("python/hunch/**/*.py")]:
        yield from (
            f"variable {name}" for name in re.findall(r'"((?:HF|HUNCH|LLAMA|OLLAMA|XDG)_\w+)"', path.read_text())
        )


def fields(value, path=""):
    if isinstance(value, dict):
        for key, each in value.items():
            yield from fields(each, f"{path}.{key}")
    elif isinstance(value, list):
        for each in value:
            yield from fields(each, f"{path}[]")
    elif value is None:  # which may become a value
        yield path
    else:
        yield f"{path} {'number' if type(value) in (int, float) else type(value).__name__}"


def outputs(model, folder, env):
    (folder / "text").write_text("some text " * 8)
    line = {"id": "a", "custom_id": "b", "url": "/v1/chat/completions", "body": {"prompt": "hi"}}
    (folder / "batch.jsonl").write_text(json.dumps(line) + "\n{}")
    for command in (
        ["run", "-m", model, "--top-logprobs", 1, "-n", 2, "--drafters", "suffix", "--tree-size", 0, "hi"],
        ["run", "-m", model, "-n", 1, "--drafters", "none", "-f", folder / "batch.jsonl"],
        ["info", model],
        ["perplexity", "-m", model, "-c", 16, folder / "text"],
        ["bench", "steps", "-m", model, "-c", 8, "--rows", 1, "--repeats", 1],
        ["list"],
    ):
        name = " ".join(word for word in command[:2] if str(word).isalpha())
        objects = map(json.loads, hunch(*command, "--json", env=env).stdout.splitlines())
        yield from (f"output {name} {each}" for one in objects for each in fields(one))


CHAT = {"messages": [{"role": "user", "content": "hi"}], "max_tokens": 9}
STREAMED = {
    "/v1/chat/completions": CHAT | {"logprobs": True, "top_logprobs": 1, "stream_options": {"include_usage": True}},
    "/v1/completions": {"prompt": "hi", "logprobs": 1},
    "/v1/responses": {"input": "hi"},
    "/v1/messages": CHAT,
    "/completion": {"prompt": "hi", "n_probs": 1},
}
OLLAMA = {
    "/api/chat": {"messages": CHAT["messages"], "logprobs": True, "top_logprobs": 1},
    "/api/generate": {"prompt": "hi", "logprobs": True, "top_logprobs": 1},
}
WHOLE = STREAMED | {
    "/v1/messages/count_tokens": CHAT,
    "/apply-template": CHAT,
    "/tokenize": {"content": "hi", "with_pieces": True},
    "/detokenize": {"tokens": [104]},
    "/v1/models": None,
    "/props": None,
    "/slots": None,
    "/health": None,
    "/nothing": None,
    "/api/show": {},
    "/api/tags": None,
    "/api/ps": None,
    "/api/version": None,
    "/api/nothing": None,
}


def ollama_fields(server, path, body):
    yield from (f"reply {path} {each}" for each in fields(server.json(path, body | {"stream": False})))
    yield from (f"event {path} {each}" for each in fields(server.request(path, body).lines()))


def routes(server):
    table = (ROOT / "src/server/route_table.cc").read_text()
    yield from (f"route {method} {path}" for method, path in re.findall(r'\{"(\w+)", "(\S+)", \w', table))
    for path in ROOT.glob("src/server/**/*.cc"):
        for names in re.findall(r'\bbody(?:\[|(?:->|\.)find\(|\.first_of\(\{|, \{?)((?:"\w+",? ?)+)', path.read_text()):
            yield from (f"request {name}" for name in re.findall(r"\w+", names))
    server.script("a", ("b", "ngram"))
    for path, body in WHOLE.items():
        body = body and {key: value for key, value in body.items() if key != "stream_options"}
        yield from (f"reply {path} {each}" for each in fields(server.request(path, body).json()))
    for path, body in STREAMED.items():
        yield from (f"event {path} {each}" for each in fields(server.events(path, body)))
    for path, body in OLLAMA.items():
        yield from ollama_fields(server, path, body)


def tool_calls(server):
    server.script("<think>a</think>", '<tool_call>{"name": "tide", "arguments": {"town": "Brest"}}</tool_call>')
    for path, tool in {
        "/v1/chat/completions": {"type": "function", "function": TIDE},
        "/v1/responses": {"type": "function", **TIDE},
        "/v1/messages": {"name": "tide", "input_schema": TOWN},
    }.items():
        body = ({"input": "hi"} if "responses" in path else CHAT) | {"tools": [tool]}
        yield from (f"reply {path} {each}" for each in fields(server.json(path, body)))
        yield from (f"event {path} {each}" for each in fields(server.events(path, body)))
    yield from ollama_fields(server, "/api/chat", CHAT | {"tools": [{"type": "function", "function": TIDE}]})


class Declaration(NamedTuple):
    owner: str
    name: str
    text: str
    is_field: bool = False


def declarations():
    for header in sorted(ROOT.glob("include/hunch/*.h")):
        text = re.sub(r"//.*|^#.*", "", header.read_text(), flags=re.M)
        text = re.sub(r"\s+", " ", text)
        scopes, statement, inner = [], "", 0
        for char in text:
            opened = re.fullmatch(r" ?(?:\w+: )?(?:namespace|struct|class) (\w+)[^(=]*", statement)
            if char == "{" and not inner and opened:
                scopes.append({"name": opened[1], "is_hidden": False})
                statement = ""
                continue
            if char == "}" and not inner:
                scopes.pop()
                continue
            statement += char
            inner += (char == "{") - (char == "}")
            ends_body = (
                char == "}" and re.search(r"\) (const )?\{", statement) and statement.count("(") == statement.count(")")
            )
            if inner or not (char == ";" or ends_body):
                continue
            line, statement = re.sub(r"\) (const )?\{.*", r") \1", statement).strip(" ;"), ""
            if not line:
                continue
            if access := re.match(r"(public|private|protected): ", line):
                scopes[-1]["is_hidden"], line = access[1] != "public", line[access.end() :]
            place = "::".join(scope["name"] for scope in scopes)
            if scopes[-1]["is_hidden"]:
                continue
            if enum := re.fullmatch(r"enum class (\w+) \{(.*?),? \}", line):
                yield from (Declaration(f"{place}::{enum[1]}", name, name) for name in re.findall(r"\w+", enum[2]))
            else:
                head = re.sub(r"<.*>| = .*", "", line)
                name = re.findall(r"[\w=~]+", head.partition("(")[0])[-1]
                yield Declaration(
                    place, name, line, len(scopes) > 1 and not re.search(r"^(static|using|struct) |\(", head)
                )


def cpp_lines(declarations):
    """With the order of each pair of fields, which designated initializers depend on."""
    for place, each in enumerate(declarations):
        yield f"c++ {each.owner} {each.text}"
        for later in declarations[place + 1 :]:
            if each.is_field and later.is_field and later.owner == each.owner:
                yield f"c++ {each.owner} {each.name} before {later.name}"


def python_names():
    def of(name, thing):
        yield f"python {name}"
        if inspect.isfunction(thing):
            for place, each in enumerate(inspect.signature(thing).parameters.values()):
                position = "" if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) else f" #{place}"
                yield f"python {name}({each.name}){position} {'required' if each.default is each.empty else 'optional'}"
        elif inspect.isclass(thing) and thing.__module__.startswith("hunch"):
            yield from (f"python {name}.{field}" for field in inspect.get_annotations(thing) if field[0] != "_")
            for member, value in vars(thing).items():
                if member[0] != "_" or (member == "__init__" and not issubclass(thing, tuple)):
                    yield from of(f"{name}.{member}", value)

    package = importlib.import_module("hunch")
    for name in package.__all__:
        yield from of(name, getattr(package, name))
