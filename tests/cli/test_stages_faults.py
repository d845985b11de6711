"""Over TLS, between network namespaces: a stage is killed, frozen or cut off at a random moment of a request.

HUNCH_FAULT_RUNS sets the number of runs (6). Any six in a row have each fault with and without room to go on.
"""

import json
import os
import random
import signal
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from conftest import HUNCH, NETWORK, replies
from namespaces import Network
from stages import Stage

RUNS = int(os.environ.get("HUNCH_FAULT_RUNS", "6"))
AT_ONCE = 6  # they mostly wait
HANG_SECONDS = 300
ASKED = ("--raw", "-c", 512, "-t", 1, "-n", 120, "--seed", 1, "--temp", 0.8)
PROMPT = "The ships sailed on through the night. " * 25 + "In the morning,"


def one_run(model, expected, seed):
    """Returns the fault, when it came, and how the run ended."""
    chance = random.Random(seed)
    fault = ("killed", "frozen", "cut off")[seed % 3]
    has_room = seed % 2 == 0
    # Without room, the coordinator holds 10 of the 135M model's 30 layers, and the other stage no more than 19.
    own, each = ((), ()) if has_room else (("--memory", 130), ("--memory", 120))
    with ExitStack() as stack:
        network = stack.enter_context(Network(3))
        stages = [
            stack.enter_context(Stage(model, *each, listen=f"{network.host(i)}:7070", inside=network.inside[i]))
            for i in (1, 2)
        ]
        command = [*network.inside[0], HUNCH, "run", "-m", model, *ASKED, *own, "--stage-wait", 2, PROMPT]
        command += [word for stage in stages for word in ("--stage", stage.join)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        run = stack.enter_context(subprocess.Popen(list(map(str, command)), bufsize=0, **pipes))
        stack.callback(run.kill)

        log = b""
        while b"Predicted: " not in log:
            line = run.stderr.readline()
            assert line, log
            log += line
        os.set_blocking(run.stdout.fileno(), False)
        text = b""
        if chance.random() < 0.5:
            time.sleep(chance.uniform(0, 0.3))
        else:
            for _ in range(chance.randrange(1, len(expected) // 2)):
                while (byte := run.stdout.read(1)) is None:
                    time.sleep(0.002)
                text += byte
        text += run.stdout.read() or b""
        moment = "in the reply" if text else "in prefill"

        victim = chance.randrange(2)
        if fault == "cut off":
            network.unplug(victim + 1)
        else:
            stages[victim].process.send_signal(signal.SIGKILL if fault == "killed" else signal.SIGSTOP)
        rest, more_log = run.communicate(timeout=HANG_SECONDS)

    text, log = text + rest, (log + more_log).decode()
    if "The ring has broken" not in log:
        outcome = "finished first"
    elif has_room:
        outcome = "recovered"
        assert f"Going on without stage {stages[victim].address}" in log, log
    else:
        assert run.returncode == NETWORK, log
        assert f"hunch: the model does not fit without stage {stages[victim].address} (" in log, log
        assert expected.startswith(text.rstrip(b"\n")), log
        return fault, moment, "clear error"
    assert (run.returncode, text.rstrip(b"\n")) == (0, expected.rstrip(b"\n")), log
    return fault, moment, outcome


def test_every_run_ends_with_the_right_text_or_a_clear_error(smol):
    if not Network.is_possible():
        pytest.skip("network namespaces cannot be made here")
    expected = replies(smol, *ASKED, PROMPT)[0]["text"].encode()
    with ThreadPoolExecutor(AT_ONCE) as pool:
        results = Counter(pool.map(lambda seed: one_run(smol, expected, seed), range(RUNS)))
    print(json.dumps({", ".join(key): count for key, count in sorted(results.items())}, indent=1))
    assert sum(count for key, count in results.items() if key[2] != "finished first") >= RUNS / 2
