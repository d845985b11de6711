import numpy as np
import torch

import hunch
from hunch.train.flags import parse
from hunch.train.ranks import Ranks
from hunch.train.session import prepare

from ..support import GREEDY

PROMPTS = np.random.default_rng(0).integers(256, size=(12, 8)).tolist()
ANSWER_LENGTH = 41  # the token that the prompt's pass gives, and then 40
SMALL = "--threads 1 --head-size 32 --ffn 128 --markov-rank 32 --batch 128 --validations 1 --learning-rate 0.01"
SMALL += " --precision f32"  # so that the floors do not depend on the CPU


def arguments(model, corpus, output, flags):
    return ["-m", str(model.path), str(corpus), "-o", str(output), *SMALL.split(), *flags.split()]


def prepared(model, corpus, output, flags):
    return prepare(parse(arguments(model, corpus, output, flags)), Ranks(torch.device("cpu")))


def tokens_a_pass(model, drafter, texts, tree=hunch.PlainTree(budget=4, top_k=1)):  # noqa: B008
    """In the engine, on the prompts of some texts. The first token of a reply is no drafter's work."""
    engine = hunch.Engine(model, draft=drafter, plain_tree=tree, threads=1)
    replies = [engine.generate(text.tokens[: text.prompt_length], max_tokens=ANSWER_LENGTH, **GREEDY) for text in texts]
    return sum(each.timings.predicted_n - 1 for each in replies) / sum(each.timings.passes - 1 for each in replies)
