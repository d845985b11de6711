"""hunch embed, and the other commands on a model that does not generate."""

import csv
import json
import os
import pty
import subprocess

import numpy as np
import pytest
from conftest import HUNCH, hunch, write_lines
from embedders import tiny_decoder_embedder, tiny_embedder, tiny_reranker

TEXTS = ["a cat sat", 'the dog, "rex", ran', "naïve café"]
LONG = "a b c " * 100


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    return tiny_embedder(tmp_path_factory.mktemp("embedder"))


@pytest.fixture(scope="module")
def reranker(tmp_path_factory):
    return tiny_reranker(tmp_path_factory.mktemp("reranker"))


def results(*args, code=0, **options):
    result = hunch("embed", "-t", 1, *args, **options)
    assert result.returncode == code, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def vectors(*args, **options):
    return [each["embedding"] for each in results(*args, **options)]


@pytest.fixture(scope="module")
def expected(embedder):
    return vectors(embedder, *TEXTS)


def test_a_vector_is_the_same_alone_and_on_more_threads(embedder, expected):
    assert np.shape(expected) == (3, 32)
    assert len(set(map(tuple, expected))) == 3
    assert [vectors("-m", embedder, text, "-t", 2)[0] for text in TEXTS] == expected


def test_an_argument_is_one_text_whatever_it_looks_like(embedder):
    odd = ["[a, b]", "- milk", "list", "++", "", "-5"]
    lines = "".join(json.dumps({"text": text}) + "\n" for text in odd)
    assert vectors(embedder, *odd[:-1], "--", odd[-1]) == vectors(embedder, input=lines)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_as_editors_save_them(embedder, expected, tmp_path, end):
    (tmp_path / "t.txt").write_bytes(f"\ufeff{TEXTS[0]}{end} {end}{TEXTS[1]} {end}{TEXTS[2]}".encode())
    found = results(embedder, "-f", tmp_path / "t.txt")
    assert [(each["index"], each["line"]) for each in found] == [(0, 1), (1, 3), (2, 4)]
    assert [each["embedding"] for each in found] == expected


def test_json_lines_keep_their_ids(embedder, expected, tmp_path):
    lines = [
        {"id": 2**63, "text": TEXTS[0], "title": "unused"},
        {"_id": "b", "prompt": TEXTS[1]},
        {"custom_id": "c", "url": "/v1/embeddings", "body": {"input": TEXTS[2]}},
    ]
    file = write_lines(tmp_path / "t.jsonl", lines)
    found = results(embedder, "-f", file)
    assert (found[0]["id"], found[1]["_id"], found[2]["custom_id"]) == (2**63, "b", "c")
    assert [each["embedding"] for each in found] == expected
    assert "not used: title" in hunch("embed", embedder, input=file.read_text()).stderr


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_table_keeps_its_ids(embedder, expected, tmp_path, separator):
    with open(tmp_path / "t.csv", "w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([["ID", "Text"], *zip(["007", "b", "c"], TEXTS, strict=True)])
    found = results(embedder, "-f", tmp_path / "t.csv")
    assert [each["id"] for each in found] == ["007", "b", "c"]
    assert [each["embedding"] for each in found] == expected


def test_a_row_without_a_text_fails(embedder, tmp_path):
    (tmp_path / "t.csv").write_text("id,text\n1\n2,a cat\n")
    first, second = results(embedder, "-f", tmp_path / "t.csv", code=4)
    assert "line 2: the row has no text" in first["error"]["message"] and "embedding" in second


def test_a_long_text_is_named_and_the_others_go_on(embedder, expected):
    result = hunch("embed", embedder, input=f"{TEXTS[0]}\n{LONG}\n{TEXTS[1]}\n")
    found = [json.loads(line) for line in result.stdout.splitlines()]
    assert result.returncode == found[1]["error"]["code"] == 8
    assert "standard input, line 2: the text has" in result.stderr and "--truncate" in result.stderr
    assert [each.get("embedding") for each in found] == [expected[0], None, expected[1]]


def test_truncation_is_reported(embedder):
    first, second = results(embedder, "--truncate", LONG, LONG + "d")
    assert (first["tokens"], second["truncated"] - first["truncated"]) == (64, 1)
    assert first["embedding"] == second["embedding"]
    first, second = results(embedder, "--truncate-start", "-c", 16, LONG, "d " + LONG)
    assert (first["tokens"], first["embedding"]) == (16, second["embedding"])


def test_bad_lines_are_named_and_the_others_go_on(embedder, expected, tmp_path):
    good = json.dumps({"text": TEXTS[0]}).encode()
    (tmp_path / "t.jsonl").write_bytes(b'{"text": 1}\n{"tex\n{"id": 5}\n{"text": "caf\xe9"}\n' + good)
    found = results(embedder, "-f", tmp_path / "t.jsonl", code=4)
    for number, cause in enumerate(["must be a string", "not valid JSON", "expected an object", "not UTF-8"], 1):
        message = found[number - 1]["error"]["message"]
        assert f"line {number}: " in message and cause in message
    assert (found[2]["id"], found[4]["embedding"]) == (5, expected[0])


@pytest.mark.parametrize(
    ("name", "data", "code", "cause"),
    [
        ("t.txt", "a cat".encode("utf-16"), 4, "UTF-16"),
        ("t.txt", "猫\n犬".encode("utf-16"), 4, "UTF-16"),
        ("t.json", json.dumps(TEXTS, indent=1).encode(), 4, "not JSON Lines"),
        ("t.csv", b"name,body\na,b\n", 4, 'column named "text"'),
        ("t.txt", b"\n\n", 2, "no texts"),
        ("t.txt", None, 3, "t.txt"),
    ],
)
def test_a_bad_file_is_refused_before_the_model_is_sought(tmp_path, name, data, code, cause):
    if data is not None:
        (tmp_path / name).write_bytes(data)
    result = hunch("embed", "absent.gguf", "-f", tmp_path / name)
    assert (result.returncode, result.stdout) == (code, "")
    assert cause in result.stderr


def test_dimensions_and_normalisation(embedder):
    (whole,) = np.array(vectors(embedder, "--no-normalize", TEXTS[0]))
    (short,) = vectors(embedder, "--normalize", "--dimensions", 8, TEXTS[0])
    assert abs(np.linalg.norm(whole) - 1) > 0.01
    np.testing.assert_allclose(short, whole[:8] / np.linalg.norm(whole[:8]), atol=1e-6)


def test_a_prompt_goes_before_the_text(embedder, expected):
    prompt = json.loads(hunch("info", embedder, "--json").stdout)["embedding"]["prompts"]["query"]
    named = vectors(embedder, "--prompt-name", "query", TEXTS[0])
    assert named == vectors(embedder, "--prompt", prompt, TEXTS[0]) != expected[:1]


def test_a_decoder_embeds_too(tmp_path):
    model = tiny_decoder_embedder(tmp_path)
    assert vectors(model, *TEXTS)[1] == vectors(model, TEXTS[1])[0]


def test_a_ranking_has_the_best_first_and_failures_last(reranker):
    *ranked, failed = results("--query", "a cat", reranker, LONG, *TEXTS, code=8)
    logits = [each["logit"] for each in ranked]
    assert logits == sorted(set(logits), reverse=True)
    assert (failed["index"], "logit" in failed) == (0, False)
    for each in ranked:
        assert each["text"] == TEXTS[each["index"] - 1]
        assert each["relevance_score"] == pytest.approx(1 / (1 + np.exp(-each["logit"])))
        assert results(reranker, "--query", "a cat", each["text"])[0]["logit"] == each["logit"]


def test_wrong_requests_get_one_message(embedder, reranker, tiny):
    for args, cause in [
        ([], "name a model"),
        ([tiny, "a"], "cannot embed"),
        ([reranker, "a"], "--query"),
        ([embedder, "--query", "a", "b"], "cannot rerank"),
        ([embedder, "--dimensions", 33, "a"], "from 1 to 32"),
        ([embedder, "--prompt-name", "other", "a", "b"], "it has document, query"),
        ([embedder, "-f", "-", "a"], "not both"),
        ([embedder, "--truncat", "a"], "--truncat"),
    ]:
        result = hunch("embed", *args)
        assert (result.returncode, result.stdout, result.stderr.count("hunch: ")) == (2, "", 1), args
        assert cause in result.stderr


def test_a_pipe_gets_each_answer_before_it_ends(embedder, expected):
    with subprocess.Popen(
        [HUNCH, "embed", embedder], stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
    ) as process:
        for text, vector in zip(TEXTS, expected, strict=True):
            print(text, file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["embedding"] == vector
    assert process.returncode == 0


def test_a_large_file_keeps_its_order_and_shows_progress_on_a_terminal(embedder, expected, tmp_path):
    file = write_lines(tmp_path / "t.jsonl", ({"id": i, "text": TEXTS[i % 3]} for i in range(2100)))
    reader, writer = pty.openpty()
    output = subprocess.check_output([HUNCH, "embed", embedder, "-t", "1", "-f", file], stderr=writer)
    shown = os.read(reader, 4096)
    os.close(reader)
    os.close(writer)
    found = [json.loads(line) for line in output.splitlines()]
    assert [(each["id"], each["embedding"]) for each in found] == [(i, expected[i % 3]) for i in range(2100)]
    assert b" texts, " in shown and b"[2100 of 2100 texts embedded" in shown


def test_commands_that_generate_point_to_embed(embedder, reranker, tmp_path):
    gguf = tmp_path / "e.gguf"
    assert hunch("convert", embedder, "-o", gguf).returncode == 0
    for model, advice in [(embedder, "`hunch embed`"), (gguf, "`hunch embed`"), (reranker, "`hunch embed --query`")]:
        for command in (
            ["run", "hi"],
            ["bench", "steps"],
            ["bench", "decode"],
            ["bench", "stages"],
            ["teach", "-o", tmp_path / "corpus"],
            ["perplexity", "-f", "-"],
            ["stage", "--listen", "127.0.0.1:0", "--identity", tmp_path / "identity"],
            ["template", "-f", "-"],
        ):
            result = hunch(*command, "-m", model, input="{}")
            assert (result.returncode, result.stdout) == (2, ""), command
            assert result.stderr.endswith(f"cannot generate text; use {advice}\n"), command
    assert list(tmp_path.iterdir()) == [gguf]


def test_info_and_pull(embedder, reranker, tiny):
    described = [json.loads(hunch("info", each, "--json").stdout) for each in (embedder, reranker, tiny)]
    assert [each["purpose"] for each in described] == ["embedding", "reranking", "generation"]
    facts = described[0]["embedding"]
    assert (facts["dimensions"], facts["max_tokens"], described[2]["embedding"]) == (32, 64, None)
    text = hunch("info", embedder).stdout
    assert "32 dimensions" in text and f"{facts['pooling']} pooling, at most 64 tokens" in text
    assert 'prompt "query"' in text and "Drafter" not in text
    assert hunch("pull", embedder).stderr == f"{embedder} is ready\n"


def test_completions_offer_its_flags_and_local_models(home, tiny):
    folder, env = home
    (folder / ".cache/llama.cpp").mkdir(parents=True)
    (folder / ".cache/llama.cpp/mine.gguf").write_bytes(tiny.read_bytes())
    assert "\nmine" in hunch("__complete", "embed", "mi", env=env).stdout
    assert "\n--dimensions\t" in hunch("__complete", "embed", "--dim").stdout


def test_a_zero_byte_is_the_fault_of_its_line(embedder, expected):
    found = results(embedder, input=f"{TEXTS[0]}\n{TEXTS[1]}\nc\0d\n{TEXTS[2]}\n", code=4)
    assert "line 3: this is not text, since it has a zero byte" in found.pop(2)["error"]["message"]
    assert [each["embedding"] for each in found] == expected
    assert results(embedder, input="\nc\0d\ne\n", code=4) == []


@pytest.mark.parametrize("ranks", [False, True])
def test_a_read_error_loses_no_line_before_it(embedder, reranker, ranks):
    reader, writer = pty.openpty()  # which fails to read once the other end is closed
    os.write(writer, b"a\nb\n")
    os.close(writer)
    result = hunch("embed", "-t", 1, *((reranker, "--query", "a") if ranks else (embedder,)), stdin=reader)
    os.close(reader)
    assert result.returncode != 0 and "read standard input" in result.stderr
    assert sorted(json.loads(line)["line"] for line in result.stdout.splitlines()) == [1, 2]


def test_a_whole_number_is_written_as_a_float(embedder):
    ((number,),) = vectors(embedder, "--dimensions", 1, "--normalize", "a")
    assert isinstance(number, float) and abs(number) == 1
