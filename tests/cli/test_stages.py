"""`hunch run` and `hunch serve` with real stages on loopback."""

import json
import re
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import HUNCH, NETWORK, hunch, replies, serve
from servers import ADDRESS, PATIENCE, Server, wait_until
from stages import Stage, status_bytes

MEGABYTE = 1_000_000
SHORT = ("-c", 512, "-t", 1)
HALF = ("--memory", 155)  # holds half of the 135M model, and not all of it
STORY = {"prompt": "Once upon a time", "n_predict": 40, "seed": 3, "ignore_eos": True}


def chat(question, **options):
    return {"messages": [{"role": "user", "content": question}], "max_tokens": 24, "seed": 1, **options}


def content(server, body):
    return server.json("/v1/chat/completions", body)["choices"][0]["message"]["content"]


def bits(reply):
    return reply["ids"], reply["top_logprobs"]


def story_despite(server, trouble):
    """The events of a stream, with `trouble` made after its first."""
    with server.open("/completion", {**STORY, "stream": True}) as stream:
        text = stream.readline()
        trouble()
        text += stream.read()
    return [json.loads(line.partition(": ")[2]) for line in text.decode().split("\n") if ": {" in line]


def text_of(events):
    return "".join(event["content"] for event in events)


@pytest.fixture(scope="module")
def story(smol_server):
    return smol_server.json("/completion", STORY)["content"]


@pytest.mark.parametrize("sampling", [("--temp", 0), ("--temp", 0.9, "--pipeline-depth", 8, "--tree-size", 3)])
def test_run_gives_the_bits_of_one_machine_and_says_its_plan(smol, sampling):
    asked = (*SHORT, "-n", 24, "--seed", 5, "--top-logprobs", 3, *sampling, "Count to ten.")
    with Stage(smol) as plain, Stage(smol, "--secure") as secure:
        stages = ("--stage", plain.address, "--stage", secure.join)
        result = hunch("run", "-m", smol, "--json", *stages, "--layers", "4,20,6", *asked)
        assert result.returncode == 0, result.stderr
        assert bits(json.loads(result.stdout)) == bits(replies(smol, *asked)[0])
        for line in (
            "Running on 3 machines, with room for a context of 512:",
            "  this machine: layers 0 to 3, ",
            f"  {plain.address}: layers 4 to 23, ",
            f"  {secure.address}: layers 24 to 29, ",
            "Predicted: ",
        ):
            assert line in result.stderr
        for stage in (plain, secure):
            wait_until(lambda stage=stage: "has ended" in stage.log())
            assert stage.log().splitlines()[-1] == "The session has ended: the coordinator has left"
            assert len(stage.log().splitlines()) == 4, stage.log()
            stage.process.terminate()
            assert stage.process.wait(PATIENCE) == 0


def test_a_split_that_loses_gets_a_warning(smol):
    with Stage(smol, "--isa", "scalar") as slow:
        result = hunch("run", "-m", smol, *SHORT, "-n", 1, "--stage", slow.join, "--layers", "15,15", "hi")
    assert "Warning: the model fits on this machine alone, which would be faster" in result.stderr


def test_mistakes_are_errors_with_their_cause(tiny):
    def failure(*args):
        result = hunch(*args, "-m", tiny)
        assert len(result.stderr.splitlines()) == 1, result.stderr
        return result.returncode, result.stderr

    with Stage(tiny, "--secure") as stage:
        join_file = Path(stage.join[1:])
        assert stat.S_IMODE(join_file.stat().st_mode) == 0o600
        join = join_file.read_text().strip()
        for args, code, cause in [
            (("run", "hi", "--stage", join[:-32] + "0" * 32), 3, "the secret in the join string is wrong"),
            (("run", "hi", "--stage", join, "-ctk", "q8_0"), 2, "give both the same --cache-type-k"),
            (("run", "hi", "--stage", join, "--layers", "1,2"), 2, "--layers takes 2 counts"),
            (("run", "hi", "--stage", stage.address, "--stage-wait", 0), NETWORK, "needs its whole join string"),
            (("run", "hi", "--spare", join), 2, "--layers need at least one machine in --stage"),
            (("stage", "--listen", stage.address), 6, "the port is taken"),
        ]:
            returned, said = failure(*args)
            assert (returned, cause in said) == (code, True), said
        assert replies(tiny, "--stage", join, "-n", 3, "hi")
        assert join[-32:] not in stage.log()


def test_the_servers_features_work_across_stages(smol, smol_server):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    bodies = [
        chat("Name three colours.", temperature=0),
        chat("Write a poem."),
        chat("Where is Big Ben?", response_format={"type": "json_schema", "json_schema": {"schema": schema}}),
        chat("Repeat this: " + "one two three, " * 40),
    ]
    expected = [content(smol_server, body) for body in bodies]
    with Stage(smol) as a, Stage(smol, "--secure") as b, serve(smol, *SHORT, "--stage", a.join, "--stage", b.join) as s:
        with s.open("/completion", {**STORY, "n_predict": 500, "stream": True}) as abandoned:
            abandoned.readline()
        with ThreadPoolExecutor(len(bodies)) as clients:
            assert list(clients.map(lambda body: content(s, body), bodies)) == expected
        events = s.events("/v1/chat/completions", bodies[3])
        assert "".join(event["choices"][0]["delta"].get("content") or "" for event in events) == expected[3]
        assert events[-1]["timings"]["cache_n"] > 150
        wait_until(lambda: not any(slot["is_processing"] for slot in s.json("/slots")))
        assert s.log().count("Running on") == 1, s.log()
        assert s.stop() == 0


def test_a_server_waits_for_a_late_stage(tiny):
    with Stage(tiny, "--secure") as stage:
        stage.kill()
        command = [HUNCH, "serve", "--port", "0", "-m", tiny, "--stage", stage.join]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                server = Server()
                server.url = ADDRESS.search(process.stderr.readline())[0]
                assert process.stderr.readline() == f"Waiting for stage {stage.address} (nothing listens there)\n"
                assert server.request("/health").status == 503
                assert server.request("/completion", STORY).status == 503
                stage.start()
                wait_until(lambda: server.request("/health").status == 200)
                assert server.json("/completion", STORY)["tokens_predicted"] == 40
            finally:
                process.kill()


def test_a_server_takes_a_spare_then_goes_on_alone_and_takes_its_stage_back(smol, story):
    with (
        Stage(smol) as stage,
        Stage(smol) as spare,
        serve(smol, *SHORT, "--stage", stage.join, "--spare", spare.join) as server,
    ):
        assert "Holding" not in spare.log()
        assert text_of(story_despite(server, stage.kill)) == story
        wait_until(lambda: f"  {spare.address}: layers" in server.log())
        assert text_of(story_despite(server, spare.kill)) == story
        wait_until(lambda: "Running on 1 machine," in server.log())
        stage.start()
        wait_until(lambda: server.log().count(f"  {stage.address}: layers") == 2)
        assert server.json("/completion", STORY)["content"] == story


def test_a_server_that_cannot_do_without_a_stage_names_it_until_it_returns(smol, story):
    with Stage(smol) as stage, serve(smol, *SHORT, *HALF, "--stage", stage.join, "--stage-wait", 1) as server:
        stage.kill()
        cause = f"the model does not fit without stage {stage.address} (nothing listens there)"
        refused = server.request("/completion", STORY)
        assert (refused.status, refused.json()["error"]["message"]) == (503, cause)
        wait_until(lambda: server.request("/health").status == 503)
        stage.start()
        wait_until(lambda: server.request("/health").status == 200)
        assert server.json("/completion", STORY)["content"] == story


def test_each_machine_holds_only_its_share(smol):
    def shares(server):
        return [MEGABYTE * int(size) for size in re.findall(r"layers \d+ to \d+, (\d+) MB", server.log())]

    with Stage(smol) as stage:
        with serve(smol, *SHORT, "--stage", stage.join, "--layers", "2,28") as server:
            server.json("/completion", STORY)
            _, large = shares(server)
            small_coordinator = status_bytes(server.process, "VmRSS")
            large_stage = status_bytes(stage.process, "VmRSS")
        cache = 2 * 64 * 28 * 2 * 192 * 2  # two pages of 64 positions, of keys and values in f16
        assert status_bytes(stage.process, "VmHWM") <= 1.1 * large + cache + 100 * MEGABYTE

        with serve(smol, *SHORT, "--stage", stage.join, "--layers", "28,2") as server:
            server.json("/completion", STORY)
            moved = large - shares(server)[1]
            assert status_bytes(server.process, "VmRSS") - small_coordinator > 0.8 * moved
            assert large_stage - status_bytes(stage.process, "VmRSS") > 0.8 * moved


def test_only_stages_need_grpc_and_a_missing_module_is_named(tiny, tmp_path):
    libraries = subprocess.run(["ldd", HUNCH], capture_output=True, text=True, check=True).stdout
    assert "libgrpc" not in libraries
    alone = tmp_path / "hunch"
    alone.write_bytes(HUNCH.read_bytes())
    alone.chmod(0o700)

    def run(*args):
        command = [alone, *args, "-m", tiny]
        return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=PATIENCE)

    assert run("run", "hi", "-n", "4").returncode == 0
    missing = run("stage", "--listen", "127.0.0.1:0")
    assert missing.returncode == 5
    assert "stages need hunch-grpc.so" in missing.stderr and str(tmp_path) in missing.stderr
    (tmp_path / "hunch-grpc.so").write_text("damaged")
    assert "the grpc module does not load" in run("stage", "--listen", "127.0.0.1:0").stderr
