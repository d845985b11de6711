import json
from contextlib import contextmanager
from pathlib import Path

import pytest

import hunch

BUILD = Path(__file__).parents[2] / "build"
START, END = 256, 257  # of the tiny model's turns; either ends a chat's reply
ENDLESS = {"logit_bias": {START: -1000.0, END: -1000.0}}
GREEDY = {"temperature": 0.0, **ENDLESS}


@contextmanager
def fails(kind, pattern=None):
    with pytest.raises(hunch.Error, match=pattern) as caught:
        yield
    assert caught.value.kind == kind


def corpus_line(prompt, answer, **fields):
    return json.dumps({"version": 1, "index": 0, "prompt_ids": prompt, "ids": answer} | fields) + "\n"
