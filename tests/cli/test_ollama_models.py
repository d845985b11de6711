"""Listing, loading, unloading, pulling and deleting through Ollama's API, and hunch ps and hunch stop."""

import json
import shutil
from datetime import UTC, datetime
from urllib.parse import urlsplit

import ollama
import pytest
from conftest import NETWORK, NOT_FOUND, hunch, serve
from servers import wait_until
from test_drafter_search import hub  # noqa: F401
from test_library import add_to_ollama, listed

FLAGS = ("-c", 256, "--cold", "-a", "main")
BRIEF = {"num_predict": 2}


@pytest.fixture
def server(home, tiny):
    folder, env = home
    parameters = json.dumps({"temperature": 0.25, "stop": ["END"]}).encode()
    add_to_ollama(folder, "library/small/latest", tiny.read_bytes(), system=b"Be brief.", params=parameters)
    with serve(tiny, *FLAGS, env=env) as running:
        yield running
        assert running.stop() == 0, running.log()


def loaded(client):
    """With the seconds that each has left."""
    return {model.name: (model.expires_at - datetime.now(UTC)).total_seconds() for model in client.ps().models}


def failure(call, *args, **fields):
    with pytest.raises(ollama.ResponseError) as raised:
        call(*args, **fields)
    return raised.value.status_code, raised.value.error


def command(server, *args):
    return hunch(*args, "--port", urlsplit(server.url).port)


def test_a_repository_of_safetensors_answers_to_its_default_type(home, tiny):
    with serve(tiny, "-c", 256, "-a", "owner/repo", env=home[1]) as running:
        assert running.ollama().generate("hf.co/owner/repo:Q8_0", "hi", options=BRIEF).done
        assert failure(running.ollama().generate, "owner/repo:Q4_0", "hi")[0] == 404


def test_models_are_described_without_loading_them(server, tiny):
    client = server.ollama()
    main, small = client.list().models
    assert (main.model, small.model) == ("main", "small:latest")
    assert main.size == small.size == tiny.stat().st_size and main.details == small.details
    assert abs(main.modified_at.timestamp() - tiny.stat().st_mtime) < 0.001
    assert len(main.digest) == 64 and main.digest != small.digest

    info = json.loads(hunch("info", tiny, "--json").stdout)
    shown = client.show("small")
    assert shown.details.family == shown.modelinfo["general.architecture"] == info["architecture"]
    assert shown.modelinfo["general.parameter_count"] == info["parameters"]
    assert {"temperature 0.25", 'stop "END"'} < set(shown.parameters.splitlines())
    assert server.json("/api/show", {"name": "small"})["system"] == "Be brief."
    assert "num_ctx 256" in client.show("main:latest").parameters
    assert client.show("main").template == server.json("/props")["chat_template"]
    assert failure(client.show, "absent")[0] == failure(client.show, "my-model")[0] == 404
    assert list(loaded(client)) == ["main"]
    assert hunch("--version").stdout.split()[1] == server.json("/api/version")["hunch"]


def test_an_empty_request_loads_and_unloads(server):
    client = server.ollama()
    assert client.chat("small", keep_alive=0).done_reason == "unload" and "Loaded small" not in server.log()
    assert client.generate("small").done_reason == "load"
    assert set(loaded(client)) == {"main", "small:latest"}
    for name in ("small", "main"):
        assert client.generate(name, keep_alive="0s").done_reason == "unload"
    wait_until(lambda: not loaded(client))
    assert server.request("/health").status == 200 and len(client.list().models) == 2
    assert client.chat("main").done_reason == "load" and list(loaded(client)) == ["main"]


def test_keep_alive_says_how_long_a_model_stays(server):
    client = server.ollama()
    for given, seconds in ((None, 600), ("1h30m", 5400), (None, 5400), (7200.5, 7200.5), ("0.5h", 1800)):
        client.generate("small", "hi", keep_alive=given, options=BRIEF)
        assert seconds - 300 < loaded(client)["small:latest"] <= seconds
    for forever in (-1, "-1m", 1e300):
        client.generate("small", keep_alive=forever)
        assert loaded(client)["small:latest"] > 3e9
    for brief in (0, "20ms"):
        assert client.generate("small", "hi", keep_alive=brief, options=BRIEF).eval_count > 0
        wait_until(lambda: list(loaded(client)) == ["main"])


def test_no_key_unloads_the_model_of_another(home, tiny):
    with serve(tiny, *FLAGS, "--api-key", "ann,bob", env=home[1]) as server:
        ann, bob = server.ollama("ann"), server.ollama("bob")
        ann.generate("main", "hi", options=BRIEF)
        bob.generate("main", "hi", keep_alive=0, options=BRIEF)
        assert failure(bob.generate, "main", keep_alive=0)[0] == 409 and loaded(bob)["main"] > 3e9

        refused = command(server, "ps")
        assert refused.returncode == NETWORK and "the API key is missing" in refused.stderr
        assert "another API key uses it" in command(server, "stop", "--api-key", "bob").stderr
        assert command(server, "stop", "--api-key", "ann").returncode == 0
        wait_until(lambda: not loaded(bob))


def test_ps_and_stop(server):
    server.ollama().generate("small", keep_alive="10h")
    head, main, small = (line.split() for line in command(server, "ps").stdout.splitlines())
    assert head == ["NAME", "MEMORY", "DEVICE", "CONTEXT", "UNTIL"]
    assert (main[0], main[-2:]) == ("main", ["256", "forever"])
    assert (small[0], small[-4:]) == ("small:latest", ["10", "hours", "from", "now"])
    assert [model["name"] for model in json.loads(command(server, "ps", "--json").stdout)["models"]] == [
        main[0],
        small[0],
    ]

    assert "name the model to unload: main, small:latest" in command(server, "stop").stderr
    assert command(server, "stop", "smal").returncode == NOT_FOUND
    assert command(server, "stop", "small").returncode == 0
    wait_until(lambda: list(loaded(server.ollama())) == ["main"])
    assert command(server, "stop").returncode == 0
    wait_until(lambda: "No model is loaded" in command(server, "ps").stderr)


def test_ps_names_a_server_that_does_not_answer(tiny):
    with serve(tiny, *FLAGS, "--no-models-autoload") as server:
        pass
    result = command(server, "ps")
    assert result.returncode == NETWORK and f"no server answers at {server.url}" in result.stderr


def test_a_model_is_pulled_run_and_deleted(hub, tiny):  # noqa: F811
    with serve(tiny, *FLAGS, env=hub.env) as server:
        client = server.ollama()
        assert failure(client.show, "hf.co/owner/repo:Q8_0")[0] == 404
        steps = list(client.pull("hf.co/owner/repo:Q8_0", stream=True))
        assert steps[-1].status == "success"
        assert any(step.completed == step.total == tiny.stat().st_size for step in steps)
        assert client.pull("hf.co/owner/repo:Q8_0").status == "success"
        assert client.generate("hf.co/owner/repo:Q8_0", "hi", options=BRIEF).model == "owner/repo:Q8_0"

        with serve("owner/repo:Q8_0", *FLAGS, "--offline", env=hub.env) as other:
            assert failure(other.ollama().delete, "owner/repo:Q8_0")[0] == 409
        assert failure(client.delete, "repo")[0] == 404 and "owner/repo:Q8_0" in listed(hub.env)
        assert client.delete("hf.co/owner/repo:Q8_0").status == "success"
        assert not listed(hub.env) and [model.model for model in client.list().models] == ["main"]
        assert failure(client.generate, "owner/repo:Q8_0", "hi")[0] == 404
        wait_until(lambda: list(loaded(client)) == ["main"])

        with pytest.raises(ollama.ResponseError, match="Q2_K"):
            list(client.pull("owner/repo:Q2_K", stream=True))


def test_other_programs_models_and_paths_are_left_alone(server, home, tiny):
    folder, env = home
    client, path = server.ollama(), shutil.copy(tiny, folder / "own.gguf")
    status, message = failure(client.delete, "small")
    assert status == 403 and "`hunch rm small:latest`" in message and "small:latest" in listed(env)
    assert client.pull("small").status == "success"
    assert "not from Ollama's registry" in failure(client.pull, "llama3.2")[1]
    assert failure(client.pull, str(path))[0] == failure(client.delete, str(path))[0] == 404 and path.exists()
    assert server.request("/api/pull", {}).json() == {"error": "'model' is required"}


@pytest.mark.parametrize(
    ("flags", "headers"),
    [
        (["--api-key", "secret"], {"Authorization": "Bearer secret"}),
        (["--api-key", "secret", "--models-autoload"], {"Authorization": "Bearer secret"}),
        (["--allowed-host", "example.com"], {}),
        (["--no-models-autoload"], {}),
        (["--cors-origin", "localhost"], {"Origin": "http://localhost:3000"}),
        ([], {"X-Forwarded-For": "192.0.2.1"}),
    ],
)
def test_only_a_program_on_a_private_server_pulls_and_deletes(home, tiny, flags, headers):
    with serve(tiny, *FLAGS, *flags, env=home[1]) as server:
        assert server.request("/api/tags", headers=headers).status == 200
        for method, path in (("POST", "/api/pull"), ("DELETE", "/api/delete")):
            response = server.request(path, {"model": "owner/repo"}, headers, method)
            assert response.status == 403 and "`hunch pull` or `hunch rm`" in response.json()["error"]
