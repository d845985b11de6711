import shutil
from pathlib import Path

import pytest
import torch

from hunch.train.flags import parse
from hunch.train.ranks import Ranks
from hunch.train.session import prepare

pytestmark = pytest.mark.long

SAMPLES = Path(__file__).parents[2] / "release/samples"
FLAGS = "--threads 1 --head-size 8 --heads 1 --ffn 32 --markov-rank 0 --vocabulary 32 --batch 32 --validations 1"
FLAGS += " --precision f32 --steps 4"


def test_a_stored_checkpoint_resumes_with_its_stored_features(tmp_path, caplog):
    caplog.set_level("INFO", "hunch")
    folder = shutil.copytree(SAMPLES / "training", tmp_path / "training")
    paths = [
        "-m",
        SAMPLES / "model.gguf",
        SAMPLES / "corpus",
        "-o",
        folder / "d.gguf",
        "--features",
        folder / "features",
    ]
    assert prepare(parse([*map(str, paths), *FLAGS.split()]), Ranks(torch.device("cpu"))).run()
    assert ("Resuming at step 2" in caplog.text, "Computing the features" in caplog.text) == (True, False)
