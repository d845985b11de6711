"""The ids of what hunch converts, against those of Hugging Face's tokenizers."""

import base64
import functools
import json
import unicodedata
from pathlib import Path

import pytest
from conftest import ROOT, hunch, replies
from huggingface_hub import hf_hub_download
from test_tokenize import real_vocabulary
from tokenizer_cases import MARKERS, Case, Dice, byte_letters, cases
from tokenizer_vs_llama import hunch_answers
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers

import gguf

PATTERNS = json.loads((ROOT / "tests/hub/pre_tokenizers.json").read_text())
SENTENCES = [
    "भारत की राजधानी नई दिल्ली है। क़िला ज़रूर देखिए।",
    "தமிழ் ஒரு பழமையான மொழி. கொடு",
    "বাংলা আমার মাতৃভাষা, কোনো সন্দেহ নেই।",
    "ภาษาไทยเป็นภาษาที่มีวรรณยุกต์ น้ำ ພາສາລາວ",
    "Tiếng Việt 한국어 café Ångström ÉCOLE İstanbul ǅungla",
    "ПриветМир, ЁЛКА й ΟΔΟΣ Ἀθῆναι",
    "اَلْعَرَبِيَّةُ ﷺ שָׁלוֹם می\u200cخواهم",
    "がぎぐ ｶﾞｷﾞ 漢字\u3000ＡＢＣ①㈱ ﬁn ㋿ ＜s＞",
    "it'ſ DON'T 1234567 x²+½ \u0301ABC a\u0323\u0307\u0307\u0323 \U00010d50\U00010d70\U0001fae9",
    "<s> one<tool>  two\u3000<left> \n<right>\u00a0 three word, words _word (WORD) <|user|>\n hi\t\t\t\tgo",
    " [INST] Hello [/INST]Hi</s>[INST]  cafe\u0301<\u00e9> <e\u0301>  ",
]
ADDED = [
    *(AddedToken(text, special=True) for text in ["<unk>", "<s>", "</s>", "[INST]", "[/INST]", "<a><b>", "><a><b"]),
    *(AddedToken(text, normalized=False) for text in ["<think>", "<b><a>", "<a>", "|||", "\t\t"]),
    *(AddedToken(text, normalized=True) for text in ["<tool>", "<table>", "<e\u0301>", "▁▁"]),
    AddedToken("<|user|>", special=True, rstrip=True),
    AddedToken("<mask>", special=True, lstrip=True),
    AddedToken("<left>", lstrip=True, normalized=True),
    AddedToken("<right>", lstrip=True, rstrip=True, normalized=False),
    AddedToken("word", single_word=True, normalized=True),
]


@functools.cache
def texts(count=400):
    written = [unicodedata.normalize(form, text) for text in SENTENCES for form in ("NFC", "NFD")] + SENTENCES
    generated = [Case(case.text.decode(errors="ignore").encode(), *case[1:]) for case in cases(count, 3)]
    return [Case(text.encode(), True, True) for text in written] + generated


@functools.cache
def dense_model(by_bytes):
    """Trained on the texts without cutting them into words, so that nearly any wrong cut changes the ids."""
    tokenizer = Tokenizer(models.BPE())
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = as_bytes if by_bytes else pre_tokenizers.Metaspace(split=False)
    options = {"initial_alphabet": as_bytes.alphabet()} if by_bytes else {"limit_alphabet": 600}
    trainer = trainers.BpeTrainer(vocab_size=3000, max_token_length=6, show_progress=False, **options)
    corpus = [case.text.decode() for case in texts()]
    tokenizer.train_from_iterator(corpus + 3 * corpus[: 3 * len(SENTENCES)], trainer)
    model = json.loads(tokenizer.to_str())["model"]
    markers = {token.content for token in ADDED} - {"▁▁"} | set(MARKERS.split())
    merges = [tuple(pair) for pair in model["merges"] if not markers & {*pair, "".join(pair)}]
    return [token for token in model["vocab"] if token not in markers], merges


def build(steps=None, normalizer=None, *, by_bytes=True, without=(), **settings):
    tokens, merges = dense_model(by_bytes)
    if not by_bytes:
        tokens = [*tokens, *(f"<0x{byte:02X}>" for byte in range(256))]
    tokens = ["<unk>", "unmerged", *(token for token in tokens if token not in without)]
    merges = [pair for pair in merges if not set(without) & {*pair, "".join(pair)}]
    vocab = {token: index for index, token in enumerate(dict.fromkeys(tokens))}
    tokenizer = Tokenizer(models.BPE(vocab, merges, byte_fallback=not by_bytes, **settings))
    if isinstance(steps, str):
        described = json.loads(tokenizer.to_str())
        described["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": PATTERNS[steps]}
        tokenizer = Tokenizer.from_str(json.dumps(described))
    else:
        tokenizer.pre_tokenizer = steps
    tokenizer.normalizer = normalizer
    tokenizer.add_tokens(ADDED)
    return tokenizer


def save(tokenizer, folder, **settings):
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder


def ids_of(model, some_cases):
    return [[int(id) for id in line.split("|")[0].split()] for line in hunch_answers(model, some_cases)[2:]]


def expect_same_ids(tokenizer, model, some_cases=None):
    some_cases = some_cases or texts()
    for case, ids in zip(some_cases, ids_of(model, some_cases), strict=True):
        tokenizer.encode_special_tokens = not case.parse_special
        expected = tokenizer.encode(case.text.decode(), add_special_tokens=case.add_special)
        assert ids == expected.ids, (case, expected.tokens)


def pieces(tokenizer, folder, text):
    spellings = {id: spelling for spelling, id in tokenizer.get_vocab().items()}
    return [spellings[id] for id in ids_of(folder, [Case(text.encode(), False, True)])[0]]


@pytest.mark.parametrize("name", PATTERNS)
def test_each_pattern(name, tmp_path):
    tokenizer = build(name, normalizers.NFC() if name.startswith("qwen") else None)
    expect_same_ids(tokenizer, save(tokenizer, tmp_path))


NORMALIZERS = {
    "NFD": normalizers.NFD(),
    "NFKC": normalizers.NFKC(),
    "NFKD": normalizers.NFKD(),
    "Lowercase": normalizers.Lowercase(),
    "Strip": normalizers.Strip(),
    "several": normalizers.Sequence(
        [normalizers.Strip(left=False), normalizers.Replace("  ", ""), normalizers.Prepend("e"), normalizers.NFC()]
    ),
}


@pytest.mark.parametrize("name", NORMALIZERS)
def test_each_normalizer(name, tmp_path):
    tokenizer = build("gpt-4o", NORMALIZERS[name])
    expect_same_ids(tokenizer, save(tokenizer, tmp_path))


def marking(*first):
    return normalizers.Sequence([*first, normalizers.Replace(" ", "▁")])


def in_order(*steps):
    return pre_tokenizers.Sequence(list(steps))


LLAMA2 = {"normalizer": marking(normalizers.Prepend("▁")), "by_bytes": False}
MISTRAL = {"steps": pre_tokenizers.Metaspace(prepend_scheme="first", split=False), "by_bytes": False}
SHAPES = {
    "llama2": LLAMA2,
    "mistral": MISTRAL,
    "stripped-mistral": MISTRAL | {"normalizer": normalizers.Strip()},
    "gemma": {"steps": pre_tokenizers.Split(" ", "merged_with_previous"), "normalizer": marking(), "by_bytes": False},
    "metaspace-always": {"steps": pre_tokenizers.Metaspace(), "by_bytes": False, "ignore_merges": True},
    "metaspace-never": {"steps": pre_tokenizers.Metaspace(prepend_scheme="never"), "by_bytes": False},
    "digits-first": MISTRAL | {"steps": in_order(pre_tokenizers.Digits(True), MISTRAL["steps"])},
    "missing-fallback": MISTRAL | {"without": ("<0xE4>", "<0xF0>"), "unk_token": "<unk>", "fuse_unk": True},
    "missing-bytes": {"steps": "smollm", "without": ("Ą", "ð", "t")},
    "unknown-bytes": {"steps": "smollm", "without": ("Ą", "ð", "t"), "unk_token": "<unk>"},
    "prefix-space": {"steps": pre_tokenizers.ByteLevel(add_prefix_space=True)},
    "prefix-spaces": {"steps": in_order(pre_tokenizers.Punctuation(), pre_tokenizers.ByteLevel(add_prefix_space=True))},
}


@pytest.mark.parametrize("name", SHAPES)
def test_each_shape(name, tmp_path):
    tokenizer = build(**SHAPES[name])
    expect_same_ids(tokenizer, save(tokenizer, tmp_path))


@pytest.mark.parametrize("name", ["llama-bpe", "qwen2", "tekken", "gpt-4o"])
@pytest.mark.parametrize("ignore_merges", [False, True])
def test_the_file_says_whether_whole_words_skip_merging(name, ignore_merges, tmp_path):
    tokenizer = build(name, ignore_merges=ignore_merges)
    (tmp_path / "config.json").write_text('{"model_type": "llama"}')
    assert (pieces(tokenizer, save(tokenizer, tmp_path), "unmerged") == ["unmerged"]) == ignore_merges


@pytest.mark.parametrize("shape", [MISTRAL, {"steps": "tekken"}])
@pytest.mark.parametrize("template", ["$A", "<s> $A", "<s> $A </s>"])
def test_the_post_processor_adds_bos_and_eos(shape, template, tmp_path):
    tokenizer = build(**shape)
    named = [(text, tokenizer.token_to_id(text)) for text in ("<s>", "</s>")]
    tokenizer.post_processor = processors.TemplateProcessing(template, special_tokens=named)
    expect_same_ids(tokenizer, save(tokenizer, tmp_path, bos_token="<s>", add_bos_token=False), texts()[30:60])


def test_legacy_false_puts_the_leading_space_only_at_the_start(tmp_path):
    tokenizer = build(**LLAMA2)
    for legacy, spelled in [(True, "[INST]▁▁Hello"), (False, "[INST]▁Hello")]:
        assert "".join(pieces(tokenizer, save(tokenizer, tmp_path, legacy=legacy), "[INST] Hello")) == spelled
    expect_same_ids(build(**MISTRAL), tmp_path)
    (tmp_path / "config.json").write_text('{"model_type": "phi3"}')  # whose file transformers takes as it is
    expect_same_ids(tokenizer, tmp_path)


def test_the_settings_add_tokens_and_flags_and_names_set_none(tmp_path):
    folder = tmp_path / "phi-3"
    folder.mkdir()
    tokenizer = build("qwen2")
    listed = {
        tokenizer.token_to_id("<think>"): {"content": "<think>", "rstrip": True},
        tokenizer.get_vocab_size(): {"content": "<table2>", "normalized": False},
    }
    save(tokenizer, folder, added_tokens_decoder=listed)
    tokenizer.add_tokens([AddedToken("<table2>", normalized=False)])  # only so that `pieces` can spell it
    expected = ["<think>", "a", "<table2>", "</s>", "Ġ"]
    assert pieces(tokenizer, folder, "<think> a<table2></s> ") == expected


def test_every_end_token_ends_a_reply_and_plain_text_never_does(tmp_path):
    tokenizer = Tokenizer(models.BPE({text: id for id, text in enumerate(["<", "/", "s", ">", "</s>"])}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.add_special_tokens([f"<end{number}>" for number in range(6)])
    (save(tokenizer, tmp_path) / "generation_config.json").write_text('{"eos_token_id": [5, 6, 7, 8, 10]}')
    assert json.loads(hunch("tokenize", "-m", tmp_path, "--roles").stdout)["stop"] == [5, 6, 7, 8, 10]
    assert pieces(tokenizer, tmp_path, "</s>") == ["<", "/", "s", ">"]
    assert hunch("tokenize", "-m", tmp_path, "--decode", "--no-parse-special", "4").stdout == "</s>"


def joined_by_rank(word, ranks):
    """tiktoken's definition: a whole word, or else the neighbours that make the lowest rank, the leftmost first."""
    parts = [word] if word in ranks else list(word)
    while joins := [
        (ranks[a + b], at) for at, (a, b) in enumerate(zip(parts, parts[1:], strict=False)) if a + b in ranks
    ]:
        at = min(joins)[1]
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return [ranks[part] for part in parts]


def test_kimis_tiktoken_model(tmp_path):
    letters, dice = byte_letters(), Dice(4)
    # Ranks in no order of training, so that many tokens can be cut in two in several ways, and some in none.
    longer = [token for token in dense_model(True)[0] if len(token) > 1]
    longer += ["".join(dice.pick("ab") for _ in range(2 + dice.below(4))) for _ in range(40)]
    tokens = dict.fromkeys([*letters, *sorted(longer, key=lambda _: dice.below(1 << 30))])
    ranks = {token: rank for rank, token in enumerate(tokens)}
    lines = (f"{base64.b64encode(bytes(map(letters.index, token))).decode()} {rank}\n" for token, rank in ranks.items())
    (tmp_path / "tiktoken.model").write_text("".join(lines))
    bos, eos, end, think, reserved = range(len(ranks), len(ranks) + 5)
    added = {bos: "[BOS]", eos: "[EOS]", end: "<|im_end|>", think: "<think>"}
    settings = {
        "auto_map": {"AutoTokenizer": ["tokenization_kimi.TikTokenTokenizer", None]},
        "added_tokens_decoder": {id: {"content": text, "special": id != think} for id, text in added.items()},
        "bos_token": "[BOS]",
        "eos_token": "[EOS]",
    }
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))

    plain = [case.text.decode().replace("<", "") for case in texts()]
    plain += ["".join(dice.pick("ab") for _ in range(12)) for _ in range(100)]
    words = build("kimi-k2").pre_tokenizer.pre_tokenize_str
    for text, ids in zip(plain, ids_of(tmp_path, [Case(text.encode(), True, True) for text in plain]), strict=True):
        assert ids == [id for word, _ in words(text) for id in joined_by_rank(word, ranks)], text
    marked = Case(f"<think><|im_end|><|reserved_token_{reserved}|>".encode(), True, True)
    assert ids_of(tmp_path, [marked]) == [[think, end, reserved]]
    assert hunch_answers(tmp_path, [])[1].split() == [str(eos), str(end)]


def test_a_template_gets_no_bos_token_if_the_tokenizer_has_none(tmp_path):
    save(build("qwen2"), tmp_path, bos_token=None, chat_template="{{ bos_token }}hi")
    (tmp_path / "config.json").write_text('{"bos_token_id": 0}')
    assert hunch("template", "-m", tmp_path, "-f", "-", input="{}").stdout == "hi"


def test_a_chat_with_a_converted_model_is_normalized_and_stripped(smol, tmp_path):
    for name in ("config.json", "model.safetensors", "tokenizer_config.json"):
        (tmp_path / name).symlink_to(hf_hub_download(smol, name))
    tokenizer = Tokenizer.from_file(hf_hub_download(smol, "tokenizer.json"))
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.add_special_tokens([AddedToken("<|im_end|>", special=True, rstrip=True)])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    question = unicodedata.normalize("NFD", "Tiếng Việt 한국어 café")
    context = {"messages": [{"role": "user", "content": question}], "add_generation_prompt": True}
    prompt = hunch("template", "-m", tmp_path, "-f", "-", input=json.dumps(context)).stdout
    [reply] = replies(tmp_path, "-n", 1, "-t", 1, question)
    assert reply["timings"]["prompt_n"] == len(tokenizer.encode(prompt).ids)


@pytest.mark.parametrize("name", ["SmolLM2-135M-Instruct", "SmolLM3-3B"])
def test_real_tokenizers(name):
    files = ["config.json", "tokenizer_config.json", "tokenizer.json"]
    *_, file = (Path(hf_hub_download(f"HuggingFaceTB/{name}", each)) for each in files)
    # hunch takes `<|...|>` for a control token even where the file does not call it special.
    expect_same_ids(Tokenizer.from_file(str(file)), file.parent, [Case(*case[:2], True) for case in texts()])


def test_qwen2_composes_accents(tmp_path):
    fields = gguf.GGUFReader(real_vocabulary("ggml-vocab-qwen2")).fields
    tokens, merges = (fields[f"tokenizer.ggml.{key}"].contents() for key in ("tokens", "merges"))
    described = {
        "model": {"vocab": {text: id for id, text in enumerate(tokens)}, "merges": merges},
        "normalizer": {"type": "NFC"},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": PATTERNS["qwen2"]},
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(described))
    forms = [unicodedata.normalize(form, "Tiếng Việt 한국어 café").encode() for form in ("NFC", "NFD")]
    composed, decomposed = ids_of(tmp_path, [Case(text, False, True) for text in forms])
    assert (len(decomposed), decomposed) == (7, composed)
