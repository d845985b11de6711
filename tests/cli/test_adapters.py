"""LoRA adapters, against what peft computed for the same seeded weights."""

import json

import pytest
from conftest import ROOT, hunch, replies, serve
from seeded_checkpoint import seeded_tensors, write_adapter
from test_families import CASES, converted, error_of

import gguf

ADAPTERS = json.loads((ROOT / "tests/data/adapters.json").read_text())
GGUF_NAMES = {"q": "attn_q", "k": "attn_k", "v": "attn_v", "o": "attn_output"}


class FineTune:
    def __init__(self, folder, name, **changes):
        self.case, self.folder = ADAPTERS[name], folder
        self.base = folder / "base"
        self.base_file = converted(self.base, CASES[self.case["family"]])
        config = self.case["config"] | {"base_model_name_or_path": str(self.base)} | changes
        self.adapter = write_adapter(folder / "adapter", config, self.case["tensors"])

    def convert(self, *args):
        return hunch("convert", *args, "-o", self.folder / "merged.gguf", "--type", "f32")

    def error(self, *args):
        """Against peft, in tolerances."""
        result = self.convert(*args)
        assert result.returncode == 0, result.stderr
        return error_of(self.folder / "merged.gguf", self.case["peft"]) / self.case["tolerance"]

    def as_gguf(self):
        """The plain adapter, as llama.cpp's converter writes one."""
        writer = gguf.GGUFWriter(self.folder / "adapter.gguf", "llama")
        writer.add_type("adapter")
        writer.add_string("adapter.type", "lora")
        writer.add_float32("adapter.lora.alpha", self.case["config"]["lora_alpha"])
        for name, values in seeded_tensors({"model_type": ""}, self.case["tensors"]).items():
            *_, layer, _, module, half, _ = name.split(".")
            part = module.removesuffix("_proj")
            if half == "lora_B" and part in "qk":
                values = values.reshape(-1, 2, 8, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
            writer.add_tensor(f"blk.{layer}.{GGUF_NAMES.get(part, 'ffn_' + part)}.weight.{half.lower()}", values)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return self.folder / "adapter.gguf"


@pytest.mark.parametrize("name", ADAPTERS)
def test_a_merged_model_computes_what_peft_does(tmp_path, name):
    tune = FineTune(tmp_path, name)
    assert tune.error(tune.adapter) < 1
    assert tune.error(tune.base) > 10
    if name == "hybrid":
        assert "only into a safetensors base" in tune.convert(tune.base_file, "--lora", tune.adapter).stderr
    else:
        assert tune.error(tune.base_file, "--lora", tune.adapter) < 1


def test_a_gguf_adapter_merges_into_either_kind_of_base_and_scales_add_up(tmp_path):
    tune = FineTune(tmp_path, "plain")
    adapter = tune.as_gguf()
    assert tune.error(tune.base, "--lora", adapter) < 1
    assert tune.error(tune.base_file, "--lora-scaled", f"{adapter}:0.25,{tune.adapter}:0.75") < 1
    assert tune.error(tune.base_file, "--lora-scaled", f"{adapter}:0.5") > 10
    assert "give it to --lora" in hunch("run", "-m", adapter, "hi").stderr


def test_the_merged_copy_is_cached_follows_the_adapter_and_keeps_unchanged_types(tmp_path, home):
    folder, env = home
    tune = FineTune(tmp_path, "dora")
    hunch("convert", tune.base, "-o", tmp_path / "small.gguf", "--type", "q4_0")
    flags = ("--lora", tune.adapter, "--temp", 0, "-n", 8, "hello")
    (first,) = replies(tmp_path / "small.gguf", *flags, env=env)
    (copy,) = (folder / ".cache/hunch/converted").glob("*.gguf")
    types = {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(copy).tensors}
    assert (types["blk.0.attn_k.weight"], types["blk.0.attn_q.weight"]) == ("Q8_0", "Q4_0")

    made = copy.stat().st_mtime_ns
    with serve(tmp_path / "small.gguf", "--lora", tune.adapter, env=env) as server:
        body = {"messages": [{"role": "user", "content": "hello"}], "temperature": 0, "max_tokens": 8}
        assert server.json("/v1/chat/completions", body)["choices"][0]["message"]["content"] == first["text"]
    assert copy.stat().st_mtime_ns == made
    (tune.adapter / "chat_template.jinja").write_text("<{{ messages[0].content }}>")
    assert replies(tmp_path / "small.gguf", *flags, env=env)[0]["prompt_ids"] == list(b"<hello>")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"peft_type": "IA3"}, "merges only LoRA"),
        ({"init_lora_weights": "pissa_niter_4"}, "changes the base too"),
        ({"alora_invocation_tokens": [1]}, "cannot merge"),
        ({"alpha_pattern": {".*proj": 3}}, "regular expression"),
        ({"base_model_name_or_path": "/gone"}, "give a base to -m"),
    ],
)
def test_an_adapter_that_cannot_be_merged_says_why(tmp_path, changes, cause):
    tune = FineTune(tmp_path, "plain", **changes)
    assert cause in tune.convert(tune.adapter).stderr


def test_an_adapter_of_another_model_is_refused(tmp_path, tiny):
    tune = FineTune(tmp_path, "plain")
    assert "is the adapter for this model?" in tune.convert(tiny, "--lora", tune.as_gguf()).stderr
    assert "is a whole model" in tune.convert(tiny, "--lora", tune.base).stderr
    assert "is not a LoRA adapter" in tune.convert(tiny, "--lora", tiny).stderr
    half = dict(list(tune.case["tensors"].items())[1:])
    assert (
        "lacks the other half" in tune.convert(tune.base, "--lora", write_adapter(tmp_path / "half", {}, half)).stderr
    )
