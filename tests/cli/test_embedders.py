"""Converting and downloading embedding models and rerankers, against sentence-transformers (docs/models.md)."""

import json
from dataclasses import replace

import numpy as np
import pytest
from conftest import ROOT, expect_fetched, hunch
from embedder_cases import CASES, QUERY, TEXTS, WIDTH, linear, modules, pooled
from mock_hub import COMMIT, running_hub

import gguf

SEEDED = json.loads((ROOT / "tests/data/embedders/seeded.json").read_text())
REAL = json.loads((ROOT / "tests/data/embedders/real.json").read_text())
BAD_FILE, UNSUPPORTED = 4, 5


def lines_of(result):
    assert result.returncode == 0, result.stderr
    return sorted(map(json.loads, result.stdout.splitlines()), key=lambda line: line["index"])


def vectors(model, *args, **options):
    return np.array([line["embedding"] for line in lines_of(hunch("embed", "-m", model, "-t", 1, *args, **options))])


def logits(model, texts):
    return np.array(
        [line["logit"] for line in lines_of(hunch("embed", "-m", model, "-t", 1, "--query", QUERY, *texts))]
    )


def converted(folder, tensor_type="f32"):
    result = hunch("convert", folder, "-o", folder / "m.gguf", "--type", tensor_type)
    assert result.returncode == 0, result.stderr
    return folder / "m.gguf"


def error_of(name, file):
    if CASES[name].ranks:
        return np.abs(logits(file, TEXTS) - SEEDED[name]["outputs"]).max()
    prompt = ["--prompt-name", "query"] if "modules.json" in CASES[name].files else []
    return np.abs(np.vstack([vectors(file, *TEXTS), vectors(file, *prompt, QUERY)]) - SEEDED[name]["outputs"]).max()


def changed(name, config=None, files=None, **fields):
    case = CASES[name]
    return replace(case, config=case.config | (config or {}), files=case.files | (files or {}), **fields)


@pytest.mark.parametrize("name", CASES)
def test_matches_sentence_transformers(name, tmp_path):
    assert error_of(name, converted(CASES[name].write(tmp_path / name))) <= SEEDED[name]["tolerance"]


@pytest.mark.parametrize(
    ("name", "config", "files"),
    [
        ("bert-mean", {"layer_norm_eps": 0.1}, {}),
        ("bert-cls", {}, pooled("cls")),
        ("bert-unpooled-prompt", {}, pooled("mean", False, "query")),
        ("xlm-roberta", {"pad_token_id": 0}, {}),
        ("nomic-bert-original", {"rotary_emb_base": 1000}, {}),
        ("qwen3-logit-score", {}, {"1_LogitScore/config.json": {"true_token_id": 257}}),
    ],
)
def test_the_tolerance_tells_another_model(name, config, files, tmp_path):
    assert error_of(name, converted(changed(name, config, files).write(tmp_path))) > SEEDED[name]["tolerance"]


@pytest.mark.parametrize("name", [name for name in REAL if name.startswith("sentence-transformers/")])
def test_a_real_embedder_in_q8_0(name):
    expect_fetched(name, hunch("pull", name))
    ours, theirs = vectors(name, *REAL["texts"]), np.array(REAL[name])
    lengths = np.linalg.norm(ours, axis=1), np.linalg.norm(theirs, axis=1)
    assert ((ours * theirs).sum(axis=1) / lengths[0] / lengths[1]).min() >= 0.999
    assert lengths[0] == pytest.approx(lengths[1], rel=0.02)


def test_a_real_reranker_in_q8_0():
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    expect_fetched(name, hunch("pull", name))
    ours, theirs = logits(name, REAL["texts"]), np.array(REAL[name])
    assert np.abs(ours - theirs).max() <= 0.01 * np.ptp(theirs)
    assert list(np.argsort(-ours)[:2]) == list(np.argsort(-theirs)[:2])


def transformer_settings(**settings):
    return {"sentence_bert_config.json": settings}


CASED = CASES["bert-mean"].files["tokenizer_config.json"] | {"do_lower_case": False}
OTHER_PROMPT = {"chat_template": "{{ messages | selectattr('role', 'eq', 'document') | first }}"}
REFUSED = {
    "Dense": changed("bert-mean", files={"modules.json": modules("Pooling", "Dense", "Normalize")}),
    "my_code.Transformer": changed("bert-mean", files={"modules.json": [{"type": "my_code.Transformer"}]}),
    "0_Transformer": changed("bert-mean", files={"modules.json": [modules()[0] | {"path": "0_Transformer"}]}),
    "no Pooling": changed("bert-mean", files={"modules.json": modules()}),
    '"max"': changed("bert-mean", files=pooled("max_tokens")),
    '"cls+mean"': changed("bert-mean", files=pooled("cls_token", pooling_mode_mean_tokens=True)),
    "truncate_dim": changed("bert-mean", files={"config_sentence_transformers.json": {"truncate_dim": 8}}),
    "do_lower_case": changed(
        "bert-mean", files=transformer_settings(do_lower_case=True) | {"tokenizer_config.json": CASED}
    ),
    "config_args.is_causal": changed("qwen3-embedding", files=transformer_settings(config_args={"is_causal": False})),
    "chat template": changed("qwen3-embedding", files=transformer_settings(modality_config={"message": {}})),
    "gelu_new": changed("bert-mean", {"hidden_act": "gelu_new"}),
    "relative_key": changed("bert-mean", {"position_embedding_type": "relative_key"}),
    "is_decoder": changed("bert-mean", {"is_decoder": True}),
    "moe_every_n_layers": changed("nomic-bert-original", {"moe_every_n_layers": 2}),
    "yarn": changed("nomic-bert", {"rope_parameters": {"rope_type": "yarn", "factor": 2}}),
    "is_causal": changed("qwen3-embedding", {"is_causal": False}),
    "auto_map": changed("qwen3-embedding", {"auto_map": {"AutoModel": "own.BothWays"}}),
    "with 2 labels": changed("bert-reranker", {"id2label": {"0": "sad", "1": "glad"}}),
    "BertForTokenClassification": changed("bert-plain", class_name="BertForTokenClassification"),
    "Qwen3ForSequenceClassification": CASES["Qwen3-Reranker-seq-cls"],  # by another name, it may be a reward model
    "another prompt": changed("qwen3-logit-score", files={"tokenizer_config.json": OTHER_PROMPT}),
}


@pytest.fixture
def hub(home):
    with running_hub(home[1]) as server:
        yield server


def publish(hub, case, folder):
    files = [file for file in case.write(folder).rglob("*") if file.is_file()]
    hub.files = {str(file.relative_to(folder)): file.read_bytes() for file in files}
    return folder


def listed(hub):
    return [
        (each["name"], each["trouble"]) for each in json.loads(hunch("list", "--json", env=hub.env).stdout)["models"]
    ]


@pytest.mark.parametrize("cause", REFUSED)
def test_what_would_change_the_vectors_is_refused_before_the_weights(cause, hub, tmp_path):
    publish(hub, REFUSED[cause], tmp_path / "m")
    result = hunch("pull", "owner/repo", env=hub.env)
    assert (result.returncode, cause in result.stderr) == (UNSUPPORTED, True), result.stderr
    assert ("model.safetensors" in hub.asked, listed(hub)) == (False, [])


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"modules.json": []}, "must list 1 to 16"),
        ({"modules.json": {}}, "not a list"),
        ({"modules.json": [*modules(), modules("Pooling")[1] | {"path": "../other"}]}, "outside its own"),
        (pooled("mean", default_prompt="passage"), "default_prompt_name"),
        (transformer_settings(max_seq_length=-1), "max_seq_length"),
        ({"modules.json": modules("LogitScore"), "1_LogitScore/config.json": {"true_token_id": -1}}, "true_token_id"),
    ],
)
def test_damaged_settings_are_named(files, cause, tmp_path):
    result = hunch("embed", "-m", changed("bert-mean", files=files).write(tmp_path), "a")
    assert (result.returncode, cause in result.stderr) == (BAD_FILE, True), result.stderr


def test_a_tensor_with_no_place_is_refused(tmp_path):
    case = changed("bert-mean", shapes=CASES["bert-mean"].shapes | linear("projection"))
    assert "projection.bias" in hunch("embed", "-m", case.write(tmp_path), "a").stderr


def test_a_chat_model_is_no_embedder(tmp_path):
    folder = CASES["Qwen3-Reranker"].write(tmp_path / "Qwen3-Embedding-Reranker-Chat")
    assert "a model that generates text" in hunch("embed", "-m", folder, "a").stderr
    assert hunch("run", "-m", folder, "--raw", "-n", 1, "a").returncode == 0


@pytest.mark.parametrize("name", ["bert-mean", "bert-plain"])
def test_the_limit_of_tokens_is_the_folders(name, tmp_path):
    folder = CASES[name].write(tmp_path)
    assert vectors(folder, "a " * 62).shape == (1, WIDTH)
    assert "the model takes 64" in hunch("embed", "-m", folder, "a " * 63).stderr


def test_lowering_the_case_twice_is_harmless(tmp_path):
    case = changed("bert-mean", files=transformer_settings(do_lower_case=True))
    assert error_of("bert-mean", converted(case.write(tmp_path))) <= SEEDED["bert-mean"]["tolerance"]


def test_small_tables_and_the_head_are_never_quantized(tmp_path):
    file = converted(CASES["bert-reranker"].write(tmp_path), "q4_0")
    exact = {
        each.name for each in gguf.GGUFReader(file).tensors if each.tensor_type.name == "F32" and each.data.ndim > 1
    }
    assert exact == {"position_embd.weight", "token_types.weight", "cls.weight", "cls.output.weight"}


def test_the_converted_copy_follows_the_small_files(tmp_path):
    folder = CASES["bert-mean"].write(tmp_path)
    seen = [vectors(folder, TEXTS[0])]
    for name, content in [
        ("1_Pooling/config.json", {"pooling_mode": "cls"}),
        ("config_sentence_transformers.json", {"prompts": {"a": "dog "}, "default_prompt_name": "a"}),
        ("modules.json", modules("Pooling")),
    ]:
        (folder / name).write_text(json.dumps(content))
        seen.append(vectors(folder, TEXTS[0]))
    (folder / "modules.json").unlink()
    seen.append(vectors(folder, TEXTS[0]))
    assert len({each.tobytes() for each in seen}) == 5


def test_pull_list_and_rm(hub, home, tmp_path):
    folder = publish(hub, CASES["bert-cls"], tmp_path / "m")
    needed = set(hub.files)
    hub.files |= dict.fromkeys(
        ["onnx/model.onnx", "openvino/openvino_model.bin", "pytorch_model.bin", "vocab.txt"], b"x"
    )
    for name in ("owner/repo", "owner/repo:F32"):
        assert hunch("pull", name, env=hub.env).returncode == 0
    assert set(hub.asked) == needed
    assert listed(hub) == [("owner/repo", ""), ("owner/repo:F32", "")]
    assert (vectors("owner/repo", *TEXTS, env=home[1]) == vectors(folder, *TEXTS)).all()
    assert (vectors("owner/repo:F32", *TEXTS, env=home[1]) == vectors(converted(folder), *TEXTS)).all()
    assert hunch("rm", "owner/repo", "owner/repo:F32", env=hub.env).returncode == 0
    assert (listed(hub), list(home[0].glob(".cache/huggingface/hub/models--*"))) == ([], [])


def test_a_repository_with_only_a_list_of_words(hub, tmp_path):
    folder = publish(hub, CASES["bert-mean"], tmp_path / "m")
    hub.files["vocab.txt"] = "\n".join(json.loads(hub.files.pop("tokenizer.json"))["model"]["vocab"]).encode()
    assert (vectors("owner/repo", *TEXTS, env=hub.env) == vectors(folder, *TEXTS)).all()


@pytest.mark.parametrize(
    ("name", "repository", "also_cached", "lacking"),
    [
        ("bert-cls", "repo", [], "modules.json"),
        ("bert-cls", "repo", ["modules.json", "sentence_bert_config.json"], "config_sentence_transformers.json"),
        ("qwen3-embedding", "Qwen3-Embedding", [], "embed_tokens"),
    ],
)
def test_what_transformers_cached_is_completed(name, repository, also_cached, lacking, hub, home, tmp_path):
    folder = publish(hub, CASES[name], tmp_path / "m")
    cache = home[0] / f".cache/huggingface/hub/models--owner--{repository}"
    cached = {"config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors", *also_cached}
    for path, data in {"refs/main": COMMIT.encode()}.items() | {
        (f"snapshots/{COMMIT}/{n}", hub.files[n]) for n in cached
    }:
        (cache / path).parent.mkdir(parents=True, exist_ok=True)
        (cache / path).write_bytes(data)
    model = f"owner/{repository}"
    offline = hunch("embed", "-m", model, "a", env=home[1])
    assert (offline.stdout, lacking in offline.stderr) == ("", True), offline.stderr
    assert (vectors(model, *TEXTS, env=hub.env) == vectors(folder, *TEXTS)).all()
    assert set(hub.asked) == set(hub.files) - cached
    assert "Offline" not in (again := hunch("embed", "-m", model, "a", env=home[1])).stderr and lines_of(again)
