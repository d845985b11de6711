"""The edges of docs/limits.md that no other test passes: one step beyond each, under a cap on memory and time."""

import contextlib
import http.client
import http.server
import json
import resource
import signal
import socket
import struct
import threading
from urllib.parse import urlsplit

import pytest
from conftest import NETWORK, NOT_FOUND, ROOT, hunch, serve
from protocols import complaint, say
from seeded_checkpoint import write_checkpoint
from test_bad_input import assert_fails

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
USAGE, BAD_FILE, UNSUPPORTED = 2, 4, 5
SECONDS = 120  # only a program that ignores a limit takes them

RUN = ("run", "-t", 1, "-n", 1)
CONFIG = json.loads((ROOT / "tests/data/families/qwen2.json").read_text())["config"]
# The comment selects Qwen's XML calls, which compile a tool's schema once for each parameter.
TEMPLATE = "{# <tool_call><function=<parameter= #}{% for message in messages %}{{ message.content }}{% endfor %}"


def cap(memory=GIB):
    def apply():
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
        signal.alarm(SECONDS)  # which outlasts exec

    return apply


@pytest.fixture
def capped(home, tmp_path):
    """Runs hunch in the test's folder, offline unless `variables` say otherwise."""

    def run(*args, memory=GIB, variables=None, **options):
        return hunch(*args, cwd=tmp_path, env=home[1] | (variables or {}), preexec_fn=cap(memory), **options)

    return run


def sparse(path, size, start=b""):
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)
    return path


def assert_passes(result):
    assert result.returncode == 0, result.stderr


def table(names, cases):
    """Parametrises by a dict, whose keys name the cases."""
    return pytest.mark.parametrize(names, cases.values(), ids=cases.keys())


# Flags


@table(
    "flags, edge, cause",
    {
        "stop strings": (lambda n: ["--stop", "x"] * n, 256, "may have 256 stop strings, not 257"),
        "stop bytes": (lambda n: ["--stop", "x" * n], 4096, "a stop string must have from 1 to 4096 bytes"),
        "top-logprobs": (lambda n: ["--json", "--top-logprobs", n], 1024, "top-logprobs must be from 0 to 1024"),
        "temperature": (lambda n: ["--temp", n], 1000, "the temperature must be from 0 to 1000"),
        "min-p": (lambda n: ["--min-p", n], 1, "min-p must be from 0 to 1"),
        "repeat": (lambda n: ["--repeat-penalty", n], 1000, "the repeat penalty must be from 0.001 to 1000"),
        "frequency": (lambda n: ["--frequency-penalty", n], 1000, "the frequency penalty must be from -1000 to 1000"),
        "presence": (lambda n: ["--presence-penalty", n], 1000, "the presence penalty must be from -1000 to 1000"),
        "tree size": (lambda n: ["--tree-size", n], 255, "the tree size must be from 0 to 255"),
        "draft passes": (lambda n: ["--draft-passes", n], 64, "draft passes must be from 0 to 64"),
        "window": (lambda n: ["--window", n], 255, "the window must be from 1 to 255"),
    },
)
def test_a_flag_of_run_works_up_to_its_limit(capped, tiny, flags, edge, cause):
    assert_passes(capped(*RUN, "-m", tiny, "hi", *flags(edge)))
    assert_fails(capped(*RUN, "-m", tiny, "hi", *flags(edge + 1)), USAGE, cause)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (f"info -c {2**24 + 1}", "the context must be from 0 (the model's) to 16777216"),
        ("run hi -t 513", "the thread count must be from 1 to 512"),
        ("run hi --lora " + ",".join("a" * 17), "a model may have 16 adapters"),
        ("perplexity - -c 3", "the context must be from 4 to 1048576"),
        ("serve --port 0 -np 1025", "-np must be from 1 to 1024"),
        ("serve --port 0 --drain-seconds 86401", "--drain-seconds must be from 0 to 86400"),
        ("teach -o corpus --shard 1/10001", "the number of shards must be from 1 to 10000"),
        ("teach -o corpus -b 1025", "the batch size must be from 1 to 1024"),
        ("teach -o corpus --minutes 10000001", "--minutes must be from 0 to 10000000"),
        (f"bench steps -c {2**20 + 1}", "the context must be from 1 to 1048576"),
        ("bench steps --rows 1025", "a row count must be from 1 to 1024"),
        ("bench steps --repeats 10001", "the number of repeats must be from 1 to 10000"),
        (f"bench stages -n {2**20 + 1}", "-n must be from 2 to 1048576"),
        ("bench stages --machines 17", "--machines must be from 2 to 16"),
        ("bench stages --delay 1001", "--delay must be from 0 to 1000"),
        ("bench stages --jitter 501", "--jitter must be from 0 to 500"),
        ("bench stages --bandwidth 1000001", "--bandwidth must be from 1 to 1000000"),
        (f"bench stages --simulate --row-width {2**20 + 1}", "--row-width must be from 1 to 1048576"),
    ],
)
def test_a_flag_past_its_limit(capped, tiny, command, cause):
    assert_fails(capped(*command.split(), "-m", tiny), USAGE, cause)


@pytest.mark.parametrize(
    ("stages", "spares", "wait", "cause"),
    [
        (2, 0, 0, "the number of stages must be from 1 to 1, not 2"),  # the model has two layers
        (1, 63, 0, "the number of stages and spares must be from 1 to 63, not 64"),
        (1, 0, 1_000_001, "the wait for a stage, in seconds, must be from 0 to 1000000"),
    ],
)
def test_a_ring_past_its_limits(capped, tiny, stages, spares, wait, cause):
    with contextlib.ExitStack() as stack:
        flags = []
        for flag in ["--stage"] * stages + ["--spare"] * spares:
            held = stack.enter_context(socket.socket())  # so that a missing check calls nobody else
            held.bind(("127.0.0.1", 0))
            flags += [flag, f"127.0.0.1:{held.getsockname()[1]}"]
        assert_fails(capped(*RUN, "-m", tiny, "hi", "--stage-wait", wait, *flags), USAGE, cause)


# The user's files


@pytest.mark.parametrize(
    ("command", "name", "limit"),
    [
        ("run -f big", "big", 64 * MIB),
        ("run hi --prediction big", "big", 64 * MIB),
        ("tokenize -f big", "big", 64 * MIB),
        ("perplexity big", "big", 64 * MIB),
        ("template -f big", "big", 64 * MIB),
        ("serve --port 0 --chat-template-file big", "big", 64 * MIB),
        ("serve --port 0 --api-key-file big", "big", 64 * MIB),
        ("run --json -f big.jsonl", "big.jsonl", GIB),
        ("run hi -t 1 --draft-tables big", "big", GIB),
        ("run hi -t 1 --stage @big", "big", 64 * KIB),
        ("stage --listen 127.0.0.1:0 --secure --identity big", "big", 64 * KIB),
        ("teach -t 1 --count 1 -o corpus", "corpus/.shard-00000-of-00001.job", MIB),
    ],
)
def test_a_file_one_byte_too_large(capped, tiny, tmp_path, command, name, limit):
    sparse(tmp_path / name, limit + 1)
    result = capped(*command.split(), "-m", tiny, memory=GIB + limit)
    assert_fails(result, BAD_FILE, f"{name} is larger than the limit of {limit} bytes")


def test_standard_input_is_read_up_to_its_limit(capped, tiny):
    with open("/dev/zero") as endless:
        result = capped(*RUN, "-m", tiny, stdin=endless)
    assert_fails(result, BAD_FILE, f"standard input is larger than the limit of {64 * MIB} bytes")


@table(
    "flags, content, edge, code, cause",
    {
        "prediction": (
            "hi --prediction p.jsonl",
            lambda n: "a" * n,
            4 * MIB,
            USAGE,
            "the prediction is larger than the limit of 4194304 bytes",
        ),
        "line": (
            "--json -f p.jsonl",
            lambda n: '{"prompt": "a"}'.ljust(n),
            64 * MIB,
            BAD_FILE,
            "line 1: the line is longer than 64 MiB",
        ),
        "depth": (
            "--json -f p.jsonl",
            lambda n: '{"prompt": "a", "x": ' + "[" * (n - 1) + "0" + "]" * (n - 1) + "}",
            64,
            BAD_FILE,
            "line 1: the line is nested more than 64 deep",
        ),
    },
)
def test_a_file_of_run_works_up_to_its_limit(capped, tiny, tmp_path, flags, content, edge, code, cause):
    def run(n):
        (tmp_path / "p.jsonl").write_text(content(n))
        result = capped(*RUN, "-m", tiny, *flags.split())
        (tmp_path / "p.jsonl").unlink()
        return result

    assert_passes(run(edge))
    assert_fails(run(edge + 1), code, cause)


@pytest.mark.parametrize("line", ["key{}\n", "name: key{}\n"], ids=["bare", "named"])
def test_one_api_key_too_many(capped, tiny, tmp_path, line):
    (tmp_path / "keys").write_text("".join(map(line.format, range(10_001))))
    assert_fails(capped("serve", "--port", 0, "-m", tiny, "--api-key-file", "keys"), USAGE, "from 1 to 10000 API keys")


@table(
    "source, context, edge, cause",
    {
        "depth": ("", lambda n: '{"x": ' + "[" * (n - 1) + "]" * (n - 1) + "}", 64, "nested more than 64 deep"),
        # The object, its key and the list count too.
        "values": ("", lambda n: json.dumps({"x": [0] * (n - 3)}), MIB, "has more than 1048576 values"),
        "items": ("{{ ([0] * n) | length }}", lambda n: json.dumps({"n": n}), MIB, "more than 1048576 items"),
    },
)
def test_a_template_works_up_to_its_limit(capped, tmp_path, source, context, edge, cause):
    (tmp_path / "t.jinja").write_text(source + ".")
    command = ("template", "--chat-template-file", "t.jinja", "-f", "-")
    assert_passes(capped(*command, input=context(edge)))
    assert_fails(capped(*command, input=context(edge + 1)), USAGE, cause)


# Model files

U8, U32, STRING, ARRAY = 0, 4, 8, 9


def u32(*numbers):
    return struct.pack(f"<{len(numbers)}I", *numbers)


def u64(*numbers):
    return struct.pack(f"<{len(numbers)}Q", *numbers)


def string(text):
    return u64(len(text)) + text.encode()


def header(tensors=0, keys=0):
    return b"GGUF" + u32(3) + u64(tensors, keys)


@table(
    "start, edge, cause",
    {
        "tensors": (lambda n: header(tensors=n), 2**16, "claims 65537 tensors, and the limit is 65536"),
        "keys": (lambda n: header(keys=n), 2**16, "claims 65537 keys, and the limit is 65536"),
        "key name": (lambda n: header(keys=1) + u64(n), 1024, "claims 1025 bytes in a string"),
        "tensor name": (lambda n: header(tensors=1) + u64(n), 1024, "claims 1025 bytes in a string"),
        "items": (lambda n: header(keys=1) + string("k") + u32(ARRAY, U8) + u64(n), 2**23, "claims 8388609 items"),
        "weights": (lambda n: header(tensors=1) + string("t") + u32(1) + u64(n), 2**40, f"a dimension of {2**40 + 1}"),
    },
)
def test_a_gguf_header_is_believed_up_to_its_limit(capped, tmp_path, start, edge, cause):
    for claim, expected in [(edge, "is truncated"), (edge + 1, cause)]:
        (tmp_path / "m.gguf").write_bytes(start(claim))
        assert_fails(capped("info", "m.gguf"), BAD_FILE, expected)


def string_ending_at(end):
    start = header(keys=1) + string("k") + u32(STRING)
    return start + u64(end - len(start) - 8)


def empty_tokens(count):
    """Zeros follow, of which every eight are an empty string."""
    kind = string("tokenizer.ggml.model") + u32(STRING) + string("llama")
    return header(keys=2) + kind + string("tokenizer.ggml.tokens") + u32(ARRAY, STRING) + u64(count)


@table(
    "command, start, code, cause",
    {
        "header": ("info", string_ending_at(256 * MIB + 1), BAD_FILE, "a header larger than the limit of 256 MiB"),
        "parts": ("info", header(keys=1) + string("split.count") + u32(U32, 1000), BAD_FILE, "is one of 1000 parts"),
        "tokens": ("tokenize hi -m", empty_tokens(2**22 + 1), BAD_FILE, "the vocabulary has more than 4194304 tokens"),
        "row": (
            "convert -o out.gguf --type f32",
            header(tensors=1) + string("t") + u32(1) + u64(2**22 + 1) + u32(0) + u64(0),
            UNSUPPORTED,
            "the rows of t pass the limit of 4194304 weights",
        ),
    },
)
def test_a_large_gguf_file_past_a_limit(capped, tmp_path, command, start, code, cause):
    model = sparse(tmp_path / "m-00001-of-01000.gguf", 257 * MIB, start)
    assert_fails(capped(*command.split(), model), code, cause)


@pytest.mark.parametrize(
    ("key", "limit"),
    [("block_count", 1024), ("attention.head_count", 1024), ("embedding_length", 2**17), ("context_length", 2**24)],
)
def test_a_model_one_too_large(capped, tiny, tmp_path, key, limit):
    before, entry, after = tiny.read_bytes().partition(string(f"llama.{key}") + u32(U32))
    (tmp_path / "m.gguf").write_bytes(before + entry + u32(limit + 1) + after[4:])
    assert_fails(capped("info", "m.gguf"), BAD_FILE, f"llama.{key} is {limit + 1}, outside the range 1 to {limit}")


@pytest.mark.parametrize(
    ("key", "limit"),
    [
        *((key, 4096) for key in ("num_hidden_layers", "num_attention_heads", "head_dim", "num_local_experts")),
        *((key, 2**20) for key in ("hidden_size", "intermediate_size", "vocab_size")),
    ],
)
def test_a_config_one_too_large(capped, tmp_path, key, limit):
    result = capped("convert", write_checkpoint(tmp_path / "m", CONFIG | {key: limit + 1}, {}), "-o", "out.gguf")
    assert_fails(result, BAD_FILE, f"{key} is {limit + 1}, not an integer from")
    assert result.stderr.endswith(f" to {limit}\n")


def safetensors(shape):
    text = json.dumps({"t": {"dtype": "F32", "shape": shape, "data_offsets": [0, 4]}}).encode()
    return u64(len(text)) + text + bytes(4)


@table(
    "name, content, code, cause",
    {
        "header at the limit": ("model.safetensors", u64(16 * MIB) + b"{}", BAD_FILE, "truncated inside its header"),
        "header": ("model.safetensors", u64(16 * MIB + 1) + b"{}", BAD_FILE, "and the limit is 16777216"),
        "dimensions": ("model.safetensors", safetensors([1] * 5), UNSUPPORTED, "tensor t has 5 dimensions"),
        "weights": ("model.safetensors", safetensors([2**40 + 1]), BAD_FILE, f"not an integer from 1 to {2**40}"),
        "depth at the limit": ("config.json", b"[" * 64, BAD_FILE, "is not valid JSON"),
        "depth": ("config.json", b"[" * 65, BAD_FILE, "nested more than 64 deep"),
    },
)
def test_a_checkpoint_past_a_limit(capped, tmp_path, name, content, code, cause):
    folder = write_checkpoint(tmp_path / "m", CONFIG, {})
    (folder / name).write_bytes(content)
    assert_fails(capped("convert", folder, "-o", "out.gguf"), code, cause)


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("config.json", 64 * MIB),
        ("tokenizer.json", 64 * MIB),
        ("tokenizer.model", 64 * MIB),
        ("chat_template.jinja", MIB),
    ],
)
def test_a_file_of_a_checkpoint_one_byte_too_large(capped, tmp_path, name, limit):
    folder = write_checkpoint(tmp_path / "m", CONFIG, {})
    if name == "tokenizer.model":
        (folder / "tokenizer.json").unlink()  # a byte-level one would take its place
    sparse(folder / name, limit + 1)
    assert_fails(capped("tokenize", "hi", "-m", folder), BAD_FILE, f"{name} is larger than the limit of {limit} bytes")


# The hub


class EndlessHub(http.server.BaseHTTPRequestHandler):
    """The listing of owner/pages always has a next page. Any other name gets too long an error page."""

    def do_GET(self):
        self.server.paths.append(self.path)
        if "/owner/pages/" not in self.path:
            status, body = 404, " " * (MIB + 1)
        else:
            status, body = 200, "[]" if "/tree/" in self.path else json.dumps({"sha": "a" * 40})
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Length", len(body))
            self.send_header("Link", '</tree?cursor=more>; rel="next"')
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.mark.parametrize(
    ("name", "requests", "code", "cause"),
    [
        ("owner/pages", 1 + 100, UNSUPPORTED, "has too many files to list"),
        ("owner/" + "n" * 96, 4, NETWORK, "its error page have no end"),
        ("owner/" + "n" * 97, 0, NOT_FOUND, "not a hub name"),
    ],
    ids=["pages", "error page", "name"],
)
def test_a_hub_is_asked_only_so_often(capped, name, requests, code, cause):
    with http.server.HTTPServer(("127.0.0.1", 0), EndlessHub) as hub:
        hub.paths = []
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        online = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_OFFLINE": "0", "no_proxy": "*"}
        try:
            result = capped("info", name, variables=online)
        finally:
            hub.shutdown()
    assert (result.returncode, len(hub.paths)) == (code, requests), result.stderr
    assert cause in result.stderr.splitlines()[-1]


# The server


@pytest.fixture(scope="module")
def server(tiny):
    flags = ("-t", 1, "-c", 256, "-n", 1, "--no-models-autoload", "--chat-template", TEMPLATE)
    with serve(tiny, *flags, preexec_fn=cap()) as running:
        yield running
        assert running.stop() == 0, running.log()


def with_tools(*functions, **fields):
    tools = [{"type": "function", "function": function} for function in functions]
    return {"messages": [say("user", "hi")], "tools": tools, **fields}


def forced_call(parameters):
    """Its schema has just under 1 MiB."""
    properties = {f"p{index}": {"type": "integer"} for index in range(parameters)}
    schema = {"description": "d" * (MIB - KIB), "properties": properties}
    return with_tools({"name": "f", "parameters": schema}, tool_choice="required")


def with_grammar(grammar):
    return {"prompt": "a", "grammar": grammar}


@table(
    "path, body, edge, status, cause",
    {
        "body": ("/tokenize", lambda n: b"{}".ljust(n), 128 * MIB, 413, "larger than the limit of 134217728 bytes"),
        # The object and the list count too.
        "values": ("/tokenize", lambda n: {"x": [0] * (n - 2)}, 4_000_000, 400, "has more than 4000000 values"),
        "n_probs": ("/completion", lambda n: {"prompt": "a", "n_probs": n}, 1024, 400, "must be from 0 to 1024"),
        "tools": (
            "/apply-template",
            lambda n: with_tools(*({"name": f"f{index}"} for index in range(n))),
            4096,
            400,
            "there are more than 4096 tools",
        ),
        "tool name": ("/apply-template", lambda n: with_tools({"name": "f" * n}), 256, 400, "must have 1 to 256 bytes"),
        "forced schemas": ("/v1/chat/completions", forced_call, 16, 400, "would compile more than 16 MiB of schemas"),
        "grammar": ("/completion", lambda n: with_grammar('root ::= "a"'.ljust(n)), MIB, 400, "limit of 1048576 bytes"),
        "grammar depth": (
            "/completion",
            lambda n: with_grammar("root ::= " + "(" * n + '"a"' + ")" * n),
            128,
            400,
            "nested more than 128 deep",
        ),
    },
)
def test_a_request_works_up_to_its_limit(server, path, body, edge, status, cause):
    server.json(path, body(edge))
    response = server.request(path, body(edge + 1))
    assert response.status == status, response.text
    assert cause in response.json()["error"]["message"]


@table(
    "path, body, cause",
    {
        "text": ("/tokenize", {"content": "a" * (8 * MIB + 1)}, "larger than the limit of 8 MiB"),
        "pieces": ("/tokenize", {"content": "a" * 1_000_001, "with_pieces": True}, "may have 1000000 tokens"),
        "bias": ("/completion", {"prompt": "a", "logit_bias": [[1, 1.0001e9]]}, "a logit bias must be from"),
        "optional parts": (
            "/completion",
            {"prompt": "a", "json_schema": {"type": "string", "pattern": "^" + "a*" * 520}},
            "more than 512 optional parts in a row",
        ),
    },
)
def test_a_request_past_a_limit(server, path, body, cause):
    assert cause in complaint(server, path, body)


def with_headers(count):
    return "".join(f"H{index}: v\r\n" for index in range(count - 1))  # beside Host


def with_head_bytes(size):
    return "Long: ".ljust(size - len("GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n\r\n"), "v") + "\r\n"


@table(
    "headers, edge, cause",
    {
        "count": (with_headers, 200, "more than 200 headers"),
        "bytes": (with_head_bytes, 64 * KIB, "larger than the limit of 65536 bytes"),
    },
)
def test_a_head_works_up_to_its_limit(server, headers, edge, cause):
    def ask(n):
        url = urlsplit(server.url)
        with socket.create_connection((url.hostname, url.port), SECONDS) as connection:
            connection.sendall(f"GET /health HTTP/1.1\r\nHost: localhost\r\n{headers(n)}\r\n".encode())
            with http.client.HTTPResponse(connection) as response:
                response.begin()
                return response.status, response.read().decode()

    assert ask(edge)[0] == 200
    status, text = ask(edge + 1)
    assert (status, cause in text) == (431, True), text
