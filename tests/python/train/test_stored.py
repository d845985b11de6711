import shutil
from pathlib import Path

import pytest
import torch

import gguf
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


def converted_as(version, folder):
    """The sample's weights, as that version of the converter would mark them."""
    reader, file = gguf.GGUFReader(SAMPLES / "model.gguf"), folder / f"v{version}.gguf"
    writer = gguf.GGUFWriter(file, reader.fields["general.architecture"].contents())
    for key, field in reader.fields.items():
        if not key.startswith(("GGUF.", "hunch.")) and key != "general.architecture" and field.contents() != []:
            writer.add_key_value(key, field.contents(), *field.types)
    writer.add_uint32("hunch.converter_version", version)
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return file


@pytest.mark.parametrize("has_features", [True, False])
def test_a_run_resumes_privately_after_its_model_is_converted_again(tmp_path, caplog, has_features):
    caplog.set_level("INFO", "hunch")
    folder = shutil.copytree(SAMPLES / "training", tmp_path / "training")
    if not has_features:
        shutil.rmtree(folder / "features")
    paths = ["-m", converted_as(2, tmp_path), SAMPLES / "corpus", "-o", folder / "d.gguf"]
    job = parse([*map(str, paths), "--features", str(folder / "features"), *FLAGS.split()])
    assert not prepare(job, Ranks(torch.device("cpu"))).run(wants_to_stop=lambda: True)
    assert ("Resuming at step 2" in caplog.text, "Computing the features" in caplog.text) == (True, not has_features)
    private = [folder / "d.gguf.checkpoint", *(folder / "features").rglob("*")]
    assert [path for path in private if path.stat().st_mode & 0o077] == []
