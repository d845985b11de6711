"""--cache-dir: prefixes and draft tables that outlast a restart, a crash and a full disk."""

import json
import random
import resource
import stat
import subprocess
import time

import pytest
from conftest import HUNCH, hunch, replies, serve
from servers import wait_until
from test_families import CASES, converted

TEXT = "".join(random.Random(1).choices("abcdefghij ", k=700))
FLAGS = ("--raw", "--temp", 0, "-n", 6, "--top-logprobs", 3, "--cold")


def answer(model, folder, *flags, text=TEXT, **options):
    """How many tokens came from a cache, and the reply's very bits."""
    (reply,) = replies(model, *FLAGS, *(["--cache-dir", folder] if folder else []), *flags, text, **options)
    return reply["timings"]["cache_n"], reply["top_logprobs"]


def files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def test_a_restart_finds_the_prefix_and_gives_the_same_bits(tiny, tmp_path):
    folder = tmp_path / "cache"
    _, cold = answer(tiny, None)
    assert answer(tiny, folder) == (0, cold)
    assert answer(tiny, folder, "--isa", "scalar", "-t", 1) == (640, cold)
    branch = TEXT[:300] + "something else"
    assert answer(tiny, folder, text=branch) == (256, answer(tiny, None, text=branch)[1])
    assert {stat.S_IMODE(path.stat().st_mode) for path in [folder, *folder.rglob("*")]} == {0o700, 0o600}


@pytest.mark.parametrize("family", ["gemma3", "qwen35"])
def test_a_cache_that_cannot_rewind_comes_back_at_its_checkpoint(tmp_path, family):
    model, text = converted(tmp_path / "model", CASES[family]), TEXT[:200]
    _, cold = answer(model, tmp_path / "cache", text=text)
    assert answer(model, tmp_path / "cache", text=text) == (192, cold)
    longer = text + "and more"
    assert answer(model, tmp_path / "cache", text=longer) == (192, answer(model, None, text=longer)[1])
    for state in (tmp_path / "cache").rglob("*.state"):
        state.write_bytes(state.read_bytes()[:-1])
    assert answer(model, tmp_path / "cache", text=text) == (0, cold)


def test_entries_of_another_model_or_cache_type_are_ignored(tiny, tmp_path):
    answer(tiny, tmp_path / "cache")
    data = bytearray(tiny.read_bytes())
    data[len(data) * 3 // 4] ^= 1  # one bit of one weight
    (tmp_path / "tuned.gguf").write_bytes(data)
    assert answer(tmp_path / "tuned.gguf", tmp_path / "cache")[0] == 0
    assert answer(tiny, tmp_path / "cache", "-ctk", "q8_0")[0] == 0
    assert answer(tiny, tmp_path / "cache", "-ctk", "q4_0")[0] == 0


def test_a_q4_0_cache_comes_back_with_the_same_bits(tiny, tmp_path):
    cache = ("-ctk", "q4_0", "-ctv", "q4_0")
    _, cold = answer(tiny, tmp_path / "cache", *cache, "--drafters", "none")
    assert answer(tiny, tmp_path / "cache", *cache, "--isa", "scalar", "--tree-size", 5) == (640, cold)
    assert cold != answer(tiny, None, "-ctk", "q8_0", "-ctv", "q8_0")[1]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data, _: data[:-100] + bytes([data[-100] ^ 4]) + data[-99:],
        lambda data, _: data[: len(data) // 2],
        lambda data, _: b"",
        lambda data, _: data.replace(b"hunch cache 1", b"hunch cache 2"),
        lambda _, other: other,
    ],
)
def test_a_damaged_entry_is_ignored_and_written_again(tiny, tmp_path, damage):
    _, cold = answer(tiny, tmp_path)
    pages = sorted(tmp_path.rglob("*.page"), key=lambda path: -path.stat().st_mtime_ns)
    for path in [pages[3], *tmp_path.rglob("*.tables")]:
        path.write_bytes(damage(path.read_bytes(), pages[4].read_bytes()))
    cached, bits = answer(tiny, tmp_path)
    assert (cached < 640, bits) == (True, cold)
    assert answer(tiny, tmp_path) == (640, cold)


def test_the_folder_stays_within_its_size_and_leaves_other_files_alone(tiny, tmp_path):
    (tmp_path / "mine.page").write_bytes(bytes(1 << 21))
    for start in "ABCDEF":
        answer(tiny, tmp_path, "--cache-dir-size", 1, text=start + TEXT)
        assert sum(path.stat().st_size for path in files(tmp_path)) <= 3 << 20
    assert (tmp_path / "mine.page").exists()
    assert answer(tiny, tmp_path, text="F" + TEXT)[0] == 640
    assert answer(tiny, tmp_path, text="A" + TEXT)[0] == 0
    result = hunch("run", "-m", tiny, "--cache-dir", tmp_path / "mine.page", "hi")
    assert (result.returncode, "cannot create the cache folder" in result.stderr) == (6, True)


def test_a_disk_that_takes_no_more_costs_only_the_saving(tiny, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    result = hunch("run", "-m", tiny, "--json", *FLAGS, "--cache-dir", tmp_path, TEXT, preexec_fn=limit)
    assert (result.returncode, result.stderr.count("Going on without saving the cache")) == (0, 1)
    assert json.loads(result.stdout)["top_logprobs"] == answer(tiny, None)[1]
    assert not files(tmp_path)


def test_a_hundred_kills_while_saving_never_give_a_wrong_reply(tiny, tmp_path):
    draw, interrupted = random.Random(2), 0
    for round_number in range(100):
        text = f"{round_number:03}{TEXT}"
        before = set(tmp_path.rglob("*.page"))
        command = [HUNCH, "run", "-m", tiny, *FLAGS, "--cache-dir", tmp_path, "--cache-dir-size", 2, text]
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wanted = draw.randint(1, 8)
        while process.poll() is None and len(set(tmp_path.rglob("*.page")) - before) < wanted:
            pass
        time.sleep(draw.random() / 2000)
        process.kill()
        interrupted += process.wait() != 0
        assert answer(tiny, tmp_path, "--cache-dir-size", 2, text=text)[1] == answer(tiny, None, text=text)[1]
    assert interrupted > 0


def test_each_key_has_its_own_prefixes_and_tables_and_a_crash_loses_neither(tiny, tmp_path):
    flags = ("--cache-dir", tmp_path, "--api-key", "alice,bob", "--cold")

    def ask(server, key, text=TEXT):
        body = {"prompt": text, "n_predict": 20, "temperature": 0}
        return server.json("/completion", body, {"x-api-key": key})["timings"]["cache_n"]

    def learned(server):
        text = server.request("/metrics", headers={"x-api-key": "bob"}).text
        return float(text.split("\nhunch:ngram_used ")[1].split()[0])

    with serve(tiny, *flags) as server:
        ask(server, "alice")
        before = learned(server)
        wait_until(lambda: len(list(tmp_path.rglob("*.tables"))) == 2)
        server.process.kill()
    with serve(tiny, *flags) as server:
        ask(server, "bob", "hi")
        assert learned(server) < 30
        ask(server, "alice", "hi")
        assert learned(server) >= before > 600
        assert (ask(server, "bob"), ask(server, "alice")) == (0, 640)
    assert len(list(tmp_path.iterdir())) == 2 and not any("alice" in str(path.name) for path in tmp_path.rglob("*"))
