import json
import os
import subprocess
from pathlib import Path

import pytest
from conftest import HUNCH, ROOT, hunch
from tokenizer_cases import MADE_UP, cases, write_made_up
from tokenizer_vs_llama import digest, hunch_answers

RECORD = json.loads((ROOT / "tests/data/tokenizer_digests.json").read_text())
SEPARATOR = b"\n__ggml_vocab_test__\n"
SHARED = ROOT.parent / "shared/data/tokenizers"
# The vocabularies that only llama.cpp's own source has are in its folder `models`.
FOLDERS = [SHARED, *map(Path, filter(None, [os.environ.get("LLAMA_CPP_MODELS")]))]


def real_vocabulary(name):
    for folder in FOLDERS:
        if (folder / f"{name}.gguf").exists():
            return folder / f"{name}.gguf"
    pytest.skip(f"{name}.gguf is absent; set LLAMA_CPP_MODELS to llama.cpp's folder `models`")


def tokenize(model, *args, **options):
    result = hunch("tokenize", "-m", model, *args, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def vocabulary(tmp_path_factory):
    return write_made_up("type-llama", tmp_path_factory.mktemp("vocabulary"))


@pytest.mark.parametrize("name", RECORD["digests"])
def test_generated_texts_get_the_answers_recorded_from_llama_cpp(name, tmp_path):
    file = write_made_up(name, tmp_path) if name in MADE_UP else real_vocabulary(name)
    assert digest(hunch_answers(file, cases(RECORD["texts"], RECORD["seed"]))) == RECORD["digests"][name]


def test_every_made_up_vocabulary_is_recorded():
    assert set(MADE_UP) <= set(RECORD["digests"])


@pytest.mark.parametrize("name", ["llama-bpe", "qwen2", "qwen35", "gemma-4"])
def test_the_vectors_of_large_vocabularies(name):
    file = real_vocabulary(f"ggml-vocab-{name}")
    texts = Path(f"{file}.inp").read_bytes().removesuffix(SEPARATOR).split(SEPARATOR)
    answers = hunch_answers(file, [(text, False, False) for text in texts])[2:]
    expected = Path(f"{file}.out").read_text().splitlines()
    assert [answer.split("|")[0].split() for answer in answers] == [line.split() for line in expected]


def test_pieces_stand_one_a_line_with_their_bytes_shown(tiny, tmp_path):
    (tmp_path / "text").write_bytes(b"a\r\n\x1b'\xc3\xa9")
    lines = tokenize(tiny, "-f", tmp_path / "text").splitlines()
    assert [line.split(" -> ")[1] for line in lines] == [
        "'a'",
        r"'\r'",
        r"'\n'",
        r"'\x1b'",
        r"'\''",
        r"'\xc3'",
        r"'\xa9'",
    ]


def test_flags_choose_bos_and_markers(vocabulary):
    def ids(*args):
        return json.loads(tokenize(vocabulary, "--ids", *args))

    assert ids("</s>") == [1, 2]
    assert ids("--no-bos", "</s>") == [2]
    assert 3 in ids("<|endoftext|>")
    assert 3 not in ids("--no-parse-special", "<|endoftext|>")
    assert ids("--no-bos", "") == []
    assert "two" in hunch("tokenize", "-m", vocabulary, "<s>a").stderr


def test_decoding_gives_back_a_files_bytes(vocabulary, tmp_path):
    content = b"\xef\xbb\xbfone\r\ntwo \xff\n"
    (tmp_path / "text").write_bytes(content)
    ids = tokenize(vocabulary, "--ids", "--no-bos", "-f", tmp_path / "text")
    assert subprocess.check_output([HUNCH, "tokenize", "-m", vocabulary, "--decode"], input=ids.encode()) == content
    assert tokenize(vocabulary, "--decode", "1 2") == "<s></s>"
    assert tokenize(vocabulary, "--decode", "--no-parse-special", "1,2") == ""


@pytest.mark.parametrize("ids, cause", [("[1, x]", "'x' is not one"), ("[99999999]", "outside the vocabulary")])
def test_bad_ids_are_named(vocabulary, ids, cause):
    result = hunch("tokenize", "-m", vocabulary, "--decode", ids)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr


def test_roles_and_the_stop_set(vocabulary):
    roles = json.loads(tokenize(vocabulary, "--roles"))
    assert (roles["bos"], roles["eos"], roles["unknown"], roles["mask"]) == (1, 2, 0, None)
    assert {roles["eos"], roles["fim_pad"]} < set(roles["stop"])


def test_a_models_template_gets_its_token_texts(smol, tmp_path):
    context = json.dumps({"messages": [{"role": "system", "content": "Hi"}]})
    assert hunch("template", "-m", smol, "-f", "-", input=context).stdout == "<|im_start|>system\nHi<|im_end|>\n"
    (tmp_path / "own").write_text("{{ eos_token }} {{ strftime_now('%A %Y') }}\n\n")
    flags = ["--chat-template-file", tmp_path / "own", "--now", "2026-01-31T09:30:00"]
    assert hunch("template", "-m", smol, *flags, "-f", "-", input="{}").stdout == "<|im_end|> Saturday 2026\n"
