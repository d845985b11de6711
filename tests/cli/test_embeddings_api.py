"""The routes that embed and rerank, and one server with models of all three purposes."""

import base64
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import ollama
import openai
import pytest
from conftest import ROOT, expect_fetched, hunch, serve
from embedders import tiny_decoder_embedder, tiny_embedder, tiny_reranker
from langchain_ollama import OllamaEmbeddings
from servers import wait_until

import gguf

TEXTS = ["the tide is high", "a b c", "rain"]
LONG = "a " * 100
HELLO = {"messages": [{"role": "user", "content": "hi"}], "max_tokens": 1}
RANK = {"query": "the sea", "documents": TEXTS}


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    """A folder of GGUF files: embedder, decoder (which embeds too) and reranker."""
    folder = tmp_path_factory.mktemp("embedders")
    for name, write in {"embedder": tiny_embedder, "decoder": tiny_decoder_embedder, "reranker": tiny_reranker}.items():
        result = hunch("convert", write(tmp_path_factory.mktemp(name)), "-o", folder / f"{name}.gguf")
        assert result.returncode == 0, result.stderr
    return folder


def companions(shelf):
    return "--embedding-model", shelf / "embedder.gguf", "--rerank-model", shelf / "reranker.gguf"


@pytest.fixture(scope="module")
def server(tiny, shelf):
    """With flags for the chat model that would show if they reached the others."""
    flags = ("-c", 32, "-md", tiny, "--chat-template", "chatml", "-l", "250+1", "--models-max", 1, "-t", 1)
    with serve(tiny, *companions(shelf), *flags, "--no-models-autoload") as running:
        yield running
        assert running.stop() == 0, running.log()


def vectors(server, texts=TEXTS, **fields):
    data = server.json("/v1/embeddings", {"input": texts, **fields})["data"]
    return np.array([item["embedding"] for item in data], np.float32)


def refusal(server, path, body, status=400):
    response = server.request(path, body)
    assert response.status == status, response.text
    error = response.json()["error"]
    assert isinstance(error, str) == path.startswith("/api/")
    return error if isinstance(error, str) else error["message"]


def loaded(server):
    return {model["name"] for model in server.json("/api/ps")["models"]}


def test_openais_package_gets_the_same_bits_in_any_batch_and_format(server):
    create = server.openai().embeddings.create
    reply = create(model="embedder", input=TEXTS)  # asks for base64
    batch = np.array([item.embedding for item in reply.data], np.float32)
    assert (reply.model, batch.shape, [item.index for item in reply.data]) == ("embedder.gguf", (3, 32), [0, 1, 2])
    assert np.allclose(np.linalg.norm(batch, axis=1), 1) and len(np.unique(batch, axis=0)) == 3
    counts = [server.json("/tokenize", {"model": "embedder", "content": text, "add_special": True}) for text in TEXTS]
    assert reply.usage.prompt_tokens == reply.usage.total_tokens == sum(len(each["tokens"]) for each in counts)

    def alone(text):
        return create(model="default", input=text, encoding_format="float").data[0].embedding

    with ThreadPoolExecutor(3) as pool:
        assert np.array(list(pool.map(alone, TEXTS)), np.float32).tobytes() == batch.tobytes()


def test_a_number_has_no_needless_digit(server):
    text = server.request("/v1/embeddings", {"input": "rain"}).text
    for number in json.loads(text, parse_float=str)["data"][0]["embedding"]:
        assert float(number) == float(str(np.float32(number)))


def test_dimensions_and_norms(server):
    raw = vectors(server, embd_normalize=-1)
    assert not np.allclose(np.linalg.norm(raw, axis=1), 1) and (vectors(server, normalize=False) == raw).all()
    for norm in (1, 2, 3):
        assert np.allclose(vectors(server, embd_normalize=norm), raw / np.linalg.norm(raw, norm, 1, True), atol=1e-6)
    assert np.allclose(vectors(server, embd_normalize=0), raw * 32760 / abs(raw).max(1, keepdims=True))
    assert np.allclose(vectors(server, dimensions=5), raw[:, :5] / np.linalg.norm(raw[:, :5], 2, 1, True), atol=1e-6)


def test_token_ids_must_be_declared_the_models_own(server):
    ids = server.json("/tokenize", {"model": "embedder", "content": TEXTS[0]})["tokens"]
    with pytest.raises(openai.BadRequestError, match="check_embedding_ctx_length=False"):
        server.openai().embeddings.create(model="embedder", input=[ids])
    for given in (ids, [ids]):
        assert (vectors(server, given, model_token_ids=True) == vectors(server, TEXTS[0])).all()
    assert (np.float32(server.json("/embedding", {"content": ids})[0]["embedding"]) == vectors(server, TEXTS[0])).all()


@pytest.mark.parametrize(
    ("path", "key"), [("/embedding", "content"), ("/embeddings", "input"), ("/v1/embeddings", "content")]
)
def test_llama_servers_form(server, path, key):
    reply = server.json(path, {key: TEXTS})
    assert [item["index"] for item in reply] == [0, 1, 2]
    assert (np.float32([item["embedding"] for item in reply]) == vectors(server)[:, None]).all()


def test_a_prompt_is_picked_by_name_or_by_role(server):
    prompt = server.json("/props?model=embedder")["embedding"]["prompts"]["query"]
    asked = vectors(server, [prompt + text for text in TEXTS])
    assert (asked != vectors(server)).any()
    for field in ({"prompt_name": "query"}, {"input_type": "query"}, {"input_type": "search_query"}):
        assert (vectors(server, **field) == asked).all()
    assert (vectors(server, input_type="search_document") == vectors(server)).all()


@pytest.mark.parametrize(
    ("path", "body", "name"),
    [
        ("/v1/embeddings", {"input": ["a", LONG]}, "input[1]"),
        ("/embedding", {"content": LONG}, "content"),
        ("/api/embed", {"input": ["a", LONG]}, "input[1]"),
        ("/api/embeddings", {"prompt": LONG}, "prompt"),
        ("/rerank", {"query": "", "documents": ["a", LONG]}, "documents[1]"),
        ("/rerank", {"query": "", "texts": [LONG]}, "texts[0]"),
    ],
)
def test_a_long_text_is_cut_only_on_request_and_the_reply_says_so(server, path, body, name):
    size = 103 if path == "/rerank" else 102
    assert f"'{name}' is too long: the text has {size} tokens, and the model takes 64" in refusal(server, path, body)
    text = server.request(path, body | {"truncate": True}).text
    assert text.count("truncated_tokens") == 1
    assert f"{size - 64}" in text.partition('"truncated_tokens":')[2][:6]


def test_either_end_is_cut(server):
    text = "b " * 62 + "a " * 62
    for fields, kept in [
        ({"truncate": "END"}, "b " * 62),
        ({"truncate": "START"}, "a " * 62),
        ({"truncate": True, "truncation_direction": "Left"}, "a " * 62),
        ({"truncate_prompt_tokens": 5}, "b b b"),
    ]:
        assert (vectors(server, text, **fields) == vectors(server, kept)).all()
    assert "truncated" not in server.request("/v1/embeddings", {"input": "a", "truncate": True}).text


def test_ollamas_package(server):
    client = server.ollama()
    reply = client.embed("embedder:latest", TEXTS)
    assert (np.float32(reply.embeddings) == vectors(server)).all()
    assert reply.total_duration >= reply.load_duration > 0 and reply.prompt_eval_count > 6
    assert (
        np.float32(client.embed("embedder", "rain", dimensions=4).embeddings) == vectors(server, "rain", dimensions=4)
    ).all()
    old = np.float32(client.embeddings("embedder", "rain").embedding)
    assert np.allclose(old / np.linalg.norm(old), vectors(server, "rain")[0], atol=1e-6)
    with pytest.raises(ollama.ResponseError, match="the model takes 4"):
        client.embed("embedder", "a b c", options={"num_ctx": 4})
    assert client.embed("embedder", "").embeddings == client.embeddings("embedder", "").embedding == []
    assert [client.show(name).capabilities for name in ("embedder", "reranker")] == [["embedding"], ["reranking"]]
    assert "completion" in client.show("tiny").capabilities


def test_every_spelling_of_rerank_gives_the_same_ranking(server):
    results = server.json("/v1/rerank", RANK)["results"]
    scores = [result["relevance_score"] for result in results]
    assert scores == sorted(set(scores), reverse=True) and {result["index"] for result in results} == {0, 1, 2}
    for path in ("/rerank", "/reranking", "/v1/reranking", "/v2/rerank"):
        assert server.json(path, RANK | {"model": "rerank-v3.5"})["results"] == results
    for result in results:
        (alone,) = server.json("/rerank", RANK | {"documents": [TEXTS[result["index"]]]})["results"]
        assert alone["relevance_score"] == result["relevance_score"]

    documents = [TEXTS[0], {"text": TEXTS[1], "id": 7}, {"text": TEXTS[2]}]
    best = server.json("/rerank", RANK | {"documents": documents, "top_n": 2, "return_documents": True})["results"]
    assert [result.pop("document")["text"] for result in best] == [TEXTS[result["index"]] for result in results[:2]]
    assert best == results[:2]
    tei = server.json("/rerank", {"query": RANK["query"], "texts": TEXTS, "raw_scores": True, "return_text": True})
    assert [(item["index"], item["text"]) for item in tei] == [
        (each["index"], TEXTS[each["index"]]) for each in results
    ]
    assert np.allclose([1 / (1 + np.exp(-item["score"])) for item in tei], scores)


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("/v1/embeddings", {}, "'input' is required"),
        ("/v1/embeddings", {"input": []}, "'input' must not be empty"),
        ("/v1/embeddings", {"input": ["a", None]}, "'input[1]' is required"),
        ("/v1/embeddings", {"input": {"text": "a"}}, "'input' must be a string"),
        ("/v1/embeddings", {"input": ["a"] * 8193}, "the limit is 8192"),
        ("/v1/embeddings", {"input": "a", "dimensions": 33}, "from 1 to 32"),
        ("/v1/embeddings", {"input": "a", "encoding_format": "int8"}, "'encoding_format' must be"),
        ("/v1/embeddings", {"input": "a", "prompt_name": "title"}, "no prompt named 'title'"),
        ("/v1/embeddings", {"input": "a", "input_type": "image"}, "'input_type' must be"),
        ("/v1/embeddings", {"input": "a", "truncate_prompt_tokens": 65}, "from 1 to 64"),
        ("/embedding", {"content": [1, 2**32 + 1]}, "a list of token ids"),
        ("/embedding", {"content": [1, 10**6]}, "1000000"),
        ("/api/embed", {"input": [1]}, "'input[0]' must be a string"),
        ("/api/embed", {"prompt": "a"}, "belongs to /api/embeddings"),
        ("/api/embeddings", {"input": "a"}, "belongs to /api/embed:"),
        ("/rerank", {"documents": ["a"]}, "'query' is required"),
        ("/rerank", RANK | {"documents": [{"title": "a"}]}, "'documents[0].text' is required"),
        ("/rerank", RANK | {"top_n": 0}, "1 or more"),
        ("/rerank", RANK | {"rank_fields": ["title"]}, "not supported"),
        ("/rerank", {"query": "a" * 10_000, "documents": ["a"] * 4000}, "bytes of text"),
        ("/v1/embeddings", {"model": "tiny", "input": "a"}, "is for generation"),
        ("/api/embed", {"model": "reranker", "input": "a"}, "is for reranking"),
        ("/rerank", RANK | {"model": "embedder"}, "is for embedding"),
        ("/v1/chat/completions", HELLO | {"model": "embedder"}, "is for embedding"),
        ("/completion", {"model": "reranker", "prompt": "a"}, "is for reranking"),
        ("/api/chat", HELLO | {"model": "embedder"}, "is for embedding"),
    ],
)
def test_bad_input_is_named(server, path, body, words):
    assert words in refusal(server, path, body)


def test_the_three_models_stay_loaded_together_and_each_route_has_its_default(server):
    assert (
        server.json("/v1/completions", {"model": "their-name", "prompt": "a", "max_tokens": 1})["model"] == "tiny.gguf"
    )
    assert server.json("/v1/embeddings", {"input": "a"})["model"] == "embedder.gguf"
    assert server.json("/rerank", RANK)["model"] == "reranker.gguf"
    purposes = {model["id"]: model["purpose"] for model in server.json("/v1/models")["data"]}
    assert purposes == {"tiny.gguf": "generation", "embedder.gguf": "embedding", "reranker.gguf": "reranking"}
    assert loaded(server) == set(purposes) and "another model needs its room" not in server.log()
    assert [server.json(f"/v1/models/{name}")["meta"]["n_ctx"] for name in purposes] == [32, 64, 64]

    before = vectors(server)
    server.ollama().generate("embedder", keep_alive=0)
    assert "embedder.gguf" not in loaded(server)
    assert (vectors(server) == before).all()


def test_no_embedder_answers_to_anothers_name(server, tiny, shelf, home):
    for name in ("text-embedding-3-small", "nomic-embed-text"):
        assert "set 'model' to embedder.gguf" in refusal(server, "/v1/embeddings", {"model": name, "input": "a"}, 404)
    assert "not found" in refusal(server, "/api/embed", {"model": "nomic-embed-text", "input": "a"}, 404)
    flags = ("--embedding-model", shelf / "embedder.gguf", "--embedding-alias", "mine,text-embedding-3-small")
    with serve(tiny, *flags, "--models-dir", shelf, env=home[1]) as aliased:
        assert [model["id"] for model in aliased.json("/v1/models")["data"]] == [
            "tiny.gguf",
            "decoder",
            "mine",
            "reranker",
        ]
        for name in ("text-embedding-3-small", "embedder"):
            assert aliased.json("/v1/embeddings", {"model": name, "input": "a"})["model"] == "mine"


def test_a_request_names_a_local_model_which_does_not_unload_the_chat_model(server, tiny, shelf, home):
    with serve(tiny, "--models-dir", shelf, "--models-max", 1, "-c", 32, env=home[1]) as local:
        assert "set 'model' to decoder or embedder" in refusal(local, "/v1/embeddings", {"input": "a"})
        assert (vectors(local, "a " * 50, model="embedder") == vectors(server, "a " * 50)).all()
        assert local.json("/rerank", RANK | {"model": "reranker"})["results"] == server.json("/rerank", RANK)["results"]
        assert loaded(local) == {"tiny.gguf", "embedder", "reranker"}
        assert vectors(local, model="decoder").shape == (3, 32)
        assert loaded(local) == {"tiny.gguf", "decoder", "reranker"}
        assert (
            local.json("/v1/completions", {"model": "their-name", "prompt": "a", "max_tokens": 1})["model"]
            == "tiny.gguf"
        )


def test_a_repository_shows_its_purpose_before_it_is_converted(server, tiny, home):
    folder, env = home
    for name, write in {"embedder": tiny_embedder, "reranker": tiny_reranker}.items():
        repository = folder / f".cache/huggingface/hub/models--owner--{name}"
        (repository / "refs").mkdir(parents=True)
        (repository / "refs/main").write_text("a" * 40)
        write(repository / "snapshots" / ("a" * 40))
    with serve(tiny, "-c", 32, env=env) as local:
        capabilities = {model["name"]: model["capabilities"] for model in local.json("/api/tags")["models"]}
        assert (capabilities["owner/embedder"], capabilities["owner/reranker"]) == (["embedding"], ["reranking"])
        assert np.allclose(vectors(local, model="owner/embedder:Q8_0"), vectors(server), atol=0.02)
        assert (
            "`hunch rm owner/embedder`"
            in local.request("/api/delete", {"model": "owner/embedder:Q8_0"}, method="DELETE").text
        )


def test_an_embedder_alone_with_llama_servers_flags(server, shelf):
    pooling = server.json("/props?model=embedder")["embedding"]["pooling"]
    flags = ("--embeddings", "--pooling", pooling, "-c", 8192, "-ub", 8192, "--embd-normalize", -1)
    with serve(shelf / "embedder.gguf", *flags, "--no-models-autoload") as alone:
        assert (vectors(alone) == vectors(server, embd_normalize=-1)).all()
        assert alone.json("/props")["purpose"] == "embedding"
        assert "has no text generation model" in refusal(alone, "/v1/chat/completions", HELLO)
        assert "--rerank-model" in refusal(alone, "/rerank", RANK)
    with serve(shelf / "reranker.gguf", "--reranking", "--embedding", "--pooling", "rank") as alone:
        assert alone.json("/rerank", RANK)["results"] == server.json("/rerank", RANK)["results"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("-m tiny.gguf --embeddings", "--embeddings needs"),
        ("-m embedder.gguf --rerank", "--reranking needs"),
        ("-m embedder.gguf --pooling none", "--pooling none"),
        ("-m tiny.gguf --embedding-model reranker.gguf", "reranker.gguf is for reranking"),
        ("-m embedder.gguf --embedding-model decoder.gguf", "leave one out"),
        ("-m tiny.gguf -a embedder.gguf --embedding-model embedder.gguf", "two models have the name"),
    ],
)
def test_flags_that_contradict_the_models_are_refused(tiny, shelf, tmp_path, flags, words):
    for file in (tiny, *shelf.glob("*.gguf")):
        shutil.copy(file, tmp_path)
    result = hunch("serve", "--port", 0, *flags.split(), cwd=tmp_path)
    assert (result.returncode, words in result.stderr) == (2, True), result.stderr


def wide_embedder(tiny, path, width=1024, inner=32):
    """One narrow layer on a wide stream, with the tiny model's vocabulary."""
    reader, writer = gguf.GGUFReader(tiny), gguf.GGUFWriter(path, "llama")
    for name, field in reader.fields.items():
        if name.startswith("tokenizer."):
            writer.add_key_value(
                name,
                field.contents() or ["\u0100 \u0100"] if name.endswith("merges") else field.contents(),
                *field.types,
            )
    sizes = {
        "block_count": 1,
        "context_length": 64,
        "embedding_length": width,
        "feed_forward_length": inner,
        "pooling_type": 1,
    }
    sizes |= {"attention.head_count": 1, "attention.key_length": inner, "attention.value_length": inner}
    for name, size in sizes.items():
        writer.add_uint32(f"llama.{name}", size)
    writer.add_layer_norm_rms_eps(1e-5)
    shapes = {"token_embd": (len(reader.fields["tokenizer.ggml.tokens"].data), width), "output_norm": (width,)}
    shapes |= {f"blk.0.{name}": (width,) for name in ("attn_norm", "ffn_norm")}
    shapes |= {f"blk.0.{name}": (inner, width) for name in ("attn_q", "attn_k", "attn_v", "ffn_gate", "ffn_up")}
    shapes |= {f"blk.0.{name}": (width, inner) for name in ("attn_output", "ffn_down")}
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        writer.add_tensor(f"{name}.weight", random.standard_normal(shape, np.float32) / 10)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def test_openais_largest_batch_fits_the_least_memory_for_requests(tiny, tmp_path):
    """2,048 vectors of 1,024 numbers, in a server that has no memory to lend."""
    model = wide_embedder(tiny, tmp_path / "wide.gguf")
    with serve(model, "--memory", 200, "--no-models-autoload") as wide:
        texts = [chr(97 + index % 26) for index in range(2048)]
        floats = vectors(wide, texts)
        assert floats.shape == (2048, 1024)
        data = wide.json("/v1/embeddings", {"input": texts[:26], "encoding_format": "base64"})["data"]
        assert b"".join(base64.b64decode(item["embedding"]) for item in data) == floats[:26].tobytes()


def test_the_rag_example_finds_the_page_that_answers(smol, tmp_path):
    for page in ("install.md", "server.md", "web-ui.md"):
        shutil.copy(ROOT / "docs" / page, tmp_path)
    embedder, reranker = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"
    for name in (embedder, reranker):
        expect_fetched(name, hunch("pull", name))
    with serve(smol, "--embedding-model", embedder, "--rerank-model", reranker, "-c", 2048) as server:
        question = "What happens to open requests when the server gets SIGTERM?"
        command = [sys.executable, ROOT / "examples/rag.py", question, "--url", f"{server.url}/v1", "--docs", tmp_path]
        result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"NO_PROXY": "127.0.0.1"})
        assert result.returncode == 0, result.stderr
        answer, _, sources = result.stdout.rpartition("Sources:")
        assert answer.strip() and "server.md" in sources.split()
        assert loaded(server) == {smol, embedder, reranker}


def test_the_servers_flag_truncates_for_a_client_that_cannot_ask(server, tiny, shelf):
    def embed(at):
        client = OllamaEmbeddings(model="embedder", base_url=at.url, client_kwargs={"trust_env": False})
        return np.array(client.embed_documents(["rain", LONG]), np.float32)

    with pytest.raises(ollama.ResponseError, match="hunch serve --truncate"):
        embed(server)
    with serve(tiny, *companions(shelf), "--truncate", "-t", 1, "--no-models-autoload") as cutting:
        assert (embed(cutting) == vectors(server, ["rain", LONG], truncate=True)).all()
        wait_until(lambda: "truncated=1" in cutting.log())
        for path, body in {"/api/embed": {"input": LONG}, "/v1/rerank": RANK | {"documents": [LONG]}}.items():
            assert cutting.json(path, body)["truncated"] is True
            assert "is too long" in refusal(cutting, path, body | {"truncate": False})
