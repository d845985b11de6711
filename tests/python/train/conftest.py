import pytest
import torch

import hunch

from ..support import GREEDY, corpus_line
from .support import ANSWER_LENGTH, PROMPTS

torch.set_num_threads(1)


@pytest.fixture(scope="package")
def corpus(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    engine = hunch.Engine(model, drafters=[], threads=1)
    answers = [engine.generate(prompt, max_tokens=ANSWER_LENGTH, **GREEDY).tokens for prompt in PROMPTS]
    (folder / "answers.jsonl").write_text("".join(map(corpus_line, PROMPTS, answers)))
    return folder
