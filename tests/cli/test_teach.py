"""hunch teach, on a model with random weights, and the way from hunch train to Python."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest
from conftest import HUNCH, ROOT, hunch, replies, write_lines

SAMPLED = ("-n", 24, "--temp", 1)
LOOPING = ("--temp", 0.3, "--frequency-penalty", -0.04, "--repeat-last-n", -1)  # rewards what was said before
FIRST_SHARD = "shard-00000-of-00001.jsonl"


def attempt(model, folder, *args, **options):
    return hunch("teach", "-m", model, "-o", folder, "-t", 1, *args, **options)


def teach(model, folder, *args, **options):
    """Returns the report."""
    result = attempt(model, folder, *args, **options)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    return result.stderr


def lines_of(folder):
    """The corpus's lines as they are stored, by index."""
    lines = [line for file in folder.glob("*.jsonl") for line in file.read_text().splitlines()]
    return sorted(lines, key=lambda line: json.loads(line)["index"])


def records(folder):
    return [json.loads(line) for line in lines_of(folder)]


def scores(path):
    result = hunch("teach", "--check", path)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def assert_fails(result, code, cause):
    assert result.returncode == code, result.stderr
    assert cause in result.stderr.splitlines()[-1]


def user(text):
    return {"role": "user", "content": text}


@contextlib.contextmanager
def endless_job(model, folder):
    """Yields the process once it has written some lines."""
    command = [HUNCH, "teach", "-m", model, "-o", folder, "-t", 1, "-b", 8, "--count", 10_000_000, *SAMPLED]
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True) as process:
        try:
            while not (folder / FIRST_SHARD).exists() or (folder / FIRST_SHARD).read_text().count("\n") < 3:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.005)
            yield process
        finally:
            process.kill()


@pytest.fixture
def prompts(tmp_path):
    return write_lines(tmp_path / "prompts.jsonl", [{"prompt": f"Question {i}" * (1 + i % 3)} for i in range(12)])


def test_answers_are_those_of_hunch_run(tiny, prompts, tmp_path):
    report = teach(tiny, tmp_path / "c", "-f", prompts, "--seed", 5, *SAMPLED)
    alone = replies(tiny, "-f", prompts, "--seed", 5, "-t", 1, *SAMPLED)
    corpus = records(tmp_path / "c")
    assert [(each["version"], each["index"]) for each in corpus] == [(1, index) for index in range(12)]
    for ours, theirs in zip(corpus, alone, strict=True):
        assert all(ours[key] == theirs[key] for key in ("prompt_ids", "ids", "finish_reason"))
        assert ours["messages"][-1] == {"role": "assistant", "content": theirs["text"]}
    assert "12 of 12 prompts done: 12 kept whole" in report
    assert [file.name for file in (tmp_path / "c").iterdir() if not file.name.startswith(".")] == [FIRST_SHARD]


@pytest.mark.parametrize("has_file", [True, False])
def test_the_corpus_is_the_same_for_any_batch_sharding_or_count(tiny, prompts, tmp_path, has_file):
    job = (*(("-f", prompts) if has_file else ()), "--count", 12, *SAMPLED)
    teach(tiny, tmp_path / "whole", *job)
    teach(tiny, tmp_path / "single", *job, "-b", 1, "--drafters", "none")
    teach(tiny, tmp_path / "raised", *job, "--count", 5)
    assert "Resuming after 5 of 12" in teach(tiny, tmp_path / "raised", *job, "-b", 3)
    for name in ("single", "raised"):
        assert (tmp_path / name / FIRST_SHARD).read_bytes() == (tmp_path / "whole" / FIRST_SHARD).read_bytes()
    for first in (0, 1):
        for shard in range(first, first + 3):
            teach(tiny, tmp_path / f"from{first}", *job, "--shard", f"{shard}/3")
        assert lines_of(tmp_path / f"from{first}") == lines_of(tmp_path / "whole")
    assert len({each["messages"][0]["content"] for each in records(tmp_path / "whole")}) == 12


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_stopped_job_resumes_with_nothing_lost_or_doubled(tiny, tmp_path, stop, code):
    with endless_job(tiny, tmp_path / "c") as process:
        process.send_signal(stop)
        assert process.wait() == code
    file = tmp_path / "c" / FIRST_SHARD
    os.truncate(file, file.stat().st_size - 7)
    count = 10 + max(json.loads(line)["index"] for line in file.read_text().split("\n")[:-1])
    assert "Resuming after" in teach(tiny, tmp_path / "c", "--count", count, *SAMPLED)
    teach(tiny, tmp_path / "whole", "--count", count, *SAMPLED)
    assert file.read_bytes() == (tmp_path / "whole" / FIRST_SHARD).read_bytes()


def test_a_shard_has_one_writer(tiny, tmp_path):
    with endless_job(tiny, tmp_path):
        assert_fails(attempt(tiny, tmp_path, *SAMPLED), 6, "another process is writing")


def test_a_time_limit_stops_cleanly(tiny, tmp_path):
    assert "Stopped early" in teach(tiny, tmp_path, "--minutes", 0.001, "--count", 10_000_000, *SAMPLED)


def test_another_job_is_refused(tiny, prompts, tmp_path):
    folder, job = tmp_path / "c", ("-f", prompts, "--count", 2, *SAMPLED)
    teach(tiny, folder, *job)
    before = {file.name: file.read_bytes() for file in folder.iterdir()}
    weights = bytearray(tiny.read_bytes())
    weights[len(weights) // 2] ^= 1
    (tmp_path / "tuned.gguf").write_bytes(weights)
    for flags, name in [
        (("-m", tmp_path / "tuned.gguf"), "the model"),
        (("-f", write_lines(tmp_path / "other.jsonl", [{"prompt": "a"}] * 12)), "the prompts"),
        (("--top-k", 7), "the sampling"),
        (("--seed", 1), "the seed"),
        (("-n", 25), "the token limit"),
        (("-c", 512), "the context"),
        (("-ctv", "q8_0"), "the cache types"),
        (("--shard", "1/2"), "the number of shards"),
    ]:
        assert_fails(attempt(tiny, folder, *job, *flags), 2, f"differs in {name}")
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == before


def test_loops_are_aborted_cut_and_dropped_once(tiny, prompts, tmp_path):
    # <|im_start|> would end most answers before they loop.
    lines = [json.loads(line) | {"logit_bias": {"256": -100}} for line in prompts.read_text().splitlines()]
    job = ("-f", write_lines(tmp_path / "long.jsonl", lines), "-n", 800, "-t", 1, "--seed", 0, *LOOPING)
    answers = [each["ids"] for each in replies(tiny, *job)]
    ends = [(index, end) for index, ids in enumerate(answers) for end in (*range(32, len(ids), 32), len(ids))]
    steps = scores(write_lines(tmp_path / "steps.jsonl", [{"ids": answers[index][:end]} for index, end in ends]))
    expected = {}  # each answer's length when it stops, and what is kept of it
    for (index, end), score in zip(ends, steps, strict=True):
        if (score["should_abort"] and end % 32 == 0) or end == len(answers[index]):
            expected.setdefault(index, (end, score["kept_len"]))
    whole = sum(kept == end for end, kept in expected.values())
    dropped = sum(kept == 0 for _, kept in expected.values())
    assert whole > 0 and dropped > 0 and whole + dropped < 12

    for name, flags in (("drafted", ("-b", 1)), ("plain", ("--drafters", "none"))):
        report = teach(tiny, tmp_path / name, *job, *flags)
        assert f"{whole} kept whole, {12 - whole - dropped} cut, {dropped} dropped" in report
        assert f"{sum(end - kept for end, kept in expected.values())} lost to loops" in report
        assert {each["index"]: each["ids"] for each in records(tmp_path / name)} == {
            index: answers[index][:kept] for index, (_, kept) in expected.items() if kept > 0
        }
    assert f"This run: {sum(end for end, _ in expected.values())} tokens" in report
    again = teach(tiny, tmp_path / "plain", *job)
    assert "This run: 0 tokens" in again and f"{dropped} dropped" in again


def test_every_form_of_a_prompt_asks_the_same(tiny, tmp_path):
    forms = [
        {"prompt": "Héllo"},
        {"turns": ["Héllo"]},
        {"messages": [user("Héllo"), {"role": "assistant", "content": "not the model's"}]},
        {"conversations": [{"from": "human", "value": "Héllo"}, {"from": "gpt", "value": "not the model's"}]},
        {"conversations": [user("Héllo")]},
    ]
    teach(tiny, tmp_path / "json", "-f", write_lines(tmp_path / "forms.txt", forms), "-n", 8)
    teach(tiny, tmp_path / "text", "-f", "-", "-n", 8, input="\ufeffHéllo\r\n\r\n" + " Héllo \n" * 4)
    assert lines_of(tmp_path / "json") == lines_of(tmp_path / "text")
    assert [each["messages"][:-1] for each in records(tmp_path / "text")] == [[user("Héllo")]] * 5


def test_each_turn_is_a_prompt_that_follows_the_answer_before(tiny, tmp_path):
    file = write_lines(tmp_path / "p.jsonl", [{"turns": ["a", "b", "c"], "category": "x"}, {"prompt": "d"}])
    teach(tiny, tmp_path / "c", "-f", file, *SAMPLED)
    first, second, third, other = records(tmp_path / "c")
    assert second["messages"][:-1] == [*first["messages"], user("b")]
    assert third["messages"][:-1] == [*second["messages"], user("c")]
    assert (third["category"], other["category"], other["index"]) == ("x", "", 3)
    for flags in (("--shard", "0/2", "--count", 2), ("--shard", "0/2"), ("--shard", "1/2")):
        teach(tiny, tmp_path / "parts", "-f", file, *SAMPLED, *flags)
    assert lines_of(tmp_path / "parts") == lines_of(tmp_path / "c")


def test_a_prompt_that_cannot_be_asked_is_named_and_skipped(tiny, tmp_path):
    lines = [{"turns": ["x" * 100, "y"]}, {"messages": [{"role": "\x1b[2J", "content": "a"}]}, {"prompt": "fine"}]
    job = ("-f", write_lines(tmp_path / "p.jsonl", lines), "-c", 64, *SAMPLED)
    report = teach(tiny, tmp_path / "c", *job)
    assert "p.jsonl, line 1): the prompt has" in report and "p.jsonl, line 2)" in report and "\x1b" not in report
    assert "1 kept whole, 0 cut, 0 dropped as loops, 3 skipped" in report
    assert [each["index"] for each in records(tmp_path / "c")] == [3]
    assert "Skipped" not in teach(tiny, tmp_path / "c", *job)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("p.jsonl", '{"prompt": "a"}\n\nplain words\n', "line 3: the line is not valid JSON"),
        ("p.jsonl", '{"conversations": [{"from": "human"}]}', 'line 1: each of "conversations" needs'),
        ("p.json", '[\n  {\n    "prompt": "a"\n  }\n]\n', "line 1: the line is not valid JSON"),
        ("p.txt", " \n\n", "has no prompts"),
    ],
)
def test_a_bad_line_is_named_before_anything_is_written(tiny, tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    assert_fails(attempt(tiny, tmp_path / "c", "-f", tmp_path / name), 4, cause)
    assert not (tmp_path / "c").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        *((("--shard", shard), "--shard takes I/N") for shard in ("3/2", "1", "0/0", "/2", "1/2x")),
        (("--count", 10_000_001), "the number of prompts"),
        (("-b", 0), "the batch size"),
        (("-n", 0), "the token limit"),
        (("--minutes", "nan"), "--minutes"),
        (("--seed", -1), "a fixed --seed"),
        (("--top-p", 2), "top-p"),
        (("-o", ""), "with -o"),
    ],
)
def test_bad_flags_leave_nothing(tiny, tmp_path, flags, cause):
    assert_fails(attempt(tiny, tmp_path / "c", *flags), 2, cause)
    assert not (tmp_path / "c").exists()


def test_check_gives_the_vectors(tmp_path):
    cases = json.loads((ROOT / "tests/data/loops.json").read_text())["cases"]
    file = write_lines(tmp_path / "cases.jsonl", [{"name": case["name"], "ids": case.pop("ids")} for case in cases])
    assert scores(file) == [case | {"line": number} for number, case in enumerate(cases, 1)]


@pytest.mark.parametrize("line", ['{"text": "a"}', "[1]", '{"ids": [1.5]}', '{"ids": [-1]}', '{"ids": [2147483648]}'])
def test_check_names_a_bad_line(line):
    assert_fails(hunch("teach", "--check", "-", input='{"ids": []}\n' + line), 4, "standard input, line 2:")


@pytest.fixture
def train(tmp_path):
    """Runs hunch train in a folder that holds a hunch.py, with a Python that has only the modules that it is given."""
    (tmp_path / "hunch.py").write_text("raise SystemExit('the wrong hunch')")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (tmp_path / "site/hunch").mkdir(parents=True)
    sources = {"hunch/train.py": "import json, sys; print(json.dumps(sys.argv[1:])); sys.exit(42)", "torch.py": ""}

    def run(modules, *args, **variables):
        for name in modules:
            (tmp_path / "site" / name).write_text(sources[name])
        variables = {"PATH": str(tmp_path / "venv/bin"), "PYTHONPATH": str(tmp_path / "site")} | variables
        return hunch("train", *args, cwd=tmp_path, env=variables)

    return run


def test_train_hands_everything_to_python(train, tmp_path):
    arguments = ["--help", "-md", "a b; $(c)", "", "--", "--version"]
    for variables in ({}, {"PATH": "/nowhere", "HUNCH_PYTHON": str(tmp_path / "venv/bin/python")}):
        result = train(["hunch/train.py", "torch.py"], *arguments, **variables)
        assert (result.returncode, json.loads(result.stdout)) == (42, arguments)


def test_train_uses_the_environment_that_it_is_installed_in(train, tmp_path):
    train(["hunch/train.py", "torch.py"])
    installed = shutil.copy(HUNCH, tmp_path / "venv/bin")
    variables = {"PATH": "/nowhere", "PYTHONPATH": str(tmp_path / "site")}
    assert subprocess.run([installed, "train"], env=variables, capture_output=True).returncode == 42


@pytest.mark.parametrize(
    ("modules", "variables", "cause"),
    [
        (["torch.py"], {}, "No module named 'hunch.train'"),
        (["hunch/train.py"], {}, "No module named 'torch'"),
        ([], {"HUNCH_PYTHON": "no-such-python"}, "cannot run no-such-python"),
    ],
)
def test_train_says_how_to_install_what_is_missing(train, modules, variables, cause):
    result = train(modules, "--help", **variables)
    assert_fails(result, 5, "pip install '.[train]'")
    assert cause in result.stderr
