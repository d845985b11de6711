"""The chat templates of Ollama's models whose files have none (docs/local-models.md)."""

import json

import ollama_files as ollama
import pytest
from conftest import ROOT, hunch, serve
from ollama_files import File, install
from ollama_prompts import CHATS, NOW, RECORD, SOURCES, SWITCHES, hash_of, seeded_context
from test_ollama_forms import ONES, form, keys_of, rewritten

MAKERS = ROOT.parent / "shared/data/chat-templates"
HELLO = json.dumps({"messages": [{"role": "user", "content": "Hello"}], "add_generation_prompt": True})

# The architecture, the markers in the vocabulary, and other keys.
FILES = {
    "gemma3": ("gemma3", ["<start_of_turn>"], {}),
    "gemma4-small": ("gemma4", ["<|turn>"], {"embedding_length_per_layer_input": 256}),
    "gemma4-large": ("gemma4", ["<|turn>"], {"embedding_length_per_layer_input": 0}),
    "harmony": ("gptoss", ["<|channel|>"], {}),
    "mistral-v7": ("mistral3", ["[SYSTEM_PROMPT]"], {}),
    "mistral-v11": ("mistral3", ["[SYSTEM_PROMPT]", "[ARGS]"], {}),
    "mistral-v13": ("mistral3", ["[SYSTEM_PROMPT]", "[ARGS]", "[THINK]"], {}),
    "qwen3.5": ("qwen35moe", ["<|im_start|>"], {}),
    "qwen3.8": ("qwen35", ["<|im_start|>"], {}),
    "nemotron-3-nano": ("nemotron_h_moe", ["<|im_start|>"], {}),
    "glm-4.7": ("glm4moelite", ["[gMASK]", "<arg_key>"], {}),
    "lfm2": ("lfm2", ["<|im_start|>"], {}),
}


def header(name, folder, **keys):
    architecture, markers, own = FILES[name]
    return File(architecture, ollama.vocabulary(markers) | own | keys, {"x": ONES}).write(folder / "m.gguf")


def source_for(name, home):
    folder, env = home
    file = header(name, folder)
    if name == "qwen3.8":  # which only the manifest tells from Qwen3.5
        result = hunch("convert", install(folder, "m", file, renderer=name), "-o", folder / "standard.gguf", env=env)
        assert result.returncode == 0, result.stderr
        return keys_of(folder / "standard.gguf")["tokenizer.chat_template"]
    return keys_of(rewritten(file))["tokenizer.chat_template"]


def prompts_of(source, contexts, folder):
    """In one run of the program."""
    variables = ", ".join(f"{name} = each.{name}" for name in {*contexts[0], *SWITCHES})
    (folder / "t").write_text(f"{{% for each in all %}}{{% with {variables} %}}{source}{{% endwith %}}\1{{% endfor %}}")
    result = hunch(
        "template", "-f", "-", "--chat-template-file", folder / "t", "--now", NOW, input=json.dumps({"all": contexts})
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split("\1")[:-1]


@pytest.mark.parametrize("name", SOURCES)
def test_a_file_gets_a_template_that_writes_what_its_makers_writes(name, home):
    prompts = prompts_of(source_for(name, home), [seeded_context(name, seed) for seed in range(CHATS)], home[0])
    assert [hash_of(prompt) for prompt in prompts] == json.loads(RECORD.read_text())[name].split()


CALLS = [{"id": f"call_{n}", "function": {"name": "find", "arguments": f'{{"where": "é{n}"}}'}} for n in range(2)]
TOOLS = [
    {"type": "function", "function": {"name": "find", "parameters": {"properties": {"where": {"type": "string"}}}}}
]
UNTIDY = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": [{"type": "text", "text": "One"}, {"type": "text", "text": "two"}]},
    {"role": "user", "content": "three"},
    {"role": "assistant", "content": "Four", "reasoning_content": "Count."},
    {"role": "user", "content": "Five"},
    {"role": "assistant", "content": None, "reasoning_content": "Look.", "tool_calls": CALLS},
    {"role": "tool", "tool_call_id": "call_1", "content": "second"},
    {"role": "tool", "tool_call_id": "call_0", "content": "first"},
]


@pytest.mark.parametrize(
    ("name", "maker"),
    [
        ("gemma4-large", "google-gemma-4-31B-it"),
        ("harmony", "openai-gpt-oss-120b"),
        ("mistral-v13", "mistralai-Ministral-3-14B-Reasoning-2512"),
        ("qwen3.5", "Qwen3.5-4B"),
        ("nemotron-3-nano", "NVIDIA-Nemotron-3-Nano-30B-A3B-BF16"),
        ("glm-4.7", "GLM-4.7-Flash"),
    ],
)
def test_the_server_treats_it_as_it_treats_the_makers(name, maker, home, tiny):
    if not MAKERS.exists():
        pytest.skip("no shared test data")
    (home[0] / "ours").write_text(source_for(name, home))
    # The shared template of Gemma 4 is older than the one that hunch follows, and drops a continued reply's reasoning.
    chats = [{"messages": UNTIDY[:end], "tools": TOOLS} for end in ((3, 5, 8) if "gemma" in name else (3, 4, 5, 8))]
    forced = {"tool_choice": "required", "reasoning_budget": 3, "max_tokens": 40, "seed": 1, "speculative": False}
    seen = []
    for template in (home[0] / "ours", MAKERS / f"{maker}.jinja"):
        with serve(tiny, "--chat-template-file", template, "-c", 4096, "--no-models-autoload") as server:
            prompts = [server.json("/apply-template", chat)["prompt"] for chat in chats]
            reply = server.json("/v1/chat/completions", chats[0] | forced)["choices"][0]["message"]
        calls = [call["function"] for call in reply.pop("tool_calls", [])]
        seen.append((prompts, reply, calls))
    assert seen[0] == seen[1]


def rendered(home, file, **layers):
    folder, env = home
    return hunch("template", "-f", "-", "-m", install(folder, "m", file, **layers), input=HELLO, env=env)


def test_the_manifest_says_whether_the_familys_template_is_right(home):
    file = header("gemma4-small", home[0])
    assert rendered(home, file, renderer="gemma4", template="{{ .Prompt }}").stdout.endswith("<|turn>model\n")
    assert rendered(home, file, renderer="gemma4-large").stdout.endswith("<|channel>thought\n<channel|>")
    assert "<|turn>user\nHello" in rendered(home, file, template="<|turn>user\n{{ .Prompt }}<turn|>").stdout
    for layers, cause in [
        ({"renderer": "functiongemma"}, "none like Ollama's RENDERER functiongemma"),
        ({"template": "### Instruction:\n{{ .Prompt }}"}, "is in Go, which hunch does not read"),
        ({"template": "{{ .Prompt }}"}, "passes on the bare prompt"),
    ]:
        result = rendered(home, file, **layers)
        assert (result.returncode, cause in result.stderr) == (5, True), result.stderr


def test_a_files_own_template_wins_and_another_converters_file_gets_none(home):
    assert rendered(home, header("gemma3", home[0], **{"tokenizer.chat_template": "own"})).stdout == "own"
    file = header("gemma4-small", home[0], **{"tokenizer.ggml.scores": [0.0] * 260})
    assert "has no chat template" in hunch("template", "-f", "-", "-m", file, input=HELLO).stderr


def test_a_model_without_a_right_template_takes_only_raw_prompts(home):
    folder, env = home
    file = form("mistral3").changed(ollama.vocabulary(["[SYSTEM_PROMPT]"])).write(folder / "m.gguf")
    flags = ("-n", 1, "--cold", "hi")
    assert (
        hunch("run", "-m", install(folder, "a", file, template="[INST]{{ .Prompt }}"), *flags, env=env).returncode == 0
    )
    base = install(folder, "b", file, template="{{ .Prompt }}")
    assert "use raw prompts" in hunch("run", "-m", base, *flags, env=env).stderr
    assert hunch("run", "-m", base, "--raw", *flags, env=env).returncode == 0
    assert "bare prompt" in json.loads(hunch("info", "--json", base, env=env).stdout)["modelfile"]["chat_error"]
    assert "bare prompt" in hunch("convert", base, "-o", folder / "b.gguf", env=env).stderr
    assert "tokenizer.chat_template" not in keys_of(folder / "b.gguf")
