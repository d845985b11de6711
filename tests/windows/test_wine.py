"""hunch.exe under Wine, beside the program for Linux. Not in the default suite: `./dev windows` runs this."""

import hashlib
import http.server
import io
import json
import shutil
import signal
import ssl
import struct
import subprocess
import threading

import mock_hub
import pytest
from conftest import ROOT, windows_path
from embedders import tiny_embedder, tiny_reranker
from mock_hub import running_hub
from ollama_files import install
from pictures import b64, png
from PIL import Image
from seeded_checkpoint import seeded_tensors, ungrouped, write_adapter, write_checkpoint
from seers import tiny_seer
from servers import RealServer

import gguf

SAMPLE = ROOT / "tests/release/samples/model.gguf"
PROMPT = "Grüße 世界 🦙, " + "one two three " * 3
GREEDY = ("--temp", 0, "-n", 12)
FAMILIES = sorted(path.stem for path in (ROOT / "tests/data/families").glob("*.json"))


def bits(replies):
    assert replies and all(reply["top_logprobs"] for reply in replies)
    return [(reply["ids"], reply["top_logprobs"]) for reply in replies]


def checkpoint(folder, family):
    case = json.loads((ROOT / f"tests/data/families/{family}.json").read_text())
    tensors = seeded_tensors(case["config"], ungrouped(case["tensors"]))
    return write_checkpoint(folder / "source", case["config"], tensors, case["wrapper"]).name


def wide_checkpoint(folder):
    """A Llama whose rows are long enough for every type of block."""
    config = {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "num_hidden_layers": 1, "vocab_size": 260}
    config |= {"hidden_size": 256, "intermediate_size": 256, "num_attention_heads": 4, "num_key_value_heads": 4}
    config |= {"max_position_embeddings": 1024, "rms_norm_eps": 1e-5, "rope_theta": 1e4, "tie_word_embeddings": True}
    matrices = [f"self_attn.{part}_proj" for part in "qkvo"] + [f"mlp.{part}_proj" for part in ("gate", "up", "down")]
    shapes = {f"model.layers.0.{name}.weight": [256, 256] for name in matrices}
    shapes |= {f"model.layers.0.{name}_layernorm.weight": [256] for name in ("input", "post_attention")}
    shapes |= {"model.norm.weight": [256], "model.embed_tokens.weight": [260, 256]}
    return write_checkpoint(folder / "source", config, seeded_tensors(config, shapes)).name


def converted_alike(windows, linux, source, kind):
    windows("convert", source, "-o", "наша.gguf", "--type", kind)
    linux("convert", source, "-o", "linux.gguf", "--type", kind)
    assert (windows.folder / "наша.gguf").read_bytes() == (linux.folder / "linux.gguf").read_bytes()
    return "наша.gguf"


def serving(program, *args):
    return RealServer(program.command, *args, cwd=program.folder, env=program.env)


def interrupt(server):
    """Wine turns SIGINT into Ctrl-C."""
    server.process.send_signal(signal.SIGINT)
    return server.process.wait(60)


def test_the_system_layer(wine, folder):
    program = ["wine", ROOT / "build-windows/os_tests.exe", "--gtest_brief=1"]
    result = subprocess.run(program, env=wine, cwd=folder, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0 and "PASSED" in result.stdout, result.stdout


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_converts_to_the_same_bytes_and_gives_the_same_bits(windows, linux, folder, family):
    model = converted_alike(windows, linux, checkpoint(folder, family), "q8_0")
    flags = ("--raw", "-n", 12, "--seed", 1, PROMPT)
    assert bits(windows.replies(model, *flags)) == bits(linux.replies(model, *flags))


@pytest.mark.parametrize("kind", ["f32", "f16", "bf16", "q6_k", "q4_k_m", "q4_0"])
def test_each_type_converts_to_the_same_bytes_and_gives_the_same_bits(windows, linux, folder, kind):
    model = converted_alike(windows, linux, wide_checkpoint(folder), kind)
    assert bits(windows.replies(model, *GREEDY, PROMPT)) == bits(linux.replies(model, *GREEDY, PROMPT))


@pytest.mark.parametrize(
    "flags",
    [
        ("--isa", "scalar", "-t", 1),
        ("-t", 3, "-ctk", "q4_0", "-ctv", "q8_0"),
        ("--temp", 1.3, "--top-k", 0, "--top-p", 0.9, "--min-p", 0.01, "--repeat-penalty", 1.1),
        ("--json-schema", '{"type": "number", "minimum": 0.1, "maximum": 1e19, "multipleOf": 0.05}'),
    ],
    ids=["portable", "caches", "sampled", "schema"],
)
def test_settings_give_the_same_bits(windows, linux, flags):
    flags = (*flags, "-n", 24, "--seed", 7, PROMPT)
    assert bits(windows.replies(SAMPLE, *flags)) == bits(linux.replies(SAMPLE, *flags))


def test_speculation_is_accepted_and_changes_no_bit(windows, linux):
    flags = ("--temp", 0, "-n", 60, PROMPT)
    fast = windows.replies(SAMPLE, "-md", SAMPLE, "--tree-size", 6, "--draft-passes", 3, *flags)
    assert fast[0]["timings"]["drafters"]["model"]["draft_n_accepted"] > 10
    assert bits(fast) == bits(linux.replies(SAMPLE, "--drafters", "none", *flags))


def test_the_tuned_kernels_are_chosen(windows, linux):
    own, other = (json.loads(program("info", "-m", SAMPLE, "--json")) for program in (windows, linux))
    assert own["isa"] == other["isa"] != "scalar"


def test_templates_compute_and_print_numbers_alike(windows, linux, folder):
    (folder / "t").write_text(
        "{% for n in range(-30, 40) %}{{ 1.1 ** n }} {{ 2.5 ** (n / 7) }} {{ (n / 7) | round(n, 'ceil') }} "
        "{{ 1e20 | round(n) }} {{ n / 3 % 0.7 }} {{ n // 0.3 }}\n{% endfor %}{{ numbers | tojson }}"
        "{{ strftime_now('%A %-d %B %Y') }}"
    )
    halfway = "1.00000000000000011102230246251565404236316680908203126"
    (folder / "c").write_text(f'{{"messages": [], "numbers": [{halfway}, 5e-324, 1e23, 18446744073709551615]}}')
    command = ("template", "--chat-template-file", "t", "-f", "c", "--now")
    assert windows(*command, "2026-03-07T09:05:02") == linux(*command, "2026-03-07T09:05:02")
    assert "--now takes a time" in windows.attempt(*command, "2026").stderr


def test_text_stays_utf8_without_added_line_ends(windows, linux, folder):
    text = PROMPT + '\n"a\\" \x1a\r\nend'
    assert windows("tokenize", "-m", SAMPLE, text) == linux("tokenize", "-m", SAMPLE, text)
    piped = {"input": text.encode()}
    command = ("run", "-m", SAMPLE, "-n", 40, "--seed", 1)
    assert windows.attempt(*command, **piped).stdout == linux.attempt(*command, **piped).stdout != b""
    assert "нет 🦙.gguf: no such file" in windows.attempt("run", "-m", "нет 🦙.gguf", "hi").stderr
    shutil.copy(SAMPLE, folder / "模型.gguf")
    assert windows.replies(windows_path(folder / "模型.gguf"), *GREEDY, "hi")


def test_a_file_of_prompts_is_answered_sorted_and_resumed(windows, linux, folder):
    (folder / "in.jsonl").write_text("".join(json.dumps({"prompt": f"é {n}"}) + "\r\n" for n in range(4)))
    command = ("run", "-m", SAMPLE, *GREEDY, "-f", "in.jsonl", "-o", "ответы.jsonl")
    windows(*command)
    lines = (folder / "ответы.jsonl").read_bytes().splitlines(keepends=True)
    (folder / "ответы.jsonl").write_bytes(lines[3] + lines[1] + lines[0][:30])
    windows(*command)
    resumed = (folder / "ответы.jsonl").read_bytes().splitlines()
    assert [json.loads(line)["ids"] for line in resumed] == [json.loads(line)["ids"] for line in lines]


def test_weights_beyond_4_gib_are_read(windows, linux, folder):
    reader, data = gguf.GGUFReader(SAMPLE), bytearray(SAMPLE.read_bytes())
    last = max(reader.tensors, key=lambda tensor: tensor.data_offset)
    where = last.field.offset + sum(part.nbytes for part in last.field.parts[:-1])
    struct.pack_into("<Q", data, where, last.data_offset - reader.data_offset + (5 << 30))
    with (folder / "far.gguf").open("wb") as file:  # sparse
        file.write(data[: last.data_offset])
        file.seek(last.data_offset + (5 << 30))
        file.write(data[last.data_offset :])
    assert bits(windows.replies("far.gguf", *GREEDY, "hi")) == bits(linux.replies(SAMPLE, *GREEDY, "hi"))


class Resuming(mock_hub.Hub.Handler):
    def answer(self, body):
        if "Range" not in self.headers:
            return super().answer(body)
        first, last = (int(each or len(body)) for each in self.headers["Range"].removeprefix("bytes=").split("-"))
        part = body[first : last + 1]
        self.server.starts.append(first)
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(body)}")
        self.send_header("Content-Length", str(len(part)))
        self.end_headers()
        self.wfile.write(part)


@pytest.fixture
def hub(windows):
    with running_hub(windows.env) as server:
        server.RequestHandlerClass, server.starts, windows.env = Resuming, [], server.env
        server.files["m-Q8_0.gguf"] = SAMPLE.read_bytes()
        yield server


def test_pull_resumes_needs_no_links_and_reuses_an_older_commit(windows, linux, folder, hub, monkeypatch):
    data, repository = SAMPLE.read_bytes(), folder / "hf/hub/models--owner--repo"
    (repository / "blobs").mkdir(parents=True)
    (repository / f"blobs/{hashlib.sha256(data).hexdigest()}.incomplete").write_bytes(data[:50000])
    windows("pull", "owner/repo")
    assert 50000 in hub.starts
    first = repository / "snapshots" / mock_hub.COMMIT / "m-Q8_0.gguf"
    assert first.read_bytes() == data and not first.is_symlink() and not list(repository.glob("blobs/*"))
    assert "owner/repo" in windows("list")
    offline = {"env": {"HF_HUB_OFFLINE": "1"}}
    assert bits(windows.replies("owner/repo", *GREEDY, "hi", **offline)) == bits(linux.replies(SAMPLE, *GREEDY, "hi"))

    def downloads_for_commit(letter):
        monkeypatch.setattr(mock_hub, "COMMIT", letter * 40)
        hub.asked, hub.starts = [], []
        windows("pull", "owner/repo")
        assert (repository / "snapshots" / mock_hub.COMMIT / "m-Q8_0.gguf").read_bytes() == data
        return len(hub.asked) - len(hub.starts)  # a look at the header asks for a range

    assert downloads_for_commit("b") == 0
    for copy in repository.glob("snapshots/*/*.gguf"):
        copy.write_bytes(data[:-1] + b"?")
    assert downloads_for_commit("c") == 1
    first.chmod(0o444)
    windows("rm", "--yes", "owner/repo:Q8_0")
    assert not list(repository.rglob("*.gguf"))


def test_pull_converts_safetensors_once(windows, linux, folder, hub):
    source = folder / checkpoint(folder, "qwen3")
    hub.files = {file.name: file.read_bytes() for file in source.iterdir()}
    windows("pull", "owner/repo")
    (copy,) = (folder / "own/converted").glob("*.gguf")
    written = copy.stat().st_mtime_ns
    assert bits(windows.replies("owner/repo", *GREEDY, "hi")) == bits(linux.replies(source, *GREEDY, "hi"))
    assert copy.stat().st_mtime_ns == written


def test_https_trusts_only_what_the_system_or_a_named_bundle_holds(windows, folder, hub):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    for name in ("other.pem", "own.pem"):
        subprocess.run([*make.split(), "-keyout", "key", "-out", name], cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "own.pem", folder / "key")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Resuming) as secure:
        secure.socket = context.wrap_socket(secure.socket, server_side=True)
        secure.files, secure.asked, secure.starts = hub.files, [], []
        threading.Thread(target=secure.serve_forever, daemon=True).start()
        env = {"HF_ENDPOINT": f"https://localhost:{secure.server_port}", "no_proxy": "localhost"}
        unnamed = dict.fromkeys(("CURL_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"), "")
        refused = windows.attempt("pull", "owner/repo", env=env | unnamed)
        assert refused.returncode == 7 and "does not trust the certificate" in refused.stderr and not secure.asked
        refused = windows.attempt("pull", "owner/repo", env=env | {"CURL_CA_BUNDLE": "other.pem"})
        assert refused.returncode == 7 and not secure.asked
        windows("pull", "owner/repo", env=env | {"CURL_CA_BUNDLE": windows_path(folder / "own.pem")})
        secure.shutdown()


def test_the_models_of_ollama_and_lm_studio_are_found_in_the_profile(windows, linux):
    (profile,) = (each for each in (ROOT / "build-windows/wine/drive_c/users").iterdir() if each.name != "Public")
    try:
        install(profile, "llama", SAMPLE)
        (profile / ".lmstudio/models/some/one").mkdir(parents=True)
        shutil.copy(SAMPLE, profile / ".lmstudio/models/some/one/one-Q8_0.gguf")
        listed = windows("list")
        assert "Ollama" in listed and "LM Studio" in listed
        flags = (*GREEDY, "--repeat-penalty", 1, "--raw", "hi")
        for name in ("llama", "some/one:Q8_0"):
            assert bits(windows.replies(name, *flags)) == bits(linux.replies(SAMPLE, *flags))
    finally:
        for name in (".ollama", ".lmstudio"):
            shutil.rmtree(profile / name, ignore_errors=True)


@pytest.mark.parametrize("name", [r"\\localhost\share\m", "//localhost/share/m", r"\??\UNC\localhost\share\m"])
def test_network_paths_are_refused(windows, folder, name):
    adapter = folder / "adapter"
    config = {"base_model_name_or_path": name, "peft_type": "LORA", "r": 2, "lora_alpha": 2}
    stem = "base_model.model.model.layers.0.self_attn.q_proj.lora_"
    write_adapter(adapter, config, {stem + "A.weight": [2, 64], stem + "B.weight": [64, 2]})
    for result in (
        windows.attempt("run", "-m", "adapter", "hi"),
        windows.attempt("run", name + ".gguf", "hi"),
        windows.attempt("run", "-m", SAMPLE, "--cache-dir", name, "hi"),
        windows.attempt("list", env={"HF_HOME": name}),
    ):
        assert result.returncode != 0 and "map the share to a drive letter" in result.stderr


def test_a_prompt_may_start_like_a_network_path(windows):
    assert windows.replies(SAMPLE, *GREEDY, "// a comment")


def test_stages_say_that_they_are_missing(windows):
    for command in (("stage", "-m", SAMPLE), ("run", "-m", SAMPLE, "--stage", "127.0.0.1:1", "hi")):
        result = windows.attempt(*command)
        assert result.returncode != 0 and "Windows" in result.stderr, result.stderr


def test_the_server_answers_alike_in_each_protocol_and_stops_at_ctrl_c(windows, linux):
    messages = [{"role": "user", "content": PROMPT}]
    chat = {"messages": messages, "seed": 3, "max_tokens": 16, "logprobs": True, "top_logprobs": 5}

    def answers(server):
        ollama = {"model": "m", "messages": messages, "options": {"seed": 3, "num_predict": 16}}
        streamed = [event["choices"][0] for event in server.events("/v1/chat/completions", chat) if event["choices"]]
        return (
            server.json("/v1/chat/completions", chat)["choices"],
            [token for choice in streamed for token in (choice.get("logprobs") or {}).get("content", [])],
            "".join(line["message"]["content"] for line in server.request("/api/chat", ollama).lines()),
            server.json("/v1/messages", {"messages": messages, "max_tokens": 8, "temperature": 0})["content"],
            server.request("/").text,
        )

    with serving(windows, "-m", SAMPLE, "--alias", "m") as own, serving(linux, "-m", SAMPLE, "--alias", "m") as other:
        assert answers(own) == answers(other) and all(answers(own))
        port = own.url.rpartition(":")[2]
        assert windows("ps", "--port", port).splitlines()[1].startswith("m ")
        assert windows.attempt("serve", "-m", SAMPLE, "--port", port).returncode != 0
        assert interrupt(own) == 0, own.log()


def test_the_cache_folder_outlasts_a_restart(windows, folder):
    shutil.copy(SAMPLE, folder / "m.gguf")
    body = {"prompt": "abc defg " * 22, "temperature": 0, "n_predict": 4, "n_probs": 5}
    found = []
    for _ in range(2):
        with serving(windows, "-m", ".\\m.gguf", "--cache-dir", "кэш") as server:
            found.append(server.json("/completion", body))
            assert server.json("/v1/models")["data"][0]["id"] == "m.gguf"
            assert interrupt(server) == 0, server.log()
    assert found[0]["timings"]["cache_n"] == 0 and found[1]["timings"]["cache_n"] >= 128
    assert found[0]["completion_probabilities"] == found[1]["completion_probabilities"]
    times = [page.stat().st_mtime_ns for page in (folder / "кэш").rglob("*.page")]
    assert len(set(times)) == len(times) > 1  # which is the order of their eviction


@pytest.mark.parametrize(
    ("write", "route", "body", "field"),
    [
        (tiny_embedder, "/v1/embeddings", {"input": ["the cat", "Ｇrüße 世界"]}, "data"),
        (tiny_reranker, "/v1/rerank", {"query": "cat", "documents": ["the cat", "a dog"]}, "results"),
    ],
    ids=["embeddings", "rerank"],
)
def test_encoders_give_the_same_bits(windows, linux, folder, write, route, body, field):
    model = write(folder / "encoder").name
    with serving(windows, "-m", model) as own, serving(linux, "-m", model) as other:
        assert own.json(route, body)[field] == other.json(route, body)[field] != []


@pytest.mark.parametrize("family", ["smolvlm", "gemma3", "qwen35"])
def test_images_give_the_same_bits(windows, linux, folder, family):
    model = tiny_seer(folder / "seer", family).name

    def chat(kind):
        file = io.BytesIO()
        Image.open(io.BytesIO(png())).save(file, kind)
        image = {"type": "image_url", "image_url": {"url": f"data:image/{kind};base64,{b64(file.getvalue())}"}}
        messages = [{"role": "user", "content": [image, {"type": "text", "text": "What?"}]}]
        body = {"messages": messages, "temperature": 0, "max_tokens": 4, "logprobs": True, "top_logprobs": 9}
        return "/v1/chat/completions", body

    with serving(windows, "-m", model) as own, serving(linux, "-m", model) as other:
        for kind in ("png", "jpeg", "webp"):
            assert own.json(*chat(kind))["choices"] == other.json(*chat(kind))["choices"], kind
        assert "does not read on Windows" in own.request(*chat("gif")).text
        route, body = chat("png")
        image = body["messages"][0]["content"][0]["image_url"]
        image["url"] = "data:image/png;base64," + b64(png()[:100])
        assert own.request(route, body).status == 400  # libpng's long jump crosses from its DLL
