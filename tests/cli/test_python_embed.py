"""Python's vectors and rankings, against the program's and the server's."""

import base64
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import hunch as program
from conftest import serve
from embedders import tiny_embedder, tiny_reranker

import hunch

TEXTS = ["a cat sat", "the dog ran far", "naïve café"]
LONG = "a b c " * 100


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    return hunch.Engine(tiny_embedder(tmp_path_factory.mktemp("embedder")), threads=1)


@pytest.fixture(scope="module")
def reranker(tmp_path_factory):
    return hunch.Engine(tiny_reranker(tmp_path_factory.mktemp("reranker")), threads=1)


def printed(engine, *args):
    return [json.loads(line) for line in program("embed", engine.model.path, *args).stdout.splitlines()]


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"truncate": True}, ["--truncate"]),
        ({"truncate": "start", "prompt_name": "query"}, ["--truncate-start", "--prompt-name", "query"]),
        ({"truncate": "end", "normalize": False, "dimensions": 5}, ["--truncate", "--no-normalize", "--dimensions", 5]),
        ({"truncate": True, "prompt": "a "}, ["--truncate", "--prompt", "a "]),
    ],
)
def test_the_program_prints_the_same_bits(embedder, options, flags):
    texts = [*TEXTS, LONG + "d"]
    expected = np.array([each["embedding"] for each in printed(embedder, *flags, *texts)], np.float32)
    assert embedder.embed(texts, **options).tobytes() == expected.tobytes()


def test_the_server_gives_the_same_bits(embedder, reranker):
    with serve(embedder.model.path, "-t", 1) as server:
        data = server.json("/v1/embeddings", {"input": TEXTS, "encoding_format": "base64"})["data"]
    assert b"".join(base64.b64decode(each["embedding"]) for each in data) == embedder.embed(TEXTS).tobytes()
    with serve(reranker.model.path, "-t", 1) as server:
        results = server.json("/v1/rerank", {"query": "a cat", "documents": TEXTS})["results"]
    ranking = [(each.index, each.score) for each in reranker.rerank("a cat", TEXTS)]
    assert ranking == [(each["index"], np.float32(each["relevance_score"])) for each in results]


def test_a_ranking_is_the_programs(reranker):
    expected = [
        hunch.Ranked(each["index"], np.float32(each["relevance_score"]), np.float32(each["logit"]))
        for each in printed(reranker, "--query", "a cat", "--truncate", *TEXTS, LONG)
    ]
    assert reranker.rerank("a cat", [*TEXTS, LONG], truncate=True) == expected
    assert reranker.rerank("a cat", [*TEXTS, LONG], truncate=True, top_n=2) == expected[:2]
    assert reranker.rerank("a cat", []) == []


def test_any_number_of_texts(embedder):
    assert (embedder.model.purpose, embedder.model.dimensions, embedder.context) == ("embedding", 32, 64)
    assert "query" in embedder.model.prompts
    assert (embedder.embed([]).shape, embedder.embed("a").shape) == ((0, 32), (32,))
    many = embedder.embed("abc"[i % 3] for i in range(8193))  # one more than a request takes
    assert np.array_equal(many, np.tile(embedder.embed(["a", "b", "c"]), (2731, 1)))


def test_threads_get_the_vectors_that_they_would_get_alone(embedder):
    def bits(number):
        return embedder.embed([f"{text} {number}" for text in TEXTS] * 20).tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(bits, range(12))) == [bits(number) for number in range(12)]


def test_ctrl_c_interrupts_and_cancels(embedder):
    def interrupt_once_it_runs():
        while embedder.unfinished == 0:
            pass
        signal.raise_signal(signal.SIGINT)

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=interrupt_once_it_runs, daemon=True).start()
            while True:
                embedder.embed(TEXTS * 100)
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert (embedder.unfinished, embedder.embed(TEXTS).shape) == (0, (3, 32))


def test_bad_requests_are_refused(embedder, reranker, tiny):
    for call, kind, cause in [
        (lambda: embedder.embed(["a", LONG]), "context_overflow", "at index 1: the text has"),
        (lambda: reranker.rerank("a", [LONG]), "context_overflow", "at index 0"),
        (lambda: embedder.embed("a", dimensions=0), "invalid_argument", "from 1 to 32"),
        (lambda: embedder.embed("a", prompt_name="other"), "invalid_argument", "it has document, query"),
        (lambda: reranker.rerank("a", ["b"], top_n=-1), "invalid_argument", "top_n"),
        (lambda: embedder.rerank("a", ["b"]), "invalid_argument", "cannot rerank"),
        (lambda: embedder.generate("a"), "invalid_argument", "cannot generate"),
        (lambda: reranker.embed("a"), "invalid_argument", "cannot embed"),
        (lambda: hunch.Engine(tiny).embed("a"), "invalid_argument", "cannot embed"),
    ]:
        with pytest.raises(hunch.Error, match=cause) as caught:
            call()
        assert caught.value.kind == kind
    with pytest.raises(TypeError, match="index 1"):
        embedder.embed(["a", None])
    with pytest.raises(TypeError, match="truncate"):
        embedder.embed("a", truncate="middle")
