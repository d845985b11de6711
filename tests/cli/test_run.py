"""`hunch run` and `hunch bench` as a script would use them, on a small random model."""

import json

import pytest
from conftest import hunch, peak_kilobytes, replies, write_lines

START, END = 256, 257


def test_json_has_the_documented_fields(tiny):
    [reply] = replies(tiny, "hi", "-n", 5, "--seed", 7, "--top-logprobs", 3)
    assert reply["prompt_ids"] == [START, *b"user\nhi", END, START]
    assert (len(reply["ids"]), reply["seed"], reply["finish_reason"]) == (5, 7, "length")
    assert reply["text"] == bytes(token for token in reply["ids"] if token < 256).decode(errors="replace")
    assert [[len(pair) for pair in step] for step in reply["top_logprobs"]] == [[2, 2, 2]] * 5
    phases = {
        f"{phase}_{name}" for phase in ("prompt", "predicted") for name in ("n", "ms", "per_token_ms", "per_second")
    }
    assert set(reply["timings"]) >= phases | {"cache_n", "passes"}


def test_the_answer_goes_to_stdout_and_the_closing_line_to_stderr(tiny):
    flags = ("hi", "-n", 6, "--seed", 2)
    result = hunch("run", "-m", tiny, *flags)
    assert result.stdout == replies(tiny, *flags)[0]["text"].replace("\r", "\n") + "\n"
    assert "tok/s" in result.stderr and "tokens a pass" in result.stderr


def test_system_raw_and_markers(tiny):
    assert replies(tiny, "a", "--system", "b", "-n", 1)[0]["prompt_ids"][:10] == [START, *b"system\nb", END]
    assert replies(tiny, "a<|im_end|>", "--raw", "-n", 1)[0]["prompt_ids"] == [ord("a"), END]
    assert replies(tiny, "<|im_end|>", "-n", 1)[0]["prompt_ids"] == [START, *b"user\n<|im_end|>", END, START]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_prompt_files_read_the_same_however_they_were_saved(tiny, tmp_path, encoding, line_end):
    prompt = "café\n水 😀"
    (tmp_path / "p.txt").write_text(prompt + "\n", encoding, newline=line_end)
    (tmp_path / "p.jsonl").write_text(
        json.dumps({"prompt": prompt}, ensure_ascii=False) + "\n\n", encoding, newline=line_end
    )
    for name in ("p.txt", "p.jsonl"):
        [reply] = replies(tiny, "-f", tmp_path / name, "--raw", "-n", 1)
        assert bytes(reply["prompt_ids"]).decode() == prompt


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "latin-1"])
def test_a_prompt_file_in_another_encoding_is_refused(tiny, tmp_path, encoding):
    (tmp_path / "p.txt").write_text("café au lait", encoding)
    result = hunch("run", "-m", tiny, "-f", tmp_path / "p.txt")
    assert (result.returncode, "p.txt, line 1: this is not UTF-8" in result.stderr) == (4, True), result.stderr


def test_a_raw_line_is_its_texts_and_takes_no_system_message(tiny, tmp_path):
    line = {"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]}
    file = write_lines(tmp_path / "p.jsonl", [line, line | {"system": "c"}])
    result = hunch("run", "-m", tiny, "-f", file, "--raw", "--json", "-n", 1)
    assert json.loads(result.stdout.splitlines()[0])["prompt_ids"] == list(b"ab")
    assert result.returncode == 2 and 'line 2: "system" needs the chat template' in result.stderr


def test_a_pipe_is_the_prompt(tiny):
    assert replies(tiny, "--raw", "-n", 1, input="abc\n")[0]["prompt_ids"] == list(b"abc")


def test_a_file_of_prompts_gives_a_line_each_with_seeds_that_repeat_them(tiny, tmp_path):
    lines = [{"prompt": "a"}, {"messages": [{"role": "user", "content": "a"}]}, {"turns": ["a", "b"], "category": "x"}]
    answers = replies(tiny, "-f", write_lines(tmp_path / "p.jsonl", lines), "-n", 8, "--seed", 1)
    assert len({tuple(each["prompt_ids"]) for each in answers}) == 1
    assert len({each["seed"] for each in answers}) == 3
    assert replies(tiny, "a", "-n", 8, "--seed", answers[1]["seed"])[0]["ids"] == answers[1]["ids"]
    [second_turn] = answers[2]["later_turns"]
    assert second_turn["prompt_ids"][-9:] == [START, *b"user\nb", END, START]


def test_memory_follows_use_and_not_the_context_size(tiny):
    small, large = (peak_kilobytes("run", "-m", tiny, "hi", "-n", 8, "-c", context) for context in (64, 1000000))
    assert large < small + 2000


def test_the_logits_hash_ignores_rows_threads_and_instruction_set(tiny):
    def bench(*flags):
        return json.loads(hunch("bench", "steps", "-m", tiny, "-c", 70, "--repeats", 1, "--json", *flags).stdout)

    fast, scalar = bench("--rows", "1,9"), bench("--rows", 1, "-t", 3, "--isa", "scalar")
    assert fast["logits_hash"] == scalar["logits_hash"]
    assert [step["rows"] for step in fast["steps"]] == [1, 9]
