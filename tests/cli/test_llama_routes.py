"""llama.cpp's own routes."""

import json

import pytest
from conftest import replies, serve
from edited_model import with_markers
from protocols import complaint
from servers import wait_until

FIM = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"]
REPOSITORY = ["<|repo_name|>", "<|file_sep|>"]
COUNTING = {"prompt": "1, 2, 3, 4,", "temperature": 0, "n_predict": 9}
CURSOR = {"input_prefix": "def f():\n", "prompt": "    ret", "input_suffix": "\nf()\n"}
FILES = [{"filename": "a.py", "text": "A = 1\n", "time": [1, 2]}, {"text": "B = 2\n"}]


@pytest.fixture(scope="module")
def coder(tiny, tmp_path_factory):
    return with_markers(tiny, tmp_path_factory.mktemp("coder") / "coder.gguf", FIM + REPOSITORY)


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def complete(request):
    """Gives the final object, with what the events before it add up to."""

    def run(server, path="/completion", **fields):
        body = {"prompt": "Hello", "return_tokens": True} | fields
        if not request.param:
            return server.json(path, body)
        *parts, last = events = server.events(path, body)
        assert [event["stop"] for event in events] == [False] * len(parts) + [True]
        lists = ("tokens", "completion_probabilities")
        joined = {key: [item for event in events for item in event.get(key, [])] for key in lists}
        return last | joined | {"content": "".join(event["content"] for event in events)}

    return run


def test_a_completion_is_hunch_runs(smol, smol_server, complete):
    [expected] = replies(smol, "--raw", "--temp", 0, "-n", 9, COUNTING["prompt"])
    reply = complete(smol_server, **COUNTING)
    assert reply["content"] == expected["text"] == " 5, 6, 7,"
    assert smol_server.json("/detokenize", {"tokens": reply["tokens"]})["content"] == reply["content"]
    assert (reply["stop_type"], reply["tokens_predicted"], reply["truncated"]) == ("limit", 9, False)
    assert reply["prompt"] == COUNTING["prompt"]

    ids = smol_server.json("/tokenize", {"content": "1, 2,"})["tokens"]
    again = complete(smol_server, **COUNTING | {"prompt": [*ids, " 3, 4,"], "stop": [" 7"]})
    assert (again["content"], again["stop_type"], again["stopping_word"]) == (" 5, 6,", "word", " 7")
    assert again["timings"]["cache_n"] >= again["tokens_evaluated"] - 1


def test_probabilities_do_not_depend_on_speculation(smol_server, complete):
    body = {"prompt": "green tea, " * 6 + "green", "temperature": 0, "n_predict": 9, "n_probs": 3}
    reply = complete(smol_server, **body)
    choices = reply["completion_probabilities"]
    assert choices == smol_server.json("/completion", body | {"speculative": False})["completion_probabilities"]
    assert [choice["id"] for choice in choices] == reply["tokens"]
    assert b"".join(bytes(choice["bytes"]) for choice in choices).decode() == reply["content"]
    for choice in choices:
        best, second, third = choice.pop("top_logprobs")
        assert best == choice
        assert 0 > best["logprob"] >= second["logprob"] >= third["logprob"]


def test_stop_types(scripted, complete):
    def ending(server, **fields):
        reply = complete(server, **fields)
        return reply["content"], reply["stop_type"], reply["stopping_word"], reply["tokens_predicted"]

    server = scripted().script("a", "b", "c")
    assert ending(server) == ("abc", "eos", "", 4)
    assert ending(server, n_predict=2) == ("ab", "limit", "", 2)
    assert ending(server, n_predict=0) == ("", "limit", "", 0)
    assert ending(server, stop=["bc"]) == ("a", "word", "bc", 3)
    assert ending(server.script("a", "b", loops=True), stop=["bc"]) == ("ab", "loop", "", 2)
    full = complete(scripted(context=64).script(*"a" * 64))
    assert (full["stop_type"], full["truncated"], full["tokens_predicted"]) == ("limit", True, 59)


def test_a_broken_character_leaves_valid_json(scripted, complete):
    reply = complete(scripted().script(b"\xc3", "'"), n_probs=1)
    assert reply["content"] == "\ufffd'"


def test_only_what_is_asked_for_comes_back(scripted):
    server = scripted().script("a", "\n")
    plain = server.json("/completion", {"prompt": "Hello", "seed": 7, "temperature": 0.3})
    assert (plain["tokens"], plain["has_new_line"], plain["tokens_cached"]) == ([], True, 7)
    assert "completion_probabilities" not in plain
    assert plain["generation_settings"].items() >= {"seed": 7, "temperature": 0.3, "n_predict": -1}.items()

    fields = ["content", "timings/prompt_n", "timings/none", "content/length", "", "timings/"]
    chosen = server.json("/completion", {"prompt": "Hello", "response_fields": fields})
    assert chosen == {"content": "a\n", "timings/prompt_n": 5}

    assert "timings" not in server.events("/completion", {"prompt": "Hello"})[0]
    events = server.events("/completion", {"prompt": "Hello", "timings_per_token": True})
    assert [event["timings"]["predicted_n"] for event in events] == [1, 2, 3, 3]


@pytest.mark.parametrize(
    ("tokens", "content", "stop_type", "count"),
    [
        (["a", "\n  b", "\n\t\t c"], "a\n  b\n\t\t c", "eos", 4),
        (["a", "\n ", " b", "\n", " ", "c", "d"], "a\n  b\n ", "limit", 6),
        (["a\n  b\nc\n  d", "e"], "a\n  b\n", "limit", 1),
        (["a", "\n\n", "  b"], "a\n", "limit", 2),
    ],
)
def test_a_line_with_too_little_indentation_ends_the_reply(scripted, complete, tokens, content, stop_type, count):
    reply = complete(scripted().script(*tokens), n_indent=2)
    assert (reply["content"], reply["stop_type"], reply["tokens_predicted"]) == (content, stop_type, count)
    assert len(reply["tokens"]) == count


def test_a_cut_inside_a_draft_equals_the_plain_one(smol_server, complete):
    block = "if a:\n    b = 1\n    c = 2\nd = 3\n"
    body = {"prompt": block * 3 + "if a", "temperature": 0, "n_predict": 40, "n_indent": 2}
    drafted, plain = (
        complete(smol_server, **body, prediction=block * 3),
        complete(smol_server, **body, speculative=False),
    )
    assert drafted["content"] == ":\n    b = 1\n    c = 2\n"
    for key in ("content", "tokens", "tokens_predicted", "stop_type"):
        assert drafted[key] == plain[key]


def test_time_runs_out_only_at_the_end_of_a_line(scripted, complete):
    server = scripted().script("a", "b", "c\n", "d\n")
    late = complete(server, t_max_predict_ms=1e-9)
    assert (late["content"], late["stop_type"]) == ("abc\n", "limit")
    assert complete(server, t_max_predict_ms=1e9)["content"] == "abc\nd\n"


def test_infill_names_the_other_files(scripted, coder, complete):
    server = scripted(coder).script("urn 1")
    reply = complete(server, "/infill", **CURSOR, input_extra=FILES)
    assert (reply["content"], reply["truncated"]) == ("urn 1", False)
    assert server.seen()["prompt"] == (
        "<|repo_name|>myproject\n<|file_sep|>a.py\nA = 1\n<|file_sep|>tmp\nB = 2\n<|file_sep|>filename\n"
        "<|fim_prefix|>def f():\n    ret<|fim_suffix|>\nf()\n<|fim_middle|>"
    )


def test_infill_without_repository_markers(scripted, tiny, tmp_path):
    server = scripted(with_markers(tiny, tmp_path / "fim.gguf", FIM, add_bos_token_id=256, add_add_bos_token=True))
    server.json("/infill", {"input_prefix": "a", "input_suffix": "b", "input_extra": FILES[:1]})
    expected = "\n\n--- snippet ---\n\nA = 1\n<|fim_prefix|>a<|fim_suffix|>b<|fim_middle|>"
    assert server.seen()["tokens"] == [256, *server.json("/tokenize", {"content": expected})["tokens"]]


def test_a_marker_in_a_file_stays_text(scripted, coder):
    server, middle = scripted(coder), FIM[2]
    files = [{"filename": middle, "text": middle}]
    server.json("/infill", {"input_prefix": middle, "prompt": middle, "input_suffix": middle, "input_extra": files})
    tokens = server.seen()["tokens"]
    assert tokens.count(tokens[-1]) == 1


def test_infill_keeps_what_is_near_and_recent(scripted, coder):
    server = scripted(coder, context=512)
    files = [{"filename": name, "text": name * 80} for name in "xyz"]
    body = {"input_prefix": "p" * 999 + "P", "input_suffix": "S" + "s" * 999, "input_extra": files}
    assert server.json("/infill", body)["truncated"]
    others, _, near = server.seen()["prompt"].partition(FIM[0])
    assert ["x" * 80 in others, "y" * 80 in others, "z" * 80 in others] == [False, True, True]
    assert near == "p" * 143 + "P<|fim_suffix|>S" + "s" * 45 + "<|fim_middle|>"
    server.json("/infill", body | {"input_prefix": "", "n_predict": 0})
    assert server.seen()["prompt"].startswith(others + FIM[0])


def test_llama_vim_warms_the_cache_and_then_completes(coder):
    usual = {"id_slot": 0, "input_extra": FILES, "cache_prompt": True, "t_max_prompt_ms": 1, "stream": False}
    warming = {"input_prefix": "", "input_suffix": "", "prompt": "", "n_predict": 0, "temperature": 0.0, "samplers": []}
    fields = ["content", "timings/cache_n", "timings/predicted_per_second", "truncated", "tokens_cached"]
    asking = {"n_predict": 8, "stop": [], "n_indent": 4, "top_k": 40, "top_p": 0.9, "t_max_predict_ms": 250}
    asking |= {"samplers": ["top_k", "top_p", "infill"], "response_fields": fields}
    with serve(coder, "-c", 1024) as server:
        warm = server.json("/infill", usual | warming)
        reply = server.json("/infill", usual | CURSOR | asking)
    assert (warm["content"], warm["tokens_predicted"]) == ("", 0)
    assert list(reply) == fields
    assert reply["timings/cache_n"] == warm["tokens_evaluated"] - 2


def test_a_model_without_the_markers_cannot_infill(scripted):
    response = scripted().request("/infill", CURSOR)
    assert (response.status, response.json()["error"]["type"]) == (501, "not_supported_error")
    assert "no fim_pre token" in response.text


def test_tokenize_and_back(scripted):
    server, content = scripted(), "é<|im_end|>"
    tokens = server.json("/tokenize", {"content": content})["tokens"]
    assert tokens == [0xC3, 0xA9, 257]
    assert server.json("/detokenize", {"tokens": tokens}) == {"content": content}
    assert server.json("/tokenize", {"content": content, "parse_special": False})["tokens"] == list(content.encode())
    assert server.json("/tokenize", {"content": content, "with_pieces": True})["tokens"] == [
        {"id": 0xC3, "piece": [0xC3]},
        {"id": 0xA9, "piece": [0xA9]},
        {"id": 257, "piece": "<|im_end|>"},
    ]
    assert server.json("/tokenize", {}) == {"tokens": []}
    assert server.json("/detokenize", {}) == {"content": ""}
    assert server.json("/detokenize", {"tokens": [0xC3]}) == {"content": "\ufffd"}


def test_tokenize_adds_bos_only_if_asked(scripted, tiny, tmp_path):
    server = scripted(with_markers(tiny, tmp_path / "bos.gguf", [], add_bos_token_id=256, add_add_bos_token=True))
    assert server.json("/tokenize", {"content": "a"})["tokens"] == [97]
    assert server.json("/tokenize", {"content": "a", "add_special": True})["tokens"] == [256, 97]


def test_props(smol_server):
    props = smol_server.json("/props")
    assert props["default_generation_settings"]["n_ctx"] == 2048
    assert props["default_generation_settings"]["params"]["top_k"] == 40
    assert (props["speculative"], props["eos_token"]) == (True, "<|im_end|>")
    assert "<|im_start|>" in props["chat_template"]
    assert props["total_slots"] == len(smol_server.json("/slots"))


def test_a_slot_shows_its_request_only_to_its_own_key(tiny):
    mine, other = ({"Authorization": f"Bearer {key}"} for key in ("mine", "other"))
    body = {"prompt": "Hello", "ignore_eos": True, "speculative": False, "stream": True}
    with serve(tiny, "-np", 1, "-t", 1, "-c", 200_000, "--api-key", "mine,other") as server:
        [idle] = server.json("/slots?fail_on_no_slot=1", headers=mine)
        assert idle == {"id": 0, "n_ctx": 200_000, "speculative": True, "is_processing": False}
        with server.open("/completion", body, mine) as stream:
            assert not json.loads(next(line for line in stream if line.startswith(b"data: "))[6:])["stop"]
            wait_until(lambda: server.json("/slots", headers=mine)[0].get("phase") == "reply")
            [busy] = server.json("/slots", headers=mine)
            assert (busy["is_processing"], busy["speculative"], busy["n_prompt_tokens"]) == (True, False, 5)
            assert server.json("/slots", headers=other) == [idle | {"is_processing": True}]
            assert server.request("/slots?fail_on_no_slot=1", headers=mine).status == 503
        wait_until(lambda: server.json("/slots", headers=mine) == [idle])


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        ("/completion", {}, "'prompt' is required"),
        ("/completion", {"prompt": ["a"] * 257}, "256 prompts"),
        ("/completion", {"prompt": [999]}, "'prompt'"),
        ("/completion", {"prompt": "a", "n_probs": 1, "post_sampling_probs": True}, "post_sampling_probs"),
        ("/completion", {"prompt": "a", "n_probs": 1000, "n_predict": 101}, "'n_probs' times 'n_predict'"),
        ("/completion", {"prompt": [1, "a" * (5 << 20), "a" * (5 << 20)]}, "limit of 8 MiB"),
        ("/tokenize", {"content": "a" * (9 << 20)}, "limit of 8 MiB"),
        ("/infill", CURSOR | {"input_prefix": "a" * (9 << 20)}, "limit of 8 MiB"),
        ("/v1/chat/completions", {"messages": [{"role": "user", "content": "a" * (9 << 20)}]}, "limit of 8 MiB"),
        ("/completion", {"prompt": "a", "response_fields": ["a"] * 257}, "response_fields"),
        ("/completion", {"prompt": "a", "n_indent": "4"}, "n_indent"),
        ("/infill", {"input_prefix": "a"}, "'input_suffix' is required"),
        ("/infill", CURSOR | {"input_extra": [{"filename": "a"}]}, "input_extra[0].text"),
        ("/tokenize", {"content": 5}, "'content'"),
        ("/detokenize", {"tokens": [1, 258]}, "'tokens[1]' must be from 0 to 257"),
        ("/detokenize", {"tokens": [1] * 1_000_001}, "'tokens' may have 1000000"),
        ("/detokenize", {"tokens": [-1]}, "tokens[0]"),
    ],
)
def test_a_bad_request_is_named(scripted, coder, path, body, named):
    assert named in complaint(scripted(coder), path, body)
