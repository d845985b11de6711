"""WordPiece and Unigram: converted ones against Hugging Face's tokenizers, and those of llama.cpp's files."""

import functools
import json
import struct
from collections import Counter

import pytest
from conftest import hunch
from test_tokenize import tokenize
from test_tokenize_converted import build, expect_same_ids, ids_of, in_order, pieces, save, texts
from tokenizer_cases import Case, Dice
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, processors

import gguf

BERT_MARKERS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
RULES = {
    "\t": " ",
    "\u3000": " ",
    "\x01": "",
    "＜": "<",
    "＞": ">",
    "ﬁ": "fi",
    "Ａ": "A",
    "e\u0301": "é",
    "ｶ": "カ",
    "ｶﾞ": "ガ",
    "²": "2",
}
MORE_TEXTS = ["", " ", "a" * 100, "a" * 101, "²\u0301 Ａ\u0301", "a▁b ▁a ##a", "x [SEP]y <mask>", "A Newword NEWWORD"]


def some_texts():
    # With markers read: where they are not, tokenizers' Unigram still spells one from its letters.
    return [Case(*case[:2], True) for case in texts(150)] + [Case(text.encode(), True, True) for text in MORE_TEXTS]


def character_map(rules):
    """SentencePiece's double array, with a block of 256 units for the children of each node."""
    units, replacements, blocks = [256 << 10, *[0] * 511], b"", {b"": 256}
    for text, replacement in rules.items():
        key = text.encode()
        for length in range(1, len(key) + 1):
            node = blocks[key[: length - 1]] ^ key[length - 1]
            if key[:length] not in blocks:
                blocks[key[:length]] = len(units)
                units[node] = (node ^ len(units)) << 10 | key[length - 1]
                units += [0] * 256
        units[node] |= 1 << 8
        units[blocks[key]] = 1 << 31 | len(replacements)
        replacements += replacement.encode() + b"\0"
    return struct.pack(f"<I{len(units)}I", 4 * len(units), *units) + replacements


@functools.cache
def common_parts():
    """Enough of the texts' parts that most words have several spellings, and some have none."""
    words = [word for case in some_texts() for word in f"{case.text.decode()} {case.text.decode().lower()}".split()]
    parts = [Counter(word[at : at + size] for word in words for at in range(len(word))) for size in (1, 3)]
    return list(dict.fromkeys(part for counts in parts for part, _ in counts.most_common(700) if "<" not in part[:-1]))


def word_list():
    return list(
        dict.fromkeys([*BERT_MARKERS, "▁", "##▁", "##▁b", *common_parts(), *("##" + p for p in common_parts())])
    )


def word_piece(**normalizer):
    tokenizer = Tokenizer(models.WordPiece({text: id for id, text in enumerate(word_list())}, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(**normalizer)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.add_special_tokens(BERT_MARKERS)
    return tokenizer


def unigram(*more_normalizers, steps=None):
    dice = Dice(1)
    parts = dict.fromkeys(["▁", *common_parts(), *("▁" + part for part in common_parts()[::2])])
    # Few distinct scores, so that there are ties.
    scored = [("<s>", 0), ("<pad>", 0), ("</s>", 0), ("<unk>", 0), *((part, -1 - dice.below(8) / 2) for part in parts)]
    tokenizer = Tokenizer(models.Unigram(scored, unk_id=3))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Precompiled(character_map(RULES)), *more_normalizers])
    tokenizer.pre_tokenizer = steps or in_order(pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace())
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    tokenizer.add_special_tokens(["<s>", "<pad>", "</s>", "<unk>", AddedToken("<mask>", lstrip=True)])
    return tokenizer


KINDS = {
    "uncased": word_piece,
    "cased": lambda: word_piece(lowercase=False),
    "with-accents": lambda: word_piece(strip_accents=False),
    "uncleaned": lambda: word_piece(clean_text=False, handle_chinese_chars=False),
    "xlm-roberta": unigram,
    "space-runs": lambda: unigram(
        normalizers.Strip(left=False), normalizers.Replace(Regex(" {2,}"), "▁"), steps=pre_tokenizers.Metaspace()
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind(kind, tmp_path):
    tokenizer = KINDS[kind]()
    tokenizer.add_tokens(["newword"])
    # The table has spare rows, and the ids of another vocabulary.
    config = {"vocab_size": tokenizer.get_vocab_size() + 35, "bos_token_id": 7, "eos_token_id": 8}
    (tmp_path / "config.json").write_text(json.dumps(config))
    expect_same_ids(tokenizer, save(tokenizer, tmp_path), some_texts())


@pytest.mark.parametrize(("start", "line_end", "lowers"), [("", "\n", True), ("\ufeff", "\r\n", False)])
def test_a_folder_with_only_vocab_txt(start, line_end, lowers, tmp_path):
    (tmp_path / "vocab.txt").write_bytes((start + line_end.join(word_list())).encode())
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": lowers}))
    expect_same_ids(word_piece(lowercase=lowers), tmp_path, some_texts())
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "BertJapaneseTokenizer"}')
    assert "BertJapaneseTokenizer" in hunch("tokenize", "-m", tmp_path, "a").stderr


def test_the_settings_of_transformers_and_of_sentence_transformers_lower_the_case(tmp_path):
    expect_same_ids(word_piece(), save(word_piece(lowercase=False), tmp_path, do_lower_case=True), some_texts())
    tokenizer = unigram()
    (save(tokenizer, tmp_path) / "sentence_bert_config.json").write_text('{"do_lower_case": true}')
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Lowercase(), normalizers.Precompiled(character_map(RULES))]
    )
    expect_same_ids(tokenizer, tmp_path, some_texts())


def test_the_post_processor_ends_a_text_with_its_own_token(tmp_path):
    tokenizer = build("qwen2")
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_end|>"])
    named = [("<|endoftext|>", tokenizer.token_to_id("<|endoftext|>"))]
    template = processors.TemplateProcessing("$A <|endoftext|>", special_tokens=named)
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    expect_same_ids(tokenizer, save(tokenizer, tmp_path, eos_token="<|im_end|>", bos_token=None), texts()[:5])


def test_scores_keep_their_precision(tmp_path):
    tokenizer = Tokenizer(models.Unigram([("<unk>", 0), ("▁", -1), ("a", -1), ("▁a", -2.000000001)], unk_id=0))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    assert pieces(tokenizer, save(tokenizer, tmp_path), "a") == tokenizer.encode("a").tokens == ["▁", "a"]


@pytest.mark.parametrize("make", [word_piece, unigram])
def test_broken_bytes_a_huge_word_and_markers_as_text(make, tmp_path):
    tokenizer = make()
    broken, huge, markers = b"a\xff b\xe2\x82 \xc0\x80\xf0\x9f", b"ab" * 50_000, b"<s></s>[CLS][SEP]"
    got = ids_of(save(tokenizer, tmp_path), [Case(text, False, False) for text in (broken, huge, markers)])
    for text, ids in zip((broken, huge), got, strict=False):
        assert ids == tokenizer.encode(text.decode(errors="replace"), add_special_tokens=False).ids
    assert not set(got[2]) & set(tokenizer.encode("").ids)


def write_vocabulary(file, kind, tokens, **keys):
    """As llama.cpp's converter does. A token in brackets is a control token."""
    writer = gguf.GGUFWriter(file, "bert")
    writer.add_tokenizer_model(kind)
    writer.add_token_list(list(tokens))
    writer.add_token_types([3 if token[0] in "[<" else 1 for token in tokens])
    for name, value in keys.items():
        add = {bool: writer.add_bool, int: writer.add_uint32}.get(type(value), writer.add_array)
        add(f"tokenizer.ggml.{name}", value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return file


def spelled(file, tokens, text):
    return " ".join(list(tokens)[id] for id in ids_of(file, [Case(text.encode(), True, True)])[0])


def test_llama_cpps_type_bert(tmp_path):
    tokens = [*BERT_MARKERS, "▁the", "▁cafe", "▁café", "▁ca", "s", "▁,", "▁\u1112", "\u1161", "\u11ab"]
    ids = {"unknown_token_id": 1, "cls_token_id": 2, "seperator_token_id": 3}
    file = write_vocabulary(tmp_path / "uncased.gguf", "bert", tokens, **ids)
    assert spelled(file, tokens, "The Cafés,cat[MASK]") == "[CLS] ▁the ▁cafe s ▁, [UNK] [MASK] [SEP]"
    assert spelled(file, tokens, "한") == "[CLS] ▁\u1112 \u1161 \u11ab [SEP]"
    assert tokenize(file, "--decode", "--no-parse-special", "2 5 6 9 10 3") == "the cafes,"
    file = write_vocabulary(tmp_path / "accents.gguf", "bert", tokens, **ids, **{"normalizer.strip_accents": False})
    assert spelled(file, tokens, "Café") == "[CLS] ▁café [SEP]"
    tokens.append("▁The")  # which shows that the model tells cases apart
    file = write_vocabulary(tmp_path / "cased.gguf", "bert", tokens, **ids)
    assert spelled(file, tokens, "The café") == "[CLS] ▁The ▁café [SEP]"


SCORES = {"<s>": 0, "</s>": 0, "<unk>": 0, "▁": -2, "▁f": -3, "in": -3, "▁fi": -4, "n": -3, "ガ": -5, "カ": -5}


def write_t5(file, charsmap, **keys):
    scores = [float(score) for score in SCORES.values()]
    return write_vocabulary(file, "t5", SCORES, scores=scores, precompiled_charsmap=charsmap, **keys)


def test_llama_cpps_type_t5(tmp_path):
    keys = {"bos_token_id": 0, "add_bos_token": True, "remove_extra_whitespaces": True}
    file = write_t5(tmp_path / "joined.gguf", character_map(RULES), **keys)
    assert spelled(file, SCORES, " ﬁn\t ｶﾞxyｶ ") == "<s> ▁f in ▁ ガ <unk> カ </s>"
    file = write_t5(tmp_path / "spaced.gguf", character_map(RULES), add_space_prefix=True)
    assert spelled(file, SCORES, "fin\t n") == "▁f in ▁ ▁ n </s>"
    assert tokenize(file, "--decode", "--no-parse-special", "4 5 3 7 1") == "fin n"


GOOD_MAP = character_map({"a": "b"})
DAMAGED_MAPS = {
    "short": GOOD_MAP[:3],
    "cut": GOOD_MAP[:1000],
    "unended": GOOD_MAP[:-1],
    "no-replacements": GOOD_MAP[:-2],
    "long-replacement": character_map({"a": "b" * 257}),
    "value-outside": struct.pack("<I", 2048) + GOOD_MAP[4 : 4 + 2048] + b"b\0",
}


@pytest.mark.parametrize("name", DAMAGED_MAPS)
def test_a_damaged_character_map_is_refused(name, tmp_path):
    result = hunch("tokenize", "-m", write_t5(tmp_path / "damaged.gguf", DAMAGED_MAPS[name]), "a")
    assert (result.returncode, "precompiled_charsmap is damaged" in result.stderr) == (4, True)
