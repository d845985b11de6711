import json
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hunch

from .support import BUILD, ENDLESS, GREEDY, fails


@pytest.fixture
def engine(model):
    return hunch.Engine(model, threads=1)


def test_a_reply_is_the_programs(engine, model):
    command = [BUILD / "hunch", "run", "-m", model.path, "--json", "-n", "40", "--seed", "7", "--temp", "0.9", "hello"]
    expected = json.loads(subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True).stdout)
    reply = engine.generate("hello", max_tokens=40, seed=7, temperature=0.9)
    assert (reply.tokens, reply.text, reply.seed) == (expected["ids"], expected["text"], 7)
    assert reply.timings.predicted_n == len(reply.tokens)


def test_cache_types_and_device_limits_reach_the_engine(engine, model):
    flags = ["-ctk", "q8_0", "-ctv", "q4_0", "--temp", "0", "-n", "9", "--top-logprobs", "1", "hello"]
    command = [BUILD / "hunch", "run", "-m", model.path, "--json", *flags]
    expected = json.loads(subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True).stdout)
    small = hunch.Engine(model, key_cache="q8_0", value_cache="q4_0", checks_memory=False, device=hunch.Device("cpu"))
    replies = [each.generate("hello", max_tokens=9, temperature=0, top_logprobs=1) for each in (small, engine)]
    assert replies[0].tokens == expected["ids"]
    assert replies[0].top_logprobs != replies[1].top_logprobs
    with pytest.raises(ValueError, match="one of f16, q8_0, q4_0, not 'q5_0'"):
        hunch.Engine(model, key_cache="q5_0")
    with pytest.raises(hunch.Error, match=r"`device\.layers`"):
        hunch.Engine(model, device=hunch.Device(layers=-1))


def test_every_form_of_a_prompt_gives_the_same(engine, model):
    messages = [{"role": "user", "content": "hello"}]
    tokens = model.tokenize_chat(messages)
    replies = [engine.generate(each, max_tokens=9, **GREEDY) for each in ("hello", messages, tokens, np.array(tokens))]
    assert len({tuple(reply.tokens) for reply in replies}) == 1
    assert replies[0].finish_reason == "length"


def test_a_stream_adds_up_to_the_reply(engine):
    stream = engine.stream("hello", max_tokens=60, seed=1, speculate=False, **ENDLESS)
    pieces = list(stream)
    assert len(pieces) > 10
    assert "".join(pieces) == stream.reply.text == engine.generate("hello", max_tokens=60, seed=1, **ENDLESS).text


def test_a_prompt_is_scored_as_it_was_generated(engine):
    reply = engine.generate([1, 2], max_tokens=6, log_probs=True, top_logprobs=2, **GREEDY)
    scored = engine.generate([1, 2, *reply.tokens], max_tokens=0, prompt_log_probs=True, top_logprobs=2)
    assert (scored.prompt_log_probs[1:], scored.prompt_top_logprobs[1:]) == (reply.log_probs, reply.top_logprobs)
    assert (len(reply.log_probs), reply.prompt_log_probs) == (6, [])


def test_a_stop_string_is_not_a_list_of_letters(engine):
    text = engine.generate("hello", max_tokens=200, seed=1, **ENDLESS).text
    letter = next(each for each in text[20:] if each.isascii() and each.isalnum())
    assert engine.generate("hello", max_tokens=200, seed=1, stop=letter * 9, **ENDLESS).text == text
    assert engine.generate("hello", seed=1, stop=[letter], **ENDLESS).text == text[: text.index(letter)]


def test_a_draft_model_saves_passes_and_changes_nothing(model):
    plain = hunch.Engine(model, drafters=[], threads=1).generate("hello", max_tokens=50, **GREEDY)
    engine = hunch.Engine(model, draft=model.path, drafters=["model"], tree_size=4, draft_passes=2, threads=1)
    drafted = engine.generate("hello", max_tokens=50, **GREEDY)
    assert drafted.tokens == plain.tokens
    assert drafted.timings.passes < plain.timings.passes == 50
    assert drafted.timings.drafters["model"] == (drafted.timings.draft_n, drafted.timings.draft_n_accepted)


def test_dropping_a_stream_cancels_it(engine):
    stream = engine.stream("hello", seed=1, **ENDLESS)
    next(stream)
    assert engine.unfinished == 1
    del stream
    assert engine.unfinished == 0


def test_a_closed_stream_keeps_what_it_had(engine):
    with engine.stream("hello", seed=1, **ENDLESS) as stream:
        first = next(stream)
    assert stream.reply.finish_reason == "cancelled"
    assert stream.reply.text.startswith(first)
    assert list(stream) == []


def test_a_stream_outlives_its_engine(model):
    stream = hunch.Engine(model, threads=1).stream("hello", max_tokens=20, **GREEDY)
    assert "".join(stream) == stream.reply.text
    assert len(stream.reply.tokens) == 20


def test_threads_get_the_replies_that_they_would_get_alone(engine):
    def tokens(seed):
        return engine.generate(f"prompt {seed}", max_tokens=100, seed=seed, **ENDLESS).tokens

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(tokens, range(12))) == [tokens(seed) for seed in range(12)]


@pytest.mark.parametrize("work", ["generate", "read"])
def test_the_gil_is_released(engine, model, work):
    """Without forced switches, the other thread can run only while this one has let go of the GIL."""
    reader = hunch.FeatureReader(model, [0], threads=1)
    stream = engine.stream("hello", seed=1, **ENDLESS)
    call = {"generate": lambda: next(stream), "read": lambda: reader.read([1] * 8)}[work]
    call()
    gate, ran = threading.Lock(), []
    gate.acquire()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e4)
    try:
        other = threading.Thread(target=lambda: ran.append(gate.acquire()))
        other.start()
        gate.release()
        for _ in range(20_000):
            call()
            if ran:
                break
        assert ran
    finally:
        sys.setswitchinterval(interval)
    other.join()


def test_ctrl_c_interrupts_and_cancels(engine):
    def interrupt_once_it_runs():
        while engine.unfinished == 0:
            pass
        signal.raise_signal(signal.SIGINT)

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=interrupt_once_it_runs, daemon=True).start()
            engine.generate("hello", seed=1, **ENDLESS)
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert engine.unfinished == 0
    assert len(engine.generate("hello", max_tokens=3, **GREEDY).tokens) == 3


def test_bad_requests_are_refused(model):
    engine = hunch.Engine(model, context=32, threads=1)
    assert engine.context == 32
    with fails("context_overflow"):
        engine.generate("word " * 20)
    for prompt in ([], [258], [-1]):
        with fails("invalid_argument"):
            engine.generate(prompt)
    with fails("invalid_argument"):
        engine.generate("hi", top_p=7)
    with fails("invalid_argument"):
        hunch.Engine(model, drafters=["oracle"])
    with pytest.raises(TypeError, match="temprature"):
        engine.generate("hi", temprature=0)
    with pytest.raises(TypeError, match="seed cannot be -1"):
        engine.generate("hi", seed=-1)
    assert engine.unfinished == 0
