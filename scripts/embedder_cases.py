"""Small seeded embedding models and rerankers, spelled as published ones are, for embedder_references.py and the tests."""

import json
import string
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from seeded_checkpoint import Config, Shapes, Tensors, byte_tokens, seeded_tensors, write_safetensors

WIDTH, FFN, LAYERS, LIMIT = 32, 64, 2, 64
WORDS = ["the", "cat", "dog", "sat", "on", "mat", "query", "what", "is", "paris", "capital", "of", "france"]
PROMPTS = {"query": "query: ", "document": ""}
QUERY = "What is the capital of France?"
TEXTS = ["The cat sat on the mat.", "Paris is the capital of France, and 2 dogs sat.", "a", "what is the dog on? " * 5]
# What Qwen3-Reranker was trained to read.
RERANK_PROMPT = (
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the Instruct "
    'provided. Note that the answer can only be "yes" or "no".<|im_end|>\n<|im_start|>user\n<Instruct>: {instruction}\n'
    "<Query>: {query}\n<Document>: {document}<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"
)
INSTRUCTION = "Given a web search query, retrieve relevant passages that answer the query"


def tokenizer_files(tokens: list[str], specials: list[str], parts: Config, settings: Config) -> dict[str, Config]:
    flags = {"special": True, "single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
    added = [{"id": tokens.index(token), "content": token} | flags for token in specials]
    return {"tokenizer.json": {"version": "1.0", "added_tokens": added} | parts, "tokenizer_config.json": settings}


def frame(tokens: list[str], single: str, pair: str) -> Config:
    """A post-processor, from templates like "[CLS] A [SEP] B:1"."""

    def piece(word: str) -> Config:
        name, _, kind = word.partition(":")
        return {"Sequence" if name in "AB" else "SpecialToken": {"id": name, "type_id": int(kind or 0)}}

    used = {name: {"id": name, "ids": [tokens.index(name)], "tokens": [name]} for name in single.split() if name != "A"}
    forms = {"single": list(map(piece, single.split())), "pair": list(map(piece, pair.split()))}
    return {"type": "TemplateProcessing", "special_tokens": used} | forms


def word_piece() -> dict[str, Config]:
    specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    letters = string.ascii_lowercase + string.digits
    tokens = [*specials, *string.punctuation, *letters, *(f"##{letter}" for letter in letters), *WORDS]
    model = {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##"}
    normalizer = {"clean_text": True, "handle_chinese_chars": True, "strip_accents": None, "lowercase": True}
    parts = {
        "normalizer": {"type": "BertNormalizer"} | normalizer,
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": frame(tokens, "[CLS] A [SEP]", "[CLS] A [SEP] B:1 [SEP]:1"),
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": model | {"max_input_chars_per_word": 100, "vocab": {token: n for n, token in enumerate(tokens)}},
    }
    settings = {f"{token[1:-1].lower()}_token": token for token in specials}
    return tokenizer_files(tokens, specials, parts, settings | {"tokenizer_class": "BertTokenizer"})


def unigram() -> dict[str, Config]:
    specials = ["<s>", "<pad>", "</s>", "<unk>"]
    tokens = [*specials, "▁", *(f"▁{word}" for word in WORDS), *string.ascii_letters, *string.digits, *".,:?"]
    spaces = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
    vocabulary = [[token, 0.0 if token in specials else -5 - n / 64] for n, token in enumerate(tokens)]
    parts = {
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, spaces]},
        "post_processor": frame(tokens, "<s> A </s>", "<s> A </s> </s> B </s>"),
        "decoder": spaces,
        "model": {"type": "Unigram", "unk_id": 3, "vocab": vocabulary},
    }
    settings = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    return tokenizer_files(tokens, specials, parts, settings | {"tokenizer_class": "PreTrainedTokenizerFast"})


def byte_level(specials: list[str], single: str = "A", pair: str = "A B") -> dict[str, Config]:
    """The first special token pads, and the last ends a text."""
    merges = [["y", "e"], ["ye", "s"], ["n", "o"]]
    normal = [*byte_tokens()[:256], *map("".join, merges)]
    steps = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    parts = {
        "pre_tokenizer": steps,
        "post_processor": frame(normal + specials, single, pair),
        "decoder": steps,
        "model": {"type": "BPE", "vocab": {token: n for n, token in enumerate(normal)}, "merges": merges},
    }
    settings = {"pad_token": specials[0], "eos_token": specials[-1], "tokenizer_class": "PreTrainedTokenizerFast"}
    return tokenizer_files(normal + specials, specials, parts, settings)


def linear(name: str, outputs: int = WIDTH, inputs: int = WIDTH) -> Shapes:
    return {f"{name}.weight": [outputs, inputs], f"{name}.bias": [outputs]}


def norm(name: str) -> Shapes:
    return {f"{name}.weight": [WIDTH], f"{name}.bias": [WIDTH]}


def within(prefix: str, shapes: Shapes) -> Shapes:
    return {prefix + name: shape for name, shape in shapes.items()}


def in_layers(prefix: str, shapes: Shapes) -> Shapes:
    return {f"{prefix}.{n}.{name}": shape for n in range(LAYERS) for name, shape in shapes.items()}


def tables(**rows: int) -> Shapes:
    return {f"embeddings.{kind}_embeddings.weight": [count, WIDTH] for kind, count in rows.items()}


def bert_shapes(config: Config) -> Shapes:
    layer = norm("attention.output.LayerNorm") | norm("output.LayerNorm")
    for name in ("self.query", "self.key", "self.value", "output.dense"):
        layer |= linear(f"attention.{name}")
    layer |= linear("intermediate.dense", FFN) | linear("output.dense", WIDTH, FFN)
    shapes = tables(
        word=config["vocab_size"], position=config["max_position_embeddings"], token_type=config["type_vocab_size"]
    )
    return shapes | norm("embeddings.LayerNorm") | in_layers("encoder.layer", layer) | linear("pooler.dense")


def matrices(square: list[str], rising: list[str], falling: str) -> Shapes:
    shapes = {f"{name}.weight": [WIDTH, WIDTH] for name in square} | {f"mlp.{falling}.weight": [WIDTH, FFN]}
    return shapes | {f"mlp.{name}.weight": [FFN, WIDTH] for name in rising}


LLAMA_MATRICES = matrices([f"self_attn.{kind}_proj" for kind in "qkvo"], ["gate_proj", "up_proj"], "down_proj")
SIZES = {"hidden_size": WIDTH, "intermediate_size": FFN, "num_hidden_layers": LAYERS, "num_attention_heads": 2}
ONE_LABEL = {"id2label": {"0": "LABEL_0"}, "label2id": {"LABEL_0": 0}}
BERT = SIZES | {"model_type": "bert", "vocab_size": 128, "max_position_embeddings": 80, "type_vocab_size": 2}
BERT |= {"hidden_act": "gelu", "layer_norm_eps": 1e-3, "pad_token_id": 0}
XLMR = BERT | {"model_type": "xlm-roberta", "max_position_embeddings": 82, "type_vocab_size": 1, "pad_token_id": 1}
ROBERTA = XLMR | {"model_type": "roberta", "vocab_size": 264, "max_position_embeddings": 400, "pad_token_id": 259}
NOMIC = SIZES | {"model_type": "nomic_bert", "vocab_size": 128, "max_position_embeddings": 80, "layer_norm_eps": 1e-3}
NOMIC |= {"rope_parameters": {"rope_type": "default", "rope_theta": 500.0}}
NOMIC_OWN = {"model_type": "nomic_bert", "vocab_size": 128, "n_embd": WIDTH, "n_inner": FFN, "n_layer": LAYERS}
NOMIC_OWN |= {"n_head": 2, "n_positions": 8192, "max_trained_positions": 80, "layer_norm_epsilon": 1e-3}
NOMIC_OWN |= {"rotary_emb_base": 500, "rotary_emb_fraction": 1.0, "activation_function": "swiglu", "prenorm": False}
NOMIC_OWN |= {"auto_map": {"AutoModel": "modeling_hf_nomic_bert.NomicBertModel"}}
NOMIC_TABLES = tables(word=128, token_type=2)
NOMIC_OWN_LAYER = matrices(["attn.out_proj"], ["fc11", "fc12"], "fc2") | {"attn.Wqkv.weight": [3 * WIDTH, WIDTH]}
NOMIC_OWN_SHAPES = norm("emb_ln") | in_layers("encoder.layers", NOMIC_OWN_LAYER | norm("norm1") | norm("norm2"))
NOMIC_LAYER = LLAMA_MATRICES | norm("post_attention_layernorm") | norm("post_mlp_layernorm")
QWEN = SIZES | {"model_type": "qwen3", "vocab_size": 264, "num_key_value_heads": 2, "head_dim": 16}
QWEN |= {"max_position_embeddings": 512, "tie_word_embeddings": True, "rope_theta": 10000.0, "pad_token_id": 259}
QWEN_LAYER = LLAMA_MATRICES | {f"self_attn.{kind}_norm.weight": [16] for kind in "qk"}
QWEN_LAYER |= {f"{place}_layernorm.weight": [WIDTH] for place in ("input", "post_attention")}
QWEN_SHAPES = {"embed_tokens.weight": [264, WIDTH], "norm.weight": [WIDTH]} | in_layers("layers", QWEN_LAYER)
QWEN_SPECIALS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]


def modules(*kinds: str, package: str = "models") -> list[Config]:
    return [
        {
            "idx": n,
            "name": str(n),
            "path": f"{n}_{kind}" if n else "",
            "type": f"sentence_transformers.{package}.{kind}",
        }
        for n, kind in enumerate(["Transformer", *kinds])
    ]


def pooled(mode: str, normalizes: bool = True, default_prompt: str | None = None, **pooling: Any) -> dict[str, Any]:
    """The files of sentence-transformers. Until its version 5.4, each mode was a flag, such as "mean_tokens"."""
    stated = {f"pooling_mode_{mode}": True} if "token" in mode else {"pooling_mode": mode}
    return {
        "modules.json": modules("Pooling", *["Normalize"] * normalizes),
        "1_Pooling/config.json": {"word_embedding_dimension": WIDTH} | stated | pooling,
        "sentence_bert_config.json": {"max_seq_length": LIMIT, "do_lower_case": False},
        "config_sentence_transformers.json": {"prompts": PROMPTS, "default_prompt_name": default_prompt},
    }


def limited(tokenizer: dict[str, Config], **settings: Any) -> dict[str, Config]:
    stated = tokenizer["tokenizer_config.json"] | {"model_max_length": LIMIT} | settings
    return tokenizer | {"tokenizer_config.json": stated}


def scored_by_logits() -> dict[str, Any]:
    """A reranker as sentence-transformers saves it, with an instruction of its own."""
    said = {
        gap: f"{{{{ (messages | selectattr('role', 'eq', '{role}') | first).content }}}}"
        for gap, role in {"instruction": "system", "query": "query", "document": "document"}.items()
    }
    output = {"method": "forward", "method_output_name": "logits"}
    steps = modules("LogitScore")
    steps[1]["type"] = "sentence_transformers.cross_encoder.modules.logit_score.LogitScore"
    # Jinja drops a template's last line end.
    template = RERANK_PROMPT.format(**said) + "\n"
    return limited(byte_level(QWEN_SPECIALS), model_max_length=500, chat_template=template) | {
        "modules.json": steps,
        "1_LogitScore/config.json": {"true_token_id": 257, "false_token_id": 258},
        "sentence_bert_config.json": {
            "transformer_task": "text-generation",
            "modality_config": {"text": output, "message": output | {"format": "flat"}},
            "module_output_name": "causal_logits",
        },
        "config_sentence_transformers.json": {
            "model_type": "CrossEncoder",
            "prompts": {"query": "Find the answer"},
            "default_prompt_name": "query",
        },
    }


@dataclass(frozen=True)
class Case:
    class_name: str
    config: Config
    shapes: Shapes
    files: dict[str, Any]  # as JSON, by name
    ranks: bool = False
    config_for_transformers: Config = field(default_factory=dict)  # where only the model's own code reads `config`

    def tensors(self) -> Tensors:
        tensors = seeded_tensors(self.config, self.shapes)
        for name in tensors:
            if name.endswith(("LayerNorm.weight", "gamma", "emb_ln.weight", "norm1.weight", "norm2.weight")):
                tensors[name] += 1
            elif name.endswith("position_ids"):
                tensors[name] = np.arange(self.shapes[name][1])[None]
        return tensors

    def write(self, folder: Path, tensors: Tensors | None = None) -> Path:
        config = self.config | {"architectures": [self.class_name]}
        for name, content in ({"config.json": config} | self.files).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(json.dumps(content))
        write_safetensors(folder / "model.safetensors", tensors or self.tensors())
        return folder


def as_first_published(shapes: Shapes) -> Shapes:
    """BERT with TensorFlow's names, a buffer of positions, and the heads of its pre-training."""
    named = {n.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): s for n, s in shapes.items()}
    heads = linear("cls.predictions.transform.dense") | linear("cls.seq_relationship", 2)
    return within("bert.", named | {"embeddings.position_ids": [1, 80]}) | heads


# Each is written to a folder of its name, which is all that marks the first releases of Qwen3-Reranker.
CASES = {
    "bert-mean": Case("BertModel", BERT, bert_shapes(BERT), word_piece() | pooled("mean_tokens")),
    "bert-cls": Case("BertModel", BERT, bert_shapes(BERT), word_piece() | pooled("cls_token", default_prompt="query")),
    "bert-unpooled-prompt": Case(
        "BertModel", BERT, bert_shapes(BERT), word_piece() | pooled("mean", False, "query", include_prompt=False)
    ),
    "bert-cls-unpooled-prompt": Case(
        "BertModel", BERT, bert_shapes(BERT), word_piece() | pooled("cls", False, "query", include_prompt=False)
    ),
    "bert-plain": Case("BertForMaskedLM", BERT, as_first_published(bert_shapes(BERT)), limited(word_piece())),
    "xlm-roberta": Case("XLMRobertaModel", XLMR, bert_shapes(XLMR), unigram() | pooled("mean")),
    "roberta": Case(
        "RobertaModel",
        ROBERTA,
        bert_shapes(ROBERTA),
        limited(byte_level(["<pad>", "<s>", "</s>"], "<s> A </s>", "<s> A </s> </s> B </s>"), model_max_length=128),
    ),
    "nomic-bert": Case(
        "NomicBertModel",
        NOMIC,
        NOMIC_TABLES | norm("embeddings.LayerNorm") | in_layers("layers", NOMIC_LAYER),
        word_piece() | pooled("mean"),
    ),
    "nomic-bert-original": Case(
        "NomicBertModel",
        NOMIC_OWN,
        NOMIC_TABLES | NOMIC_OWN_SHAPES,
        word_piece() | pooled("mean_tokens", False),
        config_for_transformers=NOMIC,
    ),
    "qwen3-embedding": Case(
        "Qwen3ForCausalLM",
        QWEN,
        QWEN_SHAPES,
        byte_level(QWEN_SPECIALS, "A <|endoftext|>")
        | pooled("lasttoken")
        | {"sentence_bert_config.json": {"max_seq_length": 128}},
    ),
    "bert-reranker": Case(
        "BertForSequenceClassification",
        BERT | ONE_LABEL,
        within("bert.", bert_shapes(BERT)) | linear("classifier", 1),
        limited(word_piece()),
        ranks=True,
    ),
    "xlm-roberta-reranker": Case(
        "XLMRobertaForSequenceClassification",
        XLMR | ONE_LABEL,
        within("roberta.", bert_shapes(XLMR)) | linear("classifier.dense") | linear("classifier.out_proj", 1),
        limited(unigram(), model_max_length=80),
        ranks=True,
    ),
    "Qwen3-Reranker": Case("Qwen3ForCausalLM", QWEN, within("model.", QWEN_SHAPES), byte_level(QWEN_SPECIALS), True),
    "Qwen3-Reranker-seq-cls": Case(
        "Qwen3ForSequenceClassification",
        QWEN | ONE_LABEL,
        within("model.", QWEN_SHAPES) | {"score.weight": [1, WIDTH]},
        byte_level(QWEN_SPECIALS),
        ranks=True,
    ),
    "qwen3-logit-score": Case(
        "Qwen3ForCausalLM",
        QWEN | {"tie_word_embeddings": False},
        within("model.", QWEN_SHAPES) | {"lm_head.weight": [264, WIDTH]},
        scored_by_logits(),
        ranks=True,
    ),
}
