import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from edited_model import edited
from servers import RealServer, ScriptedServer

ROOT = Path(__file__).parents[2]
HUNCH = ROOT / os.environ.get("HUNCH", "build/hunch")
NOT_FOUND, NETWORK = 3, 7


def hunch(*args, **options):
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    options.setdefault("stdout", subprocess.PIPE)
    return subprocess.run([HUNCH, *map(str, args)], stderr=subprocess.PIPE, encoding="utf-8", timeout=900, **options)


def replies(model, *args, **options):
    result = hunch("run", "-m", model, "--json", *args, **options)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def peak_kilobytes(*args):
    """Through a small go-between, since a child starts with its parent's peak."""
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], capture_output=True, check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(subprocess.check_output([sys.executable, "-S", "-c", script, HUNCH, *map(str, args)]))


def write_lines(path, objects):
    path.write_text("".join(json.dumps(each) + "\n" for each in objects))
    return path


def serve(model, *args, **options):
    """A running `hunch serve`, for a `with` statement."""
    return RealServer(HUNCH, "-m", model, *args, **options)


def expect_fetched(name, result):
    """Skips the test where the hub cannot be reached, except in CI, which would pass with nothing checked."""
    if result.returncode in (NOT_FOUND, NETWORK) and not os.environ.get("CI"):
        pytest.skip(f"{name} cannot be downloaded: {result.stderr.strip()}")
    assert result.returncode == 0, result.stderr


def fetched(name):
    expect_fetched(name, hunch("run", "-m", name, "-n", 0, "hello"))
    return name


def real_model(size):
    return fetched(f"HuggingFaceTB/SmolLM2-{size}-Instruct")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps converted copies and tuning out of the user's cache. Downloads are shared."""
    os.environ["HUNCH_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["HUNCH_DEVICE"] = "cpu"  # most tests compare bits


@pytest.fixture
def home(tmp_path):
    """A folder, and an environment in which every cache and every other program's models are under it."""
    folder = tmp_path / "home"
    folder.mkdir()
    hidden = ("HF_", "XDG_", "HUNCH_CACHE", "LLAMA_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
    return folder, env | {"HOME": str(folder), "OLLAMA_MODELS": str(folder / ".ollama/models"), "HF_HUB_OFFLINE": "1"}


@pytest.fixture(scope="session")
def smol():
    return real_model("135M")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A small model with random weights, whose tokens are bytes."""
    path = tmp_path_factory.mktemp("tiny") / "tiny.gguf"
    subprocess.run([HUNCH.parent / "tests/write_random_model", path], check=True)
    return path


@pytest.fixture(scope="session")
def thinker(tiny, tmp_path_factory):
    """The tiny model, with a template that opens its reasoning for it."""
    template = (
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n<think>\n"
        "{% if enable_thinking is false %}\n</think>\n\n{% endif %}{% endif %}"
    )
    return edited(tiny, tmp_path_factory.mktemp("thinker") / "thinker.gguf", template)


@pytest.fixture(scope="session")
def smol_server(smol):
    with serve(smol, "-c", 2048, "--no-models-autoload") as server:
        yield server
        assert server.stop() == 0, server.log()


@pytest.fixture(scope="session")
def scripted(tiny):
    """A function from ScriptedServer's options to such a server, by default with the tiny model's tokenizer."""
    servers = {}

    def server_with(model=tiny, **options):
        key = json.dumps([str(model), options], sort_keys=True)
        if key not in servers:
            servers[key] = ScriptedServer(HUNCH.parent / "tests/scripted_server", model, **options)
        return servers[key].script()

    yield server_with
    assert not any([server.stop() for server in servers.values()])
