"""`hunch run -f` with many prompts: their forms, ids and errors, and resuming."""

import fcntl
import json
import signal
import subprocess

import pytest
from conftest import HUNCH, hunch, replies, serve, write_lines

FLAGS = ("-n", 12, "--seed", 1, "-t", 1)


def read(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def outcomes(results):
    return [{key: each[key] for key in each if key not in ("timings", "request_hash")} for each in results]


def prompt(result):
    return bytes(token for token in result["prompt_ids"] if token < 256).decode()


def test_lines_that_run_together_keep_their_order_ids_and_bits(tiny, tmp_path):
    lines = [{"id": n, "turns": [f"q{n}"] * (1 + n % 3), "max_tokens": 30 - 3 * n} for n in range(9)]
    flags = ("-f", write_lines(tmp_path / "p.jsonl", lines), "--top-logprobs", 2, *FLAGS)
    together, alone = replies(tiny, *flags), replies(tiny, *flags, "-np", 1)
    assert [(each["line"], each["id"]) for each in together] == [(n + 1, n) for n in range(9)]
    for results in (together, alone):
        for each in results:
            each["later_turns"] = outcomes(each.get("later_turns", []))
    assert outcomes(together) == outcomes(alone)


def test_openais_batch_lines_get_openais_results(tiny, tmp_path):
    asked = {"model": "any", "messages": [{"role": "user", "content": "a"}], "max_tokens": 3}
    bodies = {"chat/completions": asked, "completions": {"prompt": "a", "logprobs": 2}}
    bodies |= {"responses": {"input": "a"}, "embeddings": {}}
    lines = [{"custom_id": url, "method": "POST", "url": f"/v1/{url}", "body": body} for url, body in bodies.items()]
    result = hunch("run", tiny, "-f", write_lines(tmp_path / "p.jsonl", lines), "--json", *FLAGS)
    chat, raw, response, refused = results = list(map(json.loads, result.stdout.splitlines()))
    assert (result.returncode, [each["custom_id"] for each in results]) == (4, list(bodies))
    body = chat["response"]["body"]
    assert (body["choices"][0]["message"]["content"], body["usage"]["completion_tokens"]) == (chat["text"], 3)
    assert (raw["prompt_ids"], raw["response"]["body"]["choices"][0]["text"]) == ([ord("a")], raw["text"])
    assert (raw["id"], len(raw["top_logprobs"][0])) == ("batch_req_2", 2)
    assert (response["prompt_ids"], chat["error"]) == (chat["prompt_ids"], None)
    assert (refused["response"], "for /v1/embeddings, use" in refused["error"]["message"]) == (None, True)


def without_ids_and_times(value):
    if isinstance(value, list):
        return list(map(without_ids_and_times, value))
    if not isinstance(value, dict):
        return value
    varying = ("id", "model", "created", "created_at", "timings", "prompt_tokens_details", "input_tokens_details")
    return {key: without_ids_and_times(each) for key, each in value.items() if key not in varying}


def test_a_batch_lines_body_is_the_servers(thinker, tmp_path):
    common = {"seed": 3, "max_tokens": 9, "ignore_eos": True}
    bodies = {
        "/v1/chat/completions": {"messages": [{"role": "user", "content": "a"}], "logprobs": True, "top_logprobs": 2},
        "/v1/completions": {"prompt": "a", "logprobs": 2},
        "/v1/responses": {"input": "a", "metadata": {"k": "v"}},
    }
    lines = [{"custom_id": url, "url": url, "body": body | common} for url, body in bodies.items()]
    results = replies(thinker, "-f", write_lines(tmp_path / "p.jsonl", lines), "-t", 1)
    with serve(thinker, "-c", 512, "-t", 1) as server:
        served = [server.json(line["url"], line["body"]) for line in lines]
    assert without_ids_and_times([each["response"]["body"] for each in results]) == without_ids_and_times(served)
    assert len(served[0]["choices"][0]["logprobs"]["content"]) == 9 and served[2]["output"]


def test_a_failed_batch_line_has_a_word_as_its_code_and_names_the_field(tiny, tmp_path):
    bodies = [{"n": 2}, {"echo": True}, {"best_of": 2}, {"prompt": ["a", "b"]}, {"prompt": "a" * 99}]
    lines = [{"custom_id": "c", "url": "/v1/completions", "body": {"prompt": "a"} | body} for body in bodies]
    result = hunch("run", tiny, "-f", write_lines(tmp_path / "p.jsonl", lines), "--json", "-c", 64, *FLAGS)
    errors = [json.loads(line)["error"] for line in result.stdout.splitlines()]
    assert [error["code"] for error in errors] == ["invalid_request"] * 4 + ["context_length_exceeded"]
    for error, name in zip(errors, ["'n'", "'echo'", "'best_of'", '"prompt"', "context"], strict=True):
        assert name in error["message"]


@pytest.mark.parametrize(
    "table",
    [
        'id,prompt\n007,"a, ""b""\nc"\n8,é; d\n',
        '\ufeffID;Notes;Prompt\r\n007;x;"a, ""b""\r\nc"\r\n;;\r\n8;;"é; d"',
        'My prompts\n\nprompt\tid\t\n"a, ""b""\nc"\t007\t\né; d\t8\t\n',
        ' id , prompt\n007, "a, ""b""\nc" \n8 , é; d\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tiny, tmp_path, table):
    (tmp_path / "p.csv").write_bytes(table.encode())
    results = replies(tiny, "-f", tmp_path / "p.csv", "--raw", *FLAGS)
    assert [(each["id"], prompt(each)) for each in results] == [("007", 'a, "b"\nc'), ("8", "é; d")]


def test_a_lone_column_keeps_its_commas_and_a_table_needs_a_header(tiny, tmp_path):
    (tmp_path / "p.csv").write_text('prompt\nHi, you\n"Hi" she said\n')
    assert list(map(prompt, replies(tiny, "-f", tmp_path / "p.csv", "--raw", *FLAGS))) == ["Hi, you", '"Hi" she said']
    (tmp_path / "p.csv").write_text("id,question\n1,a\n")
    result = hunch("run", tiny, "-f", tmp_path / "p.csv", "--json")
    assert (result.returncode, 'a column named "prompt"' in result.stderr) == (4, True)


def test_bad_rows_keep_their_ids_and_the_rest_are_answered(tiny, tmp_path):
    (tmp_path / "p.csv").write_text(f'id,prompt,system\na,{"x" * 99}\nb,1,2,3\nc,\nd,"open\ne,fine,S\n')
    result = hunch("run", tiny, "-f", tmp_path / "p.csv", "--json", "-c", 64, *FLAGS)
    *bad, good = map(json.loads, result.stdout.splitlines())
    assert [(each["id"], each["error"]["code"]) for each in bad] == [("a", 8), ("b", 4), ("c", 4), ("d", 4)]
    assert (result.returncode, good["line"], prompt(good)) == (8, 6, "system\nSuser\nfine")
    assert "3 of 5 lines" in result.stderr and "1 of 5 lines answered, 4 failed" in result.stderr


@pytest.fixture
def job(tiny, tmp_path):
    lines = [{"id": n, "prompt": f"q{n}", "max_tokens": 20 - n} for n in range(8)]
    output = tmp_path / "out.jsonl"
    return lines, output, ("run", tiny, "-f", write_lines(tmp_path / "p.jsonl", lines), "-o", output, *FLAGS)


def test_a_job_that_was_cut_short_resumes_to_the_same_results(job):
    _, output, command = job
    assert (hunch(*command).stdout, [each["id"] for each in read(output)]) == ("", list(range(8)))
    whole, lines = read(output), output.read_text().splitlines(keepends=True)
    for cut in (3, 40):
        output.write_text(lines[5] + lines[1] + lines[2][:cut])
        assert "has 2 of 8 lines already" in hunch(*command).stderr
        assert outcomes(read(output)) == outcomes(whole)
        assert output.read_text().splitlines(keepends=True)[5] == lines[5], "its timings show that it was kept"


def test_a_failed_line_is_tried_again(job):
    lines, output, command = job
    write_lines(command[3], [*lines, {"id": "late", "prompt": 5}])
    assert (hunch(*command).returncode, "error" in read(output)[8]) == (4, True)
    write_lines(command[3], [*lines, {"id": "late", "prompt": "5"}])
    assert (hunch(*command).returncode, ["ids" in each for each in read(output)]) == (0, [True] * 9)


def test_an_output_that_belongs_to_something_else_is_left_alone(job):
    lines, output, command = job
    hunch(*command)
    before = output.read_text(), command[3].read_text()
    assert "other flags" in hunch(*command, "--temp", 0).stderr
    assert "not a result of hunch run" in hunch(*command, "-o", command[3]).stderr
    foreign = output.with_name("foreign.jsonl")
    foreign.write_text('{"line":1,"prompt":"x"}')
    assert "not a result of hunch run" in hunch(*command, "-o", foreign).stderr and foreign.stat().st_size
    with output.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert "another process is writing" in hunch(*command).stderr
    assert (output.read_text(), command[3].read_text()) == before
    write_lines(command[3], lines[1:])
    assert (hunch(*command).returncode, output.read_text()) == (2, before[0])


def test_ctrl_c_keeps_what_is_finished_and_nothing_else(job):
    lines, output, command = job
    write_lines(command[3], [{"prompt": "a", "max_tokens": 10**6, "ignore_eos": True}, lines[0]])
    with subprocess.Popen([HUNCH, *map(str, command)], stderr=subprocess.PIPE, text=True) as process:
        assert any("1 of 2 lines" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert "the same command resumes" in process.stderr.read()
    assert (process.returncode, [each["line"] for each in read(output)]) == (130, [2])
