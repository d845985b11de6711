"""Heavy requests within the limits, on a server that is short of memory."""

import json
import re
import resource
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import serve
from servers import wait_until

SMALL = {"prompt": "a", "n_predict": 2}
TEXT = ("/tokenize", {"content": "Some words, and 12 more. " * 320_000})  # 8 MB
OBJECTS = ("/tokenize", b'{"x": [' + b"{}," * 3_700_000 + b"{}]}")  # 11 MB
RELATIVES = [
    ("/tokenize", {"content": "a" * 8_000_000}),
    ("/tokenize", {"content": "a" * 1_000_000, "with_pieces": True}),
    ("/detokenize", {"tokens": [97] * 1_000_000}),
    (
        "/v1/chat/completions",
        {"messages": [{"role": role, "content": "a"} for role in ["user", "assistant"] * 100_000]},
    ),
    ("/v1/messages/count_tokens", {"messages": [{"role": "user", "content": "word " * 1_500_000}]}),
    ("/v1/responses", {"input": [{"role": "user", "content": [{"type": "input_text", "text": "a"}] * 300_000}]}),
    ("/completion", SMALL | {"stop": [""] * 3_000_000}),
    ("/completion", SMALL | {"grammar": "root ::= " + '"a"{1,100} ' * 5000}),
]


def cap(kind, size):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (size, size))}


def flood(server, requests):
    """Sends them at once, with a small one among them, and then waits for the memory to come back."""
    server.json("/completion", SMALL)
    before = server.mebibytes()
    bodies = [(path, body if isinstance(body, bytes) else json.dumps(body).encode()) for path, body in requests]
    with ThreadPoolExecutor(4) as clients:
        responses = clients.map(lambda each: server.request(*each), bodies)
        server.json("/completion", SMALL)
        outcomes = [(each.status, each.text[:300]) for each in responses]
    for status, text in outcomes:
        assert status in (200, 503) or (status == 400 and ("limit" in text or "exceeds" in text or "than" in text)), (
            text
        )
    server.json("/completion", SMALL)
    wait_until(lambda: server.mebibytes() < before + 32)
    return [status for status, _ in outcomes]


def test_four_large_texts_or_lists_under_a_cap_on_data(smol):
    with serve(smol, "-t", 1, "--no-models-autoload", **cap(resource.RLIMIT_DATA, 700_000_000)) as server:
        assert 200 in flood(server, [TEXT] * 4)
        flood(server, [OBJECTS] * 4)
        assert server.stop() == 0


def test_memory_comes_back_under_a_budget(smol):
    with serve(smol, "-t", 1, "--no-models-autoload", "--memory", 400) as server:
        flood(server, [TEXT] * 4 + [OBJECTS] * 4)
        assert server.mebibytes("VmHWM") < 400 + 128


def test_two_keys_in_a_tight_budget_run_about_as_one(smol):
    """There is no room for the second key's draft tables."""

    def run(keys):
        def ask(index):
            body = {"prompt": f"The number {index} is", "n_predict": 32, "temperature": 0, "ignore_eos": True}
            return server.json("/completion", body, {"x-api-key": keys[index % len(keys)]})["content"]

        with serve(smol, "--memory", 260, "--cold", "--api-key", "a,b") as server, ThreadPoolExecutor(8) as clients:
            texts = list(clients.map(ask, range(8)))
            metrics = server.request("/metrics", headers={"x-api-key": "a"}).text
        return texts, int(re.search(r"^hunch:request_pauses_total (\d+)", metrics, re.MULTILINE)[1])

    (texts, pauses), (texts_of_two, pauses_of_two) = run("a"), run("ab")
    assert texts_of_two == texts
    assert pauses_of_two <= pauses + 2


@pytest.mark.parametrize(("kind", "size"), [(resource.RLIMIT_DATA, 300 << 20), (resource.RLIMIT_AS, 450 << 20)])
def test_each_route_under_a_cap(tiny, home, kind, size):
    with serve(tiny, "-t", 1, "-c", 256, env=home[1], **cap(kind, size)) as server:
        assert 503 in flood(server, [OBJECTS, *RELATIVES])
        assert server.stop() == 0


def test_a_memory_budget_bounds_the_peak(tiny, home):
    with serve(tiny, "-t", 1, "-c", 256, "--memory", 100, env=home[1]) as server:
        assert 503 in flood(server, [OBJECTS, TEXT, *RELATIVES])
        assert server.mebibytes("VmHWM") < 100 + 128


def test_replies_that_nobody_reads_are_counted_and_leave_room_for_small_requests(tiny, home):
    """Each is larger than the sockets hold."""
    with serve(tiny, "-t", 1, "-c", 256, "--memory", 100, "--chat-template", "{{ 'a' * size }}", env=home[1]) as server:
        body = {"messages": [{"role": "user", "content": "a"}], "chat_template_kwargs": {"size": 12_000_000}}
        before = server.mebibytes()
        unread = [server.open("/apply-template", body)]
        while unread[-1].status == 200 and len(unread) < 20:
            unread.append(server.open("/apply-template", body))
        assert (unread[0].status, unread[-1].status) == (200, 503)
        server.json("/completion", SMALL)
        assert len(json.load(unread[0])["prompt"]) == 12_000_000
        for response in unread:
            response.close()
        wait_until(lambda: server.mebibytes() < before + 32)
        server.json("/apply-template", body)
