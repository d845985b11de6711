"""`hunch serve` takes llama-server's command lines: it obeys, warns, or refuses by name."""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
from conftest import HUNCH, ROOT, hunch, replies, serve
from servers import RealServer
from stages import Stage

LINES = Path(__file__).with_name("serve_flags.txt").read_text().splitlines()
FLAGS = [(name, int(line[0])) for line in LINES if line[:1].isdigit() for name in line.split()[1:]]
HELP = {"-h", "--help", "--usage"}
PLAIN_TREE = {"--tree-budget": [7], "--tree-top-k": [2], "--draft-temp": [0.5], "--chain-seed": []}
HELLO = {"messages": [{"role": "user", "content": "Hello"}]}


def failure(*flags, **options):
    """The one line of a start that fails for a wrong flag. With right ones, it fails for the missing model."""
    result = hunch("serve", "--port", 0, "-m", "missing.gguf", *flags, **options)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    return result.stderr


def warnings(*flags, **options):
    result = hunch("serve", "--port", 0, "-m", "missing.gguf", *flags, **options)
    assert (result.returncode, "missing.gguf" in result.stderr) == (3, True), result.stderr
    return [line for line in result.stderr.splitlines() if line.startswith("Warning")]


def prompt_of(server):
    return server.json("/apply-template", HELLO)["prompt"]


def test_each_known_flag_is_declared_or_in_the_table_once():
    rows = re.findall(r'\{\w+, \w+,((?:\s*"[^"]*")+)', (ROOT / "src/cli/commands/serve/flags.cc").read_text())
    foreign = " ".join(rows).replace('"', " ").split()
    source = "".join((ROOT / "src/cli/flags" / name).read_text() for name in ("common.cc", "serve.cc"))
    declared = set(re.findall(r"-[\w-]+", " ".join(re.findall(r'"(--?[a-z][\w-]*(?:[ ,]!?-[\w-]+)*)"', source)))) | HELP
    assert sorted([*foreign, *declared]) == sorted({name for name, _ in FLAGS})


def test_each_flag_takes_its_number_of_values():
    """A flag that took too many would swallow the refused one after it, and too few would leave a word over."""
    flags = [(name, count) for name, count in FLAGS if name not in HELP]
    words = [word for name, count in flags for word in (name, *["7"] * count, "--ignore_eos")]
    assert failure(*words).count("--ignore_eos (") == len(flags)


@pytest.fixture
def stages(tiny):
    with Stage(tiny) as first, Stage(tiny) as second:
        yield first, second


def test_all_flags_that_are_not_refused_start_a_server_together(tiny, tmp_path, stages):
    flags = [(name, count) for name, count in FLAGS if name not in HELP]
    refusal = failure(*[word for name, count in flags for word in (name, *["7"] * count)])
    refused = set(re.findall(r"(?:: |\), )(-\S+) \(", refusal))
    assert {"--control-vector", "--ssl-key-file", "--rope-scale", "--mirostat", "--image-max-tokens"} <= refused

    (tmp_path / "text").write_text("secret")
    values = {
        "-m --model -md --model-draft --spec-draft-model": tiny,
        "--host": "127.0.0.1",
        "--port": 0,
        "-t --threads": 1,
        "-c --ctx-size --memory": 200,
        "--top-p --min-p --accept-threshold --split-probability": 0.5,
        "-ctk -ctv --cache-type-k --cache-type-v": "f16",
        "--api-key-file --chat-template-file": tmp_path / "text",
        "--draft-tables": tmp_path / "tables",
        "--cache-dir --models-dir": tmp_path,
        "--chat-template-kwargs": "{}",
        "--cors-origin --cors-origins": "https://example.com",
        "-rea --reasoning --drafters": "auto",
        "-l --logit-bias": "7+1",
        "--isa": "scalar",
        "-dev --device": "none",
        "--stage": stages[0].join,
        "--spare": stages[1].join,
        "--layers": "1,1",
    }
    value_of = {name: value for names, value in values.items() for name in names.split()}
    needs_other_models = re.compile(
        r".*-hf|--(fim|gpt-oss|vision)-|--embedding|--rerank"
    )  # test_embeddings_api.py has the last two
    words = [
        word
        for name, count in flags
        if name not in refused | {"--version", "--lora", "--lora-scaled", "-mm", "--mmproj", *PLAIN_TREE}
        and not needs_other_models.match(name)
        for word in (name, *[value_of.get(name, 7)] * count)
    ]
    with serve(tiny, *words) as server:
        assert server.log().count("have no effect") == 1
        assert server.request("/v1/models", headers={"x-api-key": "secret"}).status == 200


@pytest.mark.parametrize(
    ("command", "ignored"),
    [
        ("-c 16384 -np 4 --n-gpu-layers 35 --mlock --no-mmap", "--n-gpu-layers --mlock --no-mmap"),
        ("--port 8012 -ngl 99 -fa -ub 1024 -b 1024 --ctx-size 0 --cache-reuse 256", "-ngl -fa --cache-reuse"),
        (
            "--ctx-size 0 --jinja -ub 2048 -b 2048 -fa on --n-cpu-moe 12 --reasoning-format auto "
            """--chat-template-kwargs '{"reasoning_effort": "high"}'""",
            "-fa --n-cpu-moe",
        ),
        (
            "--jinja -ngl 99 --threads -1 --ctx-size 32768 --temp 0.6 --min-p 0.0 --top-p 0.95 --top-k 20 --seed 3407 "
            '--prio 2 -ot ".ffn_.*_exps.=CPU" --samplers "top_k;top_p;min_p;temperature;dry;typ_p;xtc" -n -1',
            "-ngl --prio -ot",
        ),
        ("--spec-type ngram-mod,draft-simple --spec-draft-n-max 8 -ngld -1", "--spec-type --spec-draft-n-max -ngld"),
        ("-rtr --spec-type draft:n_max=8 --spec-default --no-ui", "--spec-type"),
        ("--n_gpu_layers=-1 --ctx_size=64 --top_k -1 -np -1 --cache-ram -1 --metrics --slots -cb", "--n_gpu_layers"),
    ],
)
def test_commands_from_guides_start_and_answer(tiny, command, ignored):
    with serve(tiny, *shlex.split(command), "--port", 0) as server:
        assert f"Warning: these flags have no effect in hunch: {ignored}\n" in server.log()
        assert server.json("/completion", {"prompt": "a", "n_predict": 2, "seed": 1})["tokens_predicted"] == 2


@pytest.mark.parametrize(
    ("flag", "neutral", "other"),
    [
        ("--rope-freq-base", "0", "1e6"),
        ("--rope-scale", "1.0", "4"),
        ("--yarn-ext-factor", "-1.00", "1"),
        ("--dry-multiplier", "0.0", "0.8"),
        ("--typical", "1", "0.9"),
        ("--mirostat", "0", "2"),
        ("--top-nsigma", "-1", "1.5"),
        ("--samplers", "penalties;dry;top_k;top_p;min_p;temperature", "temperature;top_k;top_p;min_p"),
        ("--sampling-seq", "edskypmxt", "mt"),
        ("--reasoning-format", "deepseek", "none"),
        ("--api-prefix", "", "/llm"),
    ],
)
def test_a_flag_that_would_change_answers_passes_only_with_a_neutral_value(flag, neutral, other):
    assert warnings(flag, neutral) == []
    assert f"not supported: {flag} (" in failure(flag, other)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--control-vector-scaled a.gguf -0.5 --ssl-key-file k", "no control vectors), --ssl-key-file (hunch speaks"),
        ("--nonsense", "there is no flag --nonsense"),
        ("-fmoe", "there is no flag -fmoe"),
        ("--draft-max 8", "there is no flag --draft-max"),
        ("-anything", "there is no flag -anything"),
        ("--port", "--port takes a value"),
        ("--api-key --no-webui", "--api-key takes a value"),
        ("--api-key -fmoe", "--api-key takes a value"),
        ("--no-auth=false", "--no-auth takes no value"),
        ("--port 65536", "--port must be from 0 to 65535"),
        ("--port eighty", "--port"),
        ("-np 0", "-np must be from 1 to 1024"),
        ("-ub 0", "batch size"),
        ("--cache-ram -2", "--cache-ram"),
        ("--memory 0", "--memory"),
        ("-n -3", "-n must be"),
        ("-ctk q3_K", "q3_K"),
        ("--reasoning maybe", "on, off or auto"),
        ("--chat-template llama2", "Jinja or chatml"),
        ("--chat-template-kwargs []", "a JSON object"),
        ("--chat-template-kwargs {", "--chat-template-kwargs"),
        ("-l 15+", "such as 15043+1.5"),
        ("-hff a.gguf", "needs a repository"),
        ("--api-key ''", "--api-key is empty"),
    ],
)
def test_wrong_flags_are_named(flags, cause):
    assert cause in failure(*shlex.split(flags))


@pytest.mark.parametrize("flags", ["--api-key one secret", "--apikey=secret"])
def test_a_misplaced_key_is_not_repeated(flags):
    assert "secret" not in failure(*flags.split())


def test_a_wrong_sampling_default_stops_the_start(tiny):
    result = hunch("serve", "--port", 0, "-m", tiny, "--top-p", 2)
    assert (result.returncode, "top-p" in result.stderr) == (2, True)


def test_another_cache_type_becomes_the_nearest():
    assert warnings("-ctk", "q5_0", "-ctv", "q4_0") == ["Warning: -ctk is q8_0, since hunch has no q5_0"]
    assert warnings("-ctk", "q8_0", "-ctv", "iq4_nl") == ["Warning: -ctv is q4_0, since hunch has no iq4_nl"]


@pytest.mark.parametrize("flag", PLAIN_TREE)
def test_a_plain_trees_flag_needs_a_block_drafter(tiny, flag):
    result = hunch("serve", "--port", 0, "-m", tiny, flag, *PLAIN_TREE[flag])
    assert (result.returncode, "a plain tree needs a block drafter" in result.stderr) == (2, True), result.stderr


def test_help_is_short_and_lists_only_known_flags():
    text = hunch("serve", "--lora", "a", "-h").stdout
    assert 30 < text.count("\n") < 80
    assert set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", text)) <= {name for name, _ in FLAGS}
    assert hunch("serve", "--version").stdout == hunch("--version").stdout


def test_sampling_flags_are_the_defaults_of_requests(tiny):
    flags = ("--temp", 1.3, "--top-k", 9, "--top-p", 0.9, "--min-p", 0.01, "--repeat-penalty", 1.2, "-s", 5, "-n", 12)
    [expected] = replies(tiny, "--raw", "abc", *flags)
    with serve(tiny, *flags) as server:
        assert server.json("/completion", {"prompt": "abc"})["content"] == expected["text"]
        assert server.json("/completion", {"prompt": "abc", "seed": 6})["content"] != expected["text"]


def test_a_logit_bias_reaches_the_replies(tiny):
    [token] = hunch("tokenize", "-m", tiny, "--ids", "--no-bos", "z").stdout.strip("[]\n").split(",")
    with serve(tiny, "-l", f"{token}+1000", "-n", 3) as server:
        assert server.json("/completion", {"prompt": "abc"})["content"] == "zzz"


def test_template_flags_reach_the_template(tiny, tmp_path):
    (tmp_path / "t.jinja").write_text("{{ town }} {{ enable_thinking }} {{ reasoning_effort }} {{ clear_thinking }}")
    flags = ("--chat-template-file", tmp_path / "t.jinja", "--chat-template-kwargs", '{"town": "Brest"}')
    with serve(tiny, *flags, "-rea", "off", "--reasoning-effort", "low", "--reasoning-preserve") as server:
        assert prompt_of(server) == "Brest False low False"
    with serve(tiny, "--chat-template", "chatml") as server:
        assert prompt_of(server) == "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"


def test_an_empty_template_file_is_an_error(tmp_path):
    (tmp_path / "t.jinja").write_text("\n")
    assert "t.jinja holds no template" in failure("--chat-template-file", tmp_path / "t.jinja")


def test_variables_stand_for_flags_and_flags_prevail(tiny):
    variables = {"MODEL": str(tiny), "ALIAS": "first,second", "CTX_SIZE": "99", "N_PARALLEL": "3", "UI": "false"}
    env = os.environ | {f"LLAMA_ARG_{name}": value for name, value in variables.items()} | {"LLAMA_API_KEY": "k"}
    with RealServer(HUNCH, "-c", 77, env=env) as server:
        assert "Serving first: a context of 77 tokens, 3 requests at once" in server.log()
        assert server.request("/v1/models").status == 401
        assert server.request("/", headers={"x-api-key": "k"}).status == 404


def test_a_switch_prevails_over_its_variable(tiny, tmp_path):
    shutil.copy(tiny, tmp_path / "other.gguf")
    env = os.environ | {"LLAMA_ARG_UI": "0", "LLAMA_ARG_MODELS_AUTOLOAD": "0"}
    with RealServer(HUNCH, "-m", tiny, "--ui", "--models-autoload", "--models-dir", tmp_path, env=env) as server:
        assert server.request("/").status == 200
        assert any("other" in model["id"] for model in server.json("/v1/models")["data"])


def test_every_variable_has_a_flag_and_a_refused_one_is_named():
    names = re.findall(r'"(LLAMA_\w+)"', (ROOT / "src/cli/commands/serve/flags.cc").read_text())
    refusal = failure(env=os.environ | dict.fromkeys(names, "7") | {"LLAMA_ARG_ENDPOINT_SLOTS": "0"})
    assert all(f"LLAMA_ARG_{name} (" in refusal for name in ("SSL_KEY_FILE", "ROPE_SCALE", "ENDPOINT_SLOTS"))
    assert warnings(env=os.environ | {"LLAMA_ARG_EMBEDDINGS": "false", "LLAMA_ARG_ENDPOINT_SLOTS": "1"}) == []


@pytest.mark.parametrize(
    ("files", "flags", "chosen"),
    [
        ("Q8_0 Q4_K_M", "-hf owner/repo", "Q4_K_M"),
        ("Q8_0", "-hf owner/repo -m elsewhere.gguf", "Q8_0"),
        ("Q8_0 Q4_K_M", "-hfr owner/repo:q8_0", "Q8_0"),
        ("Q8_0 Q4_K_M", "--hf-repo owner/repo:Q4_K_M -hff m-Q8_0.gguf -hft token -hfd owner/repo:Q8_0", "Q8_0"),
    ],
)
def test_hf_chooses_the_file_that_llama_cpp_would(tiny, tmp_path, files, flags, chosen):
    repository = tmp_path / "models--owner--repo"
    snapshot = repository / "snapshots" / ("a" * 40)
    snapshot.mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(snapshot.name)
    for name in files.split():
        (snapshot / f"m-{name}.gguf").write_text("not the one")
    shutil.copy(tiny, snapshot / f"m-{chosen}.gguf")
    with RealServer(HUNCH, *flags.split(), "--offline", env=os.environ | {"HF_HUB_CACHE": str(tmp_path)}) as server:
        assert server.json("/v1/models")["data"][0]["id"].startswith("owner/repo")


def test_a_preset_names_its_repository(tmp_path):
    env = os.environ | {"HF_HUB_CACHE": str(tmp_path)}
    result = hunch("serve", "--fim-qwen-3b-default", "--port", 0, "--offline", env=env)
    assert (result.returncode, "ggml-org/Qwen2.5-Coder-3B-Q8_0-GGUF is not in" in result.stderr) == (3, True)
