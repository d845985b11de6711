"""What evaluation needs: `echo` with the prompt's log-probabilities, lists of prompts, and several choices."""

import json

import pytest
from conftest import ROOT, hunch, serve
from seeded_checkpoint import seeded_tensors, ungrouped, write_checkpoint
from servers import wait_until
from stages import Stage

CHAT, TEXT, LLAMA = "/v1/chat/completions", "/v1/completions", "/completion"
HELLO = [{"role": "user", "content": "Say something, and take as long as you like."}]
CONTEXT = 512
END = 257  # the tiny model's <|im_end|>
PASSAGE = list(b"The ferry leaves the north pier at seven, calls at two islands, and is back before the tide. " * 2)
SAMPLED = {"seed": 5, "temperature": 1, "max_tokens": 6, "ignore_eos": True}
ENDLESS = {"prompt": "a", "max_tokens": 10**6, "ignore_eos": True, "speculative": False}


@pytest.fixture(scope="module")
def server(tiny):
    with serve(tiny, "-c", CONTEXT, "-t", 1) as server:
        yield server


def harness_body(prompts):
    """As lm-evaluation-harness 0.4.13 sends it, with its `local-completions`."""
    return {
        "model": "any",
        "prompt": prompts,
        "temperature": 0,
        "max_tokens": 1,
        "logprobs": 1,
        "seed": 1234,
        "echo": True,
    }


def scores(server, prompt, **fields):
    body = {"prompt": prompt, "echo": True, "logprobs": 3, "max_tokens": 0, **fields}
    return server.json(TEXT, body)["choices"][0]["logprobs"]


def active(server):
    return sum(slot["is_processing"] for slot in server.json("/slots"))


def test_a_prompt_has_the_log_probabilities_that_generation_gave_its_tokens(server):
    made = server.json(LLAMA, {"prompt": PASSAGE[:9], **SAMPLED, "max_tokens": 150, "n_probs": 3})
    steps = made["completion_probabilities"]
    scored = scores(server, PASSAGE[:9] + [step["id"] for step in steps])
    assert (scored["token_logprobs"][0], scored["top_logprobs"][0], len(scored["tokens"])) == (None, None, 159)
    assert scored["token_logprobs"][9:] == [step["logprob"] for step in steps]
    for top, step in zip(scored["top_logprobs"][9:], steps, strict=True):
        assert list(top.values())[:3] == [each["logprob"] for each in step["top_logprobs"]]


def assert_shares_a_prefix_and_keeps_the_bits(server, start, recomputed):
    prompts = [start + list(ending) for ending in (b"a cat", b"a dog", b"the end")]
    together = server.json(TEXT, harness_body(prompts))
    assert [choice["index"] for choice in together["choices"]] == [0, 1, 2]
    assert together["usage"]["prompt_tokens"] == sum(map(len, prompts))
    assert together["usage"]["prompt_tokens_details"]["cached_tokens"] >= 2 * (len(start) - recomputed)
    for prompt, choice in zip(prompts, together["choices"], strict=True):
        for reuses in (True, False):
            alone = server.json(TEXT, harness_body([prompt]) | {"cache_prompt": reuses})
            assert alone["choices"][0]["logprobs"] == choice["logprobs"]
            assert (alone["timings"]["cache_n"] > 0) == reuses


def test_prompts_share_a_prefix_with_its_log_probabilities(server):
    assert_shares_a_prefix_and_keeps_the_bits(server, PASSAGE[3:], recomputed=1)


def test_so_they_do_in_a_model_that_cannot_rewind(tmp_path):
    case = json.loads((ROOT / "tests/data/families/gemma3.json").read_text())
    tensors = seeded_tensors(case["config"], ungrouped(case["tensors"]))
    write_checkpoint(tmp_path, case["config"], tensors, case["wrapper"])
    assert hunch("convert", tmp_path, "-o", tmp_path / "m.gguf", "--type", "f32").returncode == 0
    with serve(tmp_path / "m.gguf", "-c", CONTEXT, "-t", 1) as server:
        assert_shares_a_prefix_and_keeps_the_bits(server, PASSAGE, recomputed=3)  # from a checkpoint


def test_a_prefix_that_was_cached_without_log_probabilities_or_with_fewer_is_scored_afresh(server):
    prompt = PASSAGE[7:]
    server.json(TEXT, {"prompt": prompt, "max_tokens": 1})
    few, more = scores(server, prompt, logprobs=0), scores(server, prompt)
    assert more == scores(server, prompt, cache_prompt=False)
    assert (few["token_logprobs"], len(few["tokens"])) == (more["token_logprobs"], len(prompt))


def test_stages_give_the_same_log_probabilities(server, tiny):
    with Stage(tiny) as stage, serve(tiny, "-c", CONTEXT, "-t", 1, "--stage", stage.address, "--layers", "1,1") as ring:
        for fields in ({}, SAMPLED):
            assert scores(ring, PASSAGE, cache_prompt=False, **fields) == scores(server, PASSAGE, **fields)


def test_a_prompt_may_fill_the_context_if_no_token_is_asked_for(server):
    full = (PASSAGE * 3)[:CONTEXT]
    reply = server.json(TEXT, harness_body(full) | {"max_tokens": 0})
    assert len(reply["choices"][0]["logprobs"]["token_logprobs"]) == CONTEXT
    assert (reply["choices"][0]["finish_reason"], reply["usage"]["completion_tokens"]) == ("length", 0)
    assert scores(server, [97])["token_logprobs"] == [None]
    for body in (harness_body(full), harness_body([*full, 97]) | {"max_tokens": 0}):
        assert server.request(TEXT, body).json()["error"]["type"] == "exceed_context_size_error"


def test_the_end_token_has_an_entry_since_the_harness_drops_the_last(server):
    choice = server.json(TEXT, harness_body([[97, 98]]) | {"logit_bias": {END: 100}})["choices"][0]
    assert (choice["text"], choice["logprobs"]["tokens"]) == ("ab", ["a", "b", "<|im_end|>"])


@pytest.mark.parametrize("logprobs", [None, 2])
def test_an_echo_comes_first_whole_or_streamed(server, logprobs):
    body = {"prompt": "né<|im_end|>e", "echo": True, "logprobs": logprobs, **SAMPLED, "logit_bias": {120: 100}}
    whole = server.json(TEXT, body)["choices"][0]
    chunks = [event["choices"][0] for event in server.events(TEXT, body)]
    assert whole["text"] == "".join(chunk["text"] for chunk in chunks) == "né<|im_end|>exxxxxx"
    if not logprobs:
        assert whole["logprobs"] is None
        return
    assert whole["logprobs"]["text_offset"] == [0, 1, 2, 2, *range(12, 19)]
    for key, values in whole["logprobs"].items():
        assert [value for chunk in chunks[:-1] for value in chunk["logprobs"][key]] == values


@pytest.mark.parametrize("route", [TEXT, CHAT])
def test_choices_share_their_prompt_and_each_is_the_reply_of_its_seed(server, route):
    body = {"prompt": PASSAGE[11:], "messages": HELLO, **SAMPLED}
    key = "text" if route == TEXT else "message"
    reply, one = server.json(route, body | {"n": 3, "best_of": 3}), server.json(route, body)
    choices, prompt = reply["choices"], one["usage"]["prompt_tokens"]
    assert [choice["index"] for choice in choices] == [0, 1, 2] and len({str(each[key]) for each in choices}) == 3
    assert (choices[0][key], reply["seed"]) == (one["choices"][0][key], 5)
    assert [reply["usage"][f"{part}_tokens"] for part in ("prompt", "completion", "total")] == [prompt, 18, prompt + 18]
    for choice in choices[1:]:
        assert choice["timings"]["prompt_n"] == 1
        assert server.json(route, body | {"seed": choice["seed"]})["choices"][0][key] == choice[key]

    response = server.request(route, body | {"n": 3, "stream": True, "stream_options": {"include_usage": True}})
    *events, last = response.events()
    assert (response.text.count("[DONE]"), len({event["id"] for event in events})) == (1, 1)
    assert (last["choices"], last["usage"]["total_tokens"]) == ([], prompt + 18)
    for choice in choices:
        own = [event["choices"][0] for event in events if event["choices"][0]["index"] == choice["index"]]
        text = "".join(each["text"] if route == TEXT else each["delta"].get("content", "") for each in own)
        assert text == (choice[key] if route == TEXT else choice[key]["content"])
        assert [each["finish_reason"] for each in own if each["finish_reason"]] == ["length"]


def test_a_fresh_seed_repeats_all_choices_of_all_prompts(server):
    body = {"prompt": ["ab", [99, 100, 101]], "n": 2, "echo": True, **SAMPLED, "seed": None}
    reply = server.json(TEXT, body)
    texts = [choice["text"] for choice in reply["choices"]]
    assert ([text[:2] for text in texts], reply["usage"]["prompt_tokens"]) == (["ab", "ab", "cd", "cd"], 5)
    assert [choice["text"] for choice in server.json(TEXT, body | {"seed": reply["seed"]})["choices"]] == texts


def test_llama_servers_route_answers_with_a_list(server):
    body = {"prompt": ["ab", [99]], "n_cmpl": 2, **SAMPLED}
    results, events = server.json(LLAMA, body), server.events(LLAMA, body)
    assert [(each["index"], each["prompt"]) for each in results] == list(enumerate(["ab", "ab", "c", "c"]))
    assert results[0]["content"] == server.json(LLAMA, {"prompt": "ab", **SAMPLED})["content"]
    for result in results:
        own = [event for event in events if event["index"] == result["index"]]
        assert ("".join(event["content"] for event in own), own[-1]["stop"]) == (result["content"], True)


@pytest.mark.parametrize(
    ("route", "fields", "complaint"),
    [
        (TEXT, {"n": 0}, "'n' must be from 1 to 128"),
        (CHAT, {"n": 129}, "'n' must be from 1 to 128"),
        (TEXT, {"n": 2, "best_of": 3}, "'best_of' is not supported"),
        (LLAMA, {"n": 2, "n_cmpl": 3}, "'n_cmpl' must equal 'n'"),
        (TEXT, {"prompt": ["a"] * 257}, "'prompt' may hold 256 prompts"),
        (TEXT, {"prompt": ["a"] * 3, "n": 86}, "'n' times the number of prompts may be 256"),
        (TEXT, {"prompt": ["a", [999]]}, "'prompt[1]' may hold only"),
        (TEXT, {"prompt": ["a", ""], "stream": True}, "the prompt is empty"),
        (TEXT, {"prompt": ["a", "b" * CONTEXT], "stream": True}, "exceeds the available context"),
        (TEXT, {"prompt": ["a" * 500] * 96, "echo": True, "logprobs": 20}, "'echo' may give 1000000"),
        (LLAMA, {"echo": True}, "'echo' is not supported"),
        ("/v1/messages", {"n": 2}, "'n' is not supported"),
        ("/v1/responses", {"n": 2, "prompt": None}, "'n' is not supported"),
    ],
)
def test_a_bad_request_is_refused_whole(server, route, fields, complaint):
    response = server.request(route, {"prompt": "a", "messages": HELLO, "input": "a", "max_tokens": 1, **fields})
    assert response.status == 400 and complaint in response.json()["error"]["message"]


def test_all_choices_end_together_and_a_full_queue_takes_none(tiny):
    with serve(tiny, "-t", 1, "-np", 4, "-c", 1 << 20) as server:
        with server.open(TEXT, ENDLESS | {"n": 128, "stream": True}):
            wait_until(lambda: active(server) == 4)
            refused = server.request(TEXT, ENDLESS | {"prompt": ["a", "b"], "n": 67, "stream": True})
            assert (refused.status, "has 128 requests already" in refused.text) == (503, True)
        wait_until(lambda: active(server) == 0)

        # After "b" the grammar allows only a banned token. A choice that starts with "a" would never end.
        failing = {"grammar": 'root ::= "a"+ | "bc"', "logit_bias": [[99, False]], "seed": 1, "temperature": 1000}
        body = ENDLESS | failing | {"n": 4, "min_p": 0, "top_p": 1}
        assert "no token can continue" in server.request(TEXT, body).text
        *events, last = server.events(TEXT, body)
        assert {event["choices"][0]["text"] for event in events} == {"a", "b"} and "error" in last
        wait_until(lambda: active(server) == 0)


def test_the_harness_gets_the_log_likelihoods_of_transformers(smol, tmp_path):
    cases = [json.loads(line) for line in (ROOT / "tests/data/smollm2-135m.jsonl").read_text().splitlines()[:2]]
    assert hunch("convert", smol, "-o", tmp_path / "f32.gguf", "--type", "f32").returncode == 0
    with serve(tmp_path / "f32.gguf", "-c", CONTEXT, "--drafters", "none") as server:
        prompts = [case["prompt_ids"] + case["reply_ids"][:20] for case in cases]
        choices = server.json(TEXT, harness_body(prompts))["choices"]
    (tmp_path / "f32.gguf").unlink()
    for case, choice in zip(cases, choices, strict=True):
        reply = slice(len(case["prompt_ids"]), -1)
        ours, tops = choice["logprobs"]["token_logprobs"][reply], choice["logprobs"]["top_logprobs"][reply]
        assert ours == pytest.approx([top[0][1] for top in case["top5"][:20]], abs=0.03)  # as in test_real_model.py
        assert ours == [max(top.values()) for top in tops], "the reference is greedy"


def test_a_scored_stream_starts_before_its_reply_ends(tiny):
    body = ENDLESS | {"prompt": "abc", "echo": True, "logprobs": 2}
    with serve(tiny, "-t", 1, "-c", 1 << 20) as server:
        (only_scored, _) = server.events(TEXT, body | {"max_tokens": 0})
        with server.open(TEXT, body | {"stream": True, "cache_prompt": False}) as stream:
            events = (json.loads(line[6:])["choices"] for line in stream if line.startswith(b"data: "))
            assert next(events) == only_scored["choices"]
            assert len(next(events)[0]["logprobs"]["tokens"]) == 1
            wait_until(lambda: active(server) == 1)


@pytest.mark.parametrize(("route", "key"), [(TEXT, "text"), (CHAT, "message")])
def test_each_choice_has_a_constraint_and_a_parser_of_its_own(server, route, key):
    body = {"prompt": "a", "messages": HELLO, "grammar": "root ::= [a-z]{5}", "seed": 5, "temperature": 2}
    choices = server.json(route, body | {"n": 3})["choices"]
    assert len({str(choice[key]) for choice in choices}) == 3
    for choice in choices:
        assert server.json(route, body | {"seed": choice["seed"]})["choices"][0][key] == choice[key]
