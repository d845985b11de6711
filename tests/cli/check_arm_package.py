"""The tarball for 64-bit Arm, under qemu-user, against this machine's program. `./dev arm-package` makes and checks it.

Its name keeps it out of the default suite. An emulated token of a real model takes about a second, so texts are short.
"""

import filecmp
import json
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from bundle import RUNTIME
from conftest import HUNCH, ROOT, expect_fetched, hunch
from elftools.elf.elffile import ELFFile
from family_cases import CASES as FAMILIES
from PIL import Image
from seeded_checkpoint import TEXT, VOCABULARY, seeded_tensors, ungrouped, write_checkpoint
from seers import tiny_seer
from servers import PATIENCE, RealServer
from stages import Stage
from vision_cases import SEERS, picture

SAMPLE = ROOT / "tests/release/samples/model.gguf"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
CPUS = {"neon-i8mm": "max,sve=off,pauth=off", "neon": "cortex-a76", "scalar": "cortex-a53"}  # by their best kernels
GREEDY = ("--temp", 0)
SEEDED = ("--seed", 2, "--temp", 1.3, "--top-k", 0, "--top-p", 0.98, "--min-p", 0, "--repeat-penalty", 1.2)
PLAIN = ("--drafters", "none")


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    subprocess.run(["tar", "-xf", ROOT / "dist/hunch-linux-aarch64.tar.gz", "-C", folder], check=True)
    return folder / "hunch"


@pytest.fixture(scope="module")
def arm(tree, tmp_path_factory):
    """By kernels, a program that runs the tarball's on such a CPU, with only the C and C++ runtimes."""
    root = tmp_path_factory.mktemp("runtimes")
    (root / "lib").mkdir()
    for file in Path("/usr/aarch64-linux-gnu/lib").iterdir():
        if RUNTIME.fullmatch(file.name):
            shutil.copy(file, root / "lib")
    # qemu falls back on this machine's files, which may include Arm libraries. These hide them.
    for name in ("etc/ld.so.cache", "lib/aarch64-linux-gnu", "usr/lib/aarch64-linux-gnu"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    for kernels, cpu in CPUS.items():
        command = shlex.join(["qemu-aarch64", "-cpu", cpu, "-L", str(root), str(tree / "bin/hunch")])
        (root / kernels).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (root / kernels).chmod(0o755)
    return {kernels: root / kernels for kernels in CPUS}


def output(program, *args):
    command = [program, *map(str, args)]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", timeout=PATIENCE)
    assert result.returncode == 0, result.stderr
    return result.stdout


def reply(program, model, *args, top=VOCABULARY):
    flags = ("--json", "--top-logprobs", top, "-t", 1, "--cold")
    return json.loads(output(program, "run", "-m", model, *flags, *args))


def bits(answer):
    """The log-probabilities are printed with all their digits."""
    assert answer["top_logprobs"]
    return answer["prompt_ids"], answer["ids"], answer["top_logprobs"]


def converted_alike(program, source, folder, tensor_type):
    """Converts on both processors, and returns the model's file."""
    for name, each in (("here", HUNCH), ("arm", program)):
        (folder / name).mkdir()
        output(each, "convert", source, "-o", folder / name / "m.gguf", "--type", tensor_type)
    for file in (folder / "here").iterdir():
        assert filecmp.cmp(file, folder / "arm" / file.name, shallow=False), file.name
    return folder / "arm/m.gguf"


def test_the_tarball_has_its_manual_and_notices(tree):
    assert (tree / "share/man/man1/hunch.1").read_text() == output(HUNCH, "manual")
    assert (tree / "share/bash-completion/completions/hunch.bash").read_text() == output(HUNCH, "completions", "bash")
    notices = (tree / "share/doc/hunch/THIRD-PARTY-NOTICES.txt").read_text()
    for words in ("\ngrpc ", "\nopenssl ", "\nlibjpeg-turbo ", "\nboost", "TERMS AND CONDITIONS FOR USE, REPRODUCTION"):
        assert words in notices


def test_every_file_loads_with_pages_of_64_kibibytes(tree):
    """Kernels for Arm have pages of 4, 16 or 64 KiB."""
    for file in [tree / "bin/hunch", *tree.rglob("*.so*")]:
        with file.open("rb") as stream:
            for segment in ELFFile(stream).iter_segments("PT_LOAD"):
                assert (segment["p_vaddr"] - segment["p_offset"]) % 65536 == 0 == segment["p_align"] % 65536, file


@pytest.mark.parametrize("kernels", CPUS)
def test_each_cpu_gets_its_kernels(arm, kernels):
    assert f"own {kernels} kernels" in output(arm[kernels], "info", "--devices")


@pytest.fixture(scope="module")
def real(arm, smol, tmp_path_factory):
    return converted_alike(arm["neon"], smol, tmp_path_factory.mktemp("real"), "q8_0")


@pytest.mark.parametrize("sampling", [GREEDY, SEEDED], ids=["greedy", "seeded"])
@pytest.mark.parametrize("kernels", ["neon-i8mm", "neon"])
def test_a_real_model_speculates_to_the_same_bits(arm, real, tmp_path, kernels, sampling):
    question = ("--raw", "-n", 8, *sampling, "The sky is blue because")
    expected = reply(HUNCH, real, *PLAIN, *question, top=1024)
    (tmp_path / "prediction").write_text(expected["text"])
    drafts = ("--prediction", tmp_path / "prediction", "--tree-size", 3)
    answer = reply(arm[kernels], real, *drafts, "-t", 2, *question, top=1024)
    assert bits(answer) == bits(expected)
    assert answer["timings"]["passes"] < len(answer["ids"])


def test_a_real_model_gives_the_same_bits_on_the_portable_kernels(arm, real):
    question = ("--raw", "-n", 2, *SEEDED, *PLAIN, "The sky")
    assert bits(reply(arm["scalar"], real, *question, top=1024)) == bits(reply(HUNCH, real, *question, top=1024))


def test_a_real_embedder_gives_the_same_vectors(arm):
    arguments = ("embed", EMBEDDER, "-t", 1, "A cat purrs.", "Café 東京")
    expected = hunch(*arguments)
    expect_fetched(EMBEDDER, expected)
    assert len(expected.stdout.splitlines()) == 2
    assert output(arm["neon-i8mm"], *arguments) == expected.stdout


def recorded(family):
    return json.loads((ROOT / f"tests/data/families/{family}.json").read_text())


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_converts_and_runs_alike(arm, tmp_path, family):
    case = recorded(family)
    tensors = seeded_tensors(case["config"], ungrouped(case["tensors"]))
    checkpoint = write_checkpoint(tmp_path / "checkpoint", case["config"], tensors, case["wrapper"])
    model = converted_alike(arm["neon"], checkpoint, tmp_path, "q8_0")
    question = ("--raw", "-n", 4, *SEEDED, bytes(TEXT[:24]).decode())
    expected = reply(HUNCH, model, *PLAIN, *question)
    assert bits(reply(arm["neon-i8mm"], model, "--tree-size", 3, *question)) == bits(expected)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """A checkpoint of one layer, whose rows hold the super-blocks of K-quants."""
    case = recorded("qwen3")
    config = case["config"] | {"hidden_size": 256, "num_hidden_layers": 1, "max_position_embeddings": 512}
    config |= {"intermediate_size": 256, "num_attention_heads": 8, "num_key_value_heads": 8}
    shapes = {
        name: [256 if size in (64, 96, 128) else size for size in shape]
        for name, shape in ungrouped(case["tensors"]).items()
        if ".1." not in name
    }
    return write_checkpoint(tmp_path_factory.mktemp("wide"), config, seeded_tensors(config, shapes))


@pytest.mark.parametrize("tensor_type", ["f32", "f16", "bf16", "q6_k", "q4_k_m", "q4_0"])
def test_each_type_converts_and_runs_alike(arm, wide, tmp_path, tensor_type):
    model = converted_alike(arm["neon"], wide, tmp_path, tensor_type)
    question = ("--raw", "-n", 3, *SEEDED, "Hello")
    expected = bits(reply(HUNCH, model, *question))
    for program in arm.values():
        assert bits(reply(program, model, *question)) == expected


@pytest.mark.parametrize("cache", ["f16", "q8_0", "q4_0"])
def test_attention_over_two_chunks_gives_the_same_bits(arm, wide, cache):
    question = ("--raw", "-n", 4, *SEEDED, "-ctk", cache, "-ctv", cache, (4 * bytes(TEXT).decode())[:270])
    assert bits(reply(arm["neon"], wide, *question)) == bits(reply(HUNCH, wide, *question))


def looked_at(program, model, *files):
    images = [word for file in files for word in ("--image", file)]
    return bits(reply(program, model, *images, "-n", 1, *GREEDY, "What is this?"))


@pytest.mark.parametrize("family", SEERS)
def test_each_image_encoder_converts_and_runs_alike(arm, tmp_path, family):
    model = converted_alike(arm["neon"], tiny_seer(tmp_path / "checkpoint", family), tmp_path, "f16")
    Image.fromarray(picture(75, 41)).save(file := tmp_path / "picture.png")
    assert looked_at(arm["neon-i8mm"], model, file) == looked_at(HUNCH, model, file)


@pytest.fixture(scope="module")
def seer(tmp_path_factory):
    """It notices the least change to one pixel, so its output stands for the decoded picture."""
    folder = tmp_path_factory.mktemp("seer")
    output(HUNCH, "convert", tiny_seer(folder, "qwen35"), "-o", folder / "m.gguf", "--type", "f32")
    pixels = picture(45, 37)
    Image.fromarray(pixels).save(folder / "a.png")
    pixels[20, 20, 0] ^= 1
    Image.fromarray(pixels).save(folder / "b.png")
    assert looked_at(HUNCH, folder / "m.gguf", folder / "a.png") != looked_at(
        HUNCH, folder / "m.gguf", folder / "b.png"
    )
    return folder / "m.gguf"


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("444.jpg", "RGB", {"subsampling": 0, "quality": 100}),
        ("422.jpg", "RGB", {"subsampling": 1}),
        ("420.jpg", "RGB", {"subsampling": 2}),
        ("coarse.jpg", "RGB", {"quality": 3}),
        ("progressive.jpg", "RGB", {"progressive": True}),
        ("grey.jpg", "L", {}),
        ("inks.jpg", "CMYK", {}),
        ("lossy.webp", "RGB", {"quality": 40}),
        ("transparent.webp", "RGBA", {}),
        ("lossless.webp", "RGBA", {"lossless": True}),
        ("transparent.png", "RGBA", {}),
        ("palette.gif", "P", {}),
    ],
)
def test_pictures_decode_alike(arm, seer, tmp_path, name, mode, options):
    """The libraries have code of their own for each processor. Saturated noise takes it to its limits."""
    noise = 255 * np.random.RandomState(0).randint(0, 2, (37, 45, 3)).astype(np.uint8)
    files = [tmp_path / f"{kind}-{name}" for kind in ("waves", "noise")]
    for file, pixels in zip(files, (picture(45, 37), noise), strict=True):
        image = Image.fromarray(pixels).convert(mode)
        if mode == "RGBA":
            image.putalpha(Image.fromarray(picture(37, 45)[..., 0].T))
        image.save(file, **options)
    assert looked_at(arm["neon"], seer, *files) == looked_at(HUNCH, seer, *files)


def test_a_server_keeps_to_the_same_schema(arm):
    """The bias asks for the least number allowed, which must not depend on the digits of a long double."""
    schema = {"type": "integer", "exclusiveMinimum": 1e21, "maximum": 2e21}
    body = {"prompt": "n", "n_predict": 22, "temperature": 0, "json_schema": schema}
    body["logit_bias"] = [[ord("0") + digit, 100 - 10 * digit] for digit in range(10)]
    numbers = []
    for program in (HUNCH, arm["neon"]):
        with RealServer(program, "-m", SAMPLE, "-t", 1, "--cold") as server:
            numbers.append(int(server.json("/completion", body)["content"]))
            assert server.stop() == 0, server.log()
    assert numbers == 2 * [10**21 + 64]


def test_an_arm_stage_runs_layers_of_a_real_model_for_this_machine(arm, real, monkeypatch):
    question = ("--raw", "-n", 6, *SEEDED, "The sky is blue because")
    monkeypatch.setattr("stages.HUNCH", arm["neon-i8mm"])
    with Stage(real, "--secure") as stage:
        answer = reply(HUNCH, real, "--stage", stage.join, "--layers", "27,3", *question, top=1024)
    assert bits(answer) == bits(reply(HUNCH, real, *PLAIN, *question, top=1024))
