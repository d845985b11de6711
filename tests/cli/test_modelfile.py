"""The system message, messages, parameters and adapters that Ollama keeps with a model (docs/local-models.md)."""

import json

import numpy as np
import pytest
from conftest import hunch, replies, serve, write_lines
from ollama_files import File, install
from test_ollama_forms import form

from hunch import Engine, Model

TEMPLATE = "{% for m in messages %}<|{{ m.role[0] }}|>{{ m.content }}<|end|>{% endfor %}"
SAMPLING = {"temperature": 1.5, "top_k": 6, "min_p": 0.01, "repeat_penalty": 1.3, "presence_penalty": 1.5}
PARAMETERS = SAMPLING | {"repeat_last_n": 4, "seed": 7, "num_predict": 24, "num_ctx": 128}
FLAGS = ("--temp", 1.5, "--top-k", 6, "--min-p", 0.01, "--repeat-penalty", 1.3, "--presence-penalty", 1.5)
FLAGS += ("--top-p", 0.9, "--repeat-last-n", 4, "-s", 7, "-n", 24)  # Ollama's own default for top-p
MESSAGES = [{"role": "user", "content": "2+2"}, {"role": "assistant", "content": "4"}]
HI = [{"role": "user", "content": "hi"}]


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    """Its replies are capitals, and the control token <a>."""
    model = form("mistral3").changed({"tokenizer.chat_template": TEMPLATE})
    head = model.tensors["output.weight"]
    head[[n for n in range(260) if not chr(n).isupper() or n > 127]] = 0
    head[257] = head[65] + head[66]
    head *= 2
    return model.write(tmp_path_factory.mktemp("modelfile") / "m.gguf")


def reply(model, *flags, env=None):
    return replies(model, "--cold", "--drafters", "none", *flags, env=env)[0]


def prompt_of(*args, **options):
    return bytes(reply(*args, "-n", 0, **options)["prompt_ids"]).decode().replace("<|end|>", "")


def test_run_obeys_the_parameters_unless_a_flag_says_otherwise(file, home):
    folder, env = home
    name = install(folder, "m", file, params=PARAMETERS)
    stored = reply(name, "hi", env=env)
    assert stored["ids"] == reply(file, *FLAGS, "hi")["ids"]
    assert (len(stored["ids"]), stored["seed"]) == (24, 7)
    assert reply(name, "--temp", 0.5, "hi", env=env)["ids"] == reply(file, "--temp", 0.5, *FLAGS[2:], "hi")["ids"]
    unbound = reply(name, "-n", -1, "-s", -1, "--temp", 0, "hi", env=env)
    assert len(unbound["prompt_ids"] + unbound["ids"]) == 128
    assert unbound["seed"] != 7
    assert len(reply(name, "-n", 130, "-c", 200, "--temp", 0, "hi", env=env)["ids"]) == 130


def test_stops_are_texts_or_markers_and_a_requests_own_replace_the_texts(file, home):
    folder, env = home
    whole = reply(file, *FLAGS, "hi")
    first, later = whole["text"][2:5], whole["text"][8:11]
    name = install(folder, "m", file, params=PARAMETERS | {"stop": [first]})
    assert reply(name, "hi", env=env)["text"] == whole["text"][:2]
    assert reply(name, "--stop", later, "hi", env=env)["text"] == whole["text"][:8]
    lines = write_lines(folder / "lines.jsonl", [{"messages": HI, "stop": []}])
    assert reply(name, "-f", lines, env=env)["text"] == whole["text"]

    install(folder, "m", file, params=PARAMETERS | {"stop": ["<a>"]})
    assert reply(name, "hi", env=env)["ids"] == whole["ids"][: whole["ids"].index(257) + 1] != whole["ids"]


def test_the_system_message_is_a_default_and_the_messages_always_come_first(file, home):
    folder, env = home
    name = install(folder, "m", file, system="Count.", messages=MESSAGES)
    assert prompt_of(name, "hi", env=env) == "<|s|>Count.<|u|>2+2<|a|>4<|u|>hi"
    assert prompt_of(name, "--system", "Sing.", "hi", env=env) == "<|s|>Sing.<|u|>2+2<|a|>4<|u|>hi"
    assert prompt_of(name, "--raw", "hi", env=env).endswith("hi")
    assert "Count" not in prompt_of(name, "--raw", "hi", env=env)


def test_the_server_gives_each_model_its_own_though_they_share_their_weights(file, home):
    folder, env = home
    first = install(folder, "first", file, params=PARAMETERS, system="Count.")
    second = install(folder, "second", file, params={"num_predict": 2, "mirostat": 2}, system="Sing.")
    whole = reply(file, *FLAGS, "--system", "Count.", "hi")["text"]
    install(folder, "third", file, params=PARAMETERS | {"stop": [whole[2:5]]}, system="Count.")
    with serve(first, "--cold", env=env) as server:

        def answer(**fields):
            return server.json("/v1/chat/completions", {"messages": HI} | fields)

        def text(**fields):
            return answer(**fields)["choices"][0]["message"]["content"]

        assert "a context of 128 tokens" in server.log()
        assert text() == text(model="third", stop="never") == whole != text(seed=8)
        assert text(model="third") == whole[:2]
        assert answer(max_tokens=3)["usage"]["completion_tokens"] == 3
        assert answer(model=second)["usage"]["completion_tokens"] == 2
        assert "mirostat 2" in server.log()
        assert "Sing." in server.json("/apply-template", {"model": second, "messages": HI})["prompt"]
        assert "messages[1]" in server.request("/v1/chat/completions", {"messages": [*HI, {"role": "user"}]}).text
    with serve(first, "--cold", "-n", 5, "-s", 8, "-c", 64, "--no-models-autoload", env=env) as server:
        flagged = server.json("/v1/chat/completions", {"messages": HI})
        assert (flagged["usage"]["completion_tokens"], flagged["seed"]) == (5, 8)


def test_python_obeys_them_too(file, home, monkeypatch):
    folder, env = home
    for variable in ("HOME", "OLLAMA_MODELS"):
        monkeypatch.setenv(variable, env[variable])
    monkeypatch.delenv("HUNCH_CACHE")  # where other tests leave models of the same name
    whole = reply(file, *FLAGS, "--system", "Count.", "hi")["text"]
    name = install(folder, "m", file, params=PARAMETERS | {"stop": [whole[2:5]], "tfs_z": 0.5}, system="Count.")
    with pytest.warns(UserWarning, match="tfs_z 0.5"):
        model = Model(name)
    engine = Engine(model, drafters=[], threads=1)
    assert (engine.context, model.context_length, model.path.read_bytes()[:4]) == (128, 256, b"GGUF")
    assert (engine.generate("hi").text, engine.generate("hi", stop=[]).text) == (whole[:2], whole)
    assert model.render_chat(HI).startswith("<|s|>Count.")


def test_an_adapter_is_merged(file, home):
    folder, env = home
    dice = np.random.RandomState(0)
    halves = {"lora_a": dice.randn(2, 96), "lora_b": dice.randn(64, 2)}
    keys = {"general.type": "adapter", "adapter.type": "lora", "adapter.lora.alpha": 2.0}
    adapter = File("mistral3", keys, {f"blk.0.ffn_down.weight.{k}": np.float32(v) for k, v in halves.items()})
    path = adapter.write(folder / "adapter.gguf")
    name = install(folder, "tuned", file, adapter=path.read_bytes(), params=PARAMETERS)
    merged = reply(file, "--lora", path, *FLAGS, "hi")
    assert reply(name, "hi", env=env)["ids"] == merged["ids"] != reply(file, *FLAGS, "hi")["ids"]
    with serve(install(folder, "plain", file), "--cold", env=env) as server:
        answer = server.json("/v1/chat/completions", {"model": name, "messages": HI})
        assert answer["choices"][0]["message"]["content"] == merged["text"]


def test_info_shows_what_applies_and_a_warning_names_the_rest(file, home):
    folder, env = home
    odd = {"num_gpu": 1, "top_p": "high", "typical_p": 1, "mirostat": 0, "mirostat_tau": 5, "num_ctx": 10**6}
    name = install(folder, "m", file, params={"temperature": 0.7} | odd, system="Two\nlines\x1b[2J")
    result = hunch("info", "--json", name, env=env)
    shown = json.loads(result.stdout)["modelfile"]
    assert [shown[key] for key in ("temperature", "top_k", "top_p", "min_p", "num_ctx")] == [0.7, 40, 0.9, 0, 256]
    assert shown["not_obeyed"] == ["num_gpu 1", 'top_p "high"']
    assert 'does not obey these settings of Ollama\'s model: num_gpu 1, top_p "high"' in result.stderr
    assert r'"Two\nlines\u001b[2J"' in hunch("info", name, env=env).stdout
    assert json.loads(hunch("info", "--json", file).stdout)["modelfile"] is None
    assert "will not hold" in hunch("convert", name, "-o", folder / "m.gguf", env=env).stderr


@pytest.mark.parametrize(
    ("template", "warns"),
    [
        ("{{ .Prompt }}", False),
        ("<|u|>{{ .Prompt }}<|end|>", False),
        ("[INST] {{ .Prompt }}", True),
        ("USER: {{ . }}", True),
    ],
)
def test_a_go_template_of_another_kind_than_the_files_is_not_ignored_in_silence(file, home, template, warns):
    result = hunch("info", install(home[0], "m", file, template=template), env=home[1])
    assert (result.returncode, "unlike Ollama's TEMPLATE" in result.stderr) == (0, warns)


def test_a_missing_or_damaged_layer_is_an_error(file, home):
    folder, env = home
    assert "not valid JSON" in hunch("info", install(folder, "m", file, params="{"), env=env).stderr
    assert "the role 'king'" in hunch("info", install(folder, "m", file, messages=[{"role": "king"}]), env=env).stderr
    install(folder, "m", file, system="Gone.")
    next(blob for blob in (folder / ".ollama/models/blobs").iterdir() if blob.read_bytes() == b"Gone.").unlink()
    assert "pull it again with Ollama" in hunch("info", "m", env=env).stderr
