"""Seeded texts and made-up vocabularies on which tokenizers are likely to differ."""

import functools
import random
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

T = TypeVar("T")

PRE_TOKENIZERS = """default falcon gpt-2 phi-2 mpt olmo jais exaone4 gigachat a.x-4.0 mellum modern-bert roberta-bpe
jina-es jina-de jina-v1-en jina-v2-es jina-v2-de jina-v2-code trillion granite-docling starcoder refact codeshell exaone
minerva-7b mellum2 smollm command-r llama-bpe llama3 llama-v3 pixtral lfm2 falcon3 falcon-h1 midm-2.0 jina-v5-nano dbrx
smaug-bpe chatglm-bpe glm4 glm5 minicpm5 qwen2 deepseek-r1-qwen kormo f2llmv2 hunyuan solar-open grok-2 bailingmoe
bailingmoe2 llada-moe stablelm2 megrez laguna qwen35 seed-coder ufakzeka tekken gpt-4o llama4 kanana2 talkie minimax-m2
deepseek-v3 hunyuan-dense hy_v4 joyai-llm spark2_5 deepseek-coder deepseek-llm bloom gpt3-finnish poro-chat viking
domyn-edge k2-horizon tekken-num3 inkling2 granite-embed-multi-97m afmoe chameleon cohere2moe exaone-moe flint jais-2
kimi-k2 nemotron-3.5-embed superbpe tiny_aya youtu zonos3"""
CHARACTER_PRE_TOKENIZERS = ["granite-embed-multi-311m", "sarvam-moe", "domyn-small"]
MADE_UP = [
    *PRE_TOKENIZERS.split(),
    *CHARACTER_PRE_TOKENIZERS,
    "type-gemma4",
    "type-gemma4-first",
    "type-llama",
    "type-llama-phi3",
]

# Real vocabularies' markers, several candidates for some roles, and equally long ones that overlap.
MARKERS = """<unk> <s> </s> <|endoftext|> <|im_start|> <|im_end|> <|eot_id|> <|end_of_text|> <|begin_of_text|> <|end|>
<|user|> <|call|> <|return|> <|start|> <|fim_prefix|> <fim_prefix> <PRE> <|fim_pad|> <PAD> <reponame> <mask> <bos> <eos>
<turn|> <|turn> <think> <table> <｜begin▁of▁sentence｜> <|User|> <a><b> <b><a> ><a><b <a> ||| |> <|
<|eot|> <|plamo:fim_prefix|>"""
WORDS = """the The THE and of a I it is HTTPServerName iPhone ÉCOLE naïve Straße don't DON'T 's 'S 't 're 'Re 've 'm
'll 'LL 'd ' '' 3.14 1000000 42 x=y+1; foo_bar() ... ?! http://a.b/c ~~ `a` $5 // 水 你好 こんにちは 한국어 привет
नमस्ते مرحبا ไทย 👨‍👩‍👧 🇫🇷 ❤️ ½ ² ▁ ▁▁ 。 ， … ‘a’ Ａｚ！ की தமிழ் বাংলা น้ำ 1234567 می\u200cخواهم
\u0301ABC E\u0301COLE"""
WHITESPACE = "        \n\n\n\t\r\v\f\x85\xa0\u1680\u2003\u2028\u202f\u3000\x1c\u200b\ufeff"
SCRIPTS = [
    *[(0x20, 0x7E), (0x61, 0x7A), (0x41, 0x5A), (0x30, 0x39), (0x21, 0x2F), (0, 0x1F), (0x7F, 0x2FF), (0x300, 0x36F)],
    *[(0x370, 0x58F), (0x600, 0x6FF), (0x7F0, 0x97F), (0xE00, 0xE7F), (0x1C80, 0x218F), (0x3000, 0x3105)],
    *[(0x4DF0, 0x4E80), (0x9F90, 0x9FB0), (0xAB60, 0xAC40), (0xD7A0, 0xE010), (0xFB00, 0xFFFF), (0x1F300, 0x1FAFF)],
    *[(0x80, 0xFFFF), (0x10000, 0x1FFFF), (0x10000, 0x10FFFF)],
]
BROKEN = [b"\xff", b"\x80", b"\xc3", b"\xe6\xb0", b"\xf0\x9f", b"\xf0\x9f\x98", b"\xc1\x81", b"\xe0\x80\xa7", b"\xf8"]
BROKEN += [b"\xf0\x80\x81\x81", b"\xf4\x90\x80\x80"]


class Case(NamedTuple):
    text: bytes
    add_special: bool
    parse_special: bool


class Dice:
    """Uses only `random()`, the one method whose results Python promises to keep."""

    def __init__(self, seed: int) -> None:
        self.source = random.Random(seed)

    def below(self, count: int) -> int:
        return int(self.source.random() * count)

    def pick(self, items: Sequence[T]) -> T:
        return items[self.below(len(items))]


def snippet(dice: Dice, words: list[str], markers: list[str]) -> bytes:
    kind = dice.below(20)
    if kind < 6:
        text = dice.pick(["", " "]) + dice.pick(words)
    elif kind < 10:
        text = "".join(dice.pick(WHITESPACE) * dice.pick([1, 1, 1, 2, 5, 33]) for _ in range(1 + dice.below(2)))
    elif kind < 16:
        first, last = dice.pick(SCRIPTS)
        text = "".join(chr(first + dice.below(last + 1 - first)) for _ in range(1 + dice.below(5)))
    elif kind < 18:
        text = dice.pick(markers)[dice.pick([0, 0, 0, 1, 3]) :]
    else:
        return dice.pick(BROKEN) if kind == 18 else bytes([dice.below(256)])
    return text.encode(errors="surrogatepass")


@functools.cache
def cases(count: int, seed: int) -> list[Case]:
    dice, words, markers = Dice(seed), WORDS.split(), MARKERS.split()
    made: list[Case] = []
    while len(made) < count:
        text = b"".join(snippet(dice, words, markers) for _ in range(dice.below(14)))
        made.append(Case(text, dice.below(2) == 0, dice.below(3) > 0))
    return made


def byte_letters() -> list[str]:
    printable = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
    spare = iter(range(0x100, 0x200))
    return [chr(byte if byte in printable else next(spare)) for byte in range(256)]


@functools.cache
def dense_merges(by_bytes: bool) -> tuple[list[str], list[str]]:
    """Tokens and merges that join whatever the texts put side by side, so that a wrong split changes the ids."""
    dice, letters = Dice(1), byte_letters()
    texts = [case.text for case in cases(1500, 0)]
    if by_bytes:
        spelled = ["".join(letters[byte] for byte in text) for text in texts]
        tokens = dict.fromkeys(letters)
    else:
        spelled = [text.decode(errors="ignore").replace(" ", "▁").replace("\0", "") for text in texts]
        tokens = dict.fromkeys([*(f"<0x{byte:02X}>" for byte in range(256)), "▁", *map(chr, range(0x21, 0x250))])
    merges: dict[str, None] = {}
    for _ in range(20000):
        text = dice.pick(spelled)
        middle = dice.below(len(text))
        left, right = text[max(middle - dice.pick([1, 1, 2]), 0) : middle], text[middle : middle + dice.pick([1, 1, 2])]
        if left and right:
            merges[f"{left} {right}"] = None
            if dice.below(20) > 0:  # some results are no tokens
                tokens[left + right] = None
    return [token for token in tokens if token not in MARKERS.split()], list(merges)


def gguf_string(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


def gguf_entries(values: dict[str, str | list[str] | list[int]]) -> Iterator[bytes]:
    string, array, int32 = 8, 9, 5
    for key, value in values.items():
        yield gguf_string(key)
        if isinstance(value, str):
            yield struct.pack("<I", string) + gguf_string(value)
        else:
            yield struct.pack("<IIQ", array, string if isinstance(value[0], str) else int32, len(value))
            yield from (gguf_string(item) if isinstance(item, str) else struct.pack("<i", item) for item in value)


def write_made_up(name: str, folder: Path) -> Path:
    """Writes the vocabulary-only GGUF file for one name of MADE_UP."""
    kind = name.split("-")[1] if name.startswith("type-") else "gpt2"
    plain, merges = dense_merges(kind == "gpt2" and name not in CHARACTER_PRE_TOKENIZERS)
    markers = MARKERS.split()
    unknown, control, user_defined, byte = 2, 3, 4, 6
    types = [unknown, *(control if index % 3 else user_defined for index in range(1, len(markers)))]
    types += [byte if token.startswith("<0x") and len(token) == 6 else 1 for token in plain]
    dice = Dice(2)
    values: dict[str, str | list[str] | list[int]] = {
        "general.architecture": "llama",
        "general.name": name,
        "tokenizer.ggml.model": kind,
        "tokenizer.ggml.tokens": markers + plain,
        "tokenizer.ggml.token_type": types,
    }
    if kind == "llama":
        values["tokenizer.ggml.scores"] = [dice.below(200) - 150 for _ in types]  # with many ties
    else:
        values |= {"tokenizer.ggml.merges": merges, "tokenizer.ggml.pre": name}
    if name.endswith("-first"):
        values["tokenizer.ggml.metaspace.prepend_scheme"] = "first"
    bos = gguf_string("tokenizer.ggml.bos_token_id") + struct.pack("<II", 4, 1) if kind == "gemma4" else b""
    content = b"GGUF" + struct.pack("<IQQ", 3, 0, len(values) + bool(bos)) + bos + b"".join(gguf_entries(values))
    path = folder / f"{name}.gguf"
    path.write_bytes(content + bytes(-len(content) % 32))
    return path
