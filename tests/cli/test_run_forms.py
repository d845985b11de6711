"""The ways to give `hunch run` its model, its input, its thinking and the shape of its answer."""

import json
import shutil
import subprocess

import pytest
from conftest import HUNCH, hunch, replies, serve, write_lines
from seeded_checkpoint import write_checkpoint
from test_families import CASES, tensors_of

RAW = ("--raw", "--json", "-n", 0)


def asked(*args, **options):
    result = hunch("run", *args, *RAW, **options)
    assert result.returncode == 0, result.stderr
    return bytes(json.loads(result.stdout)["prompt_ids"]).decode()


@pytest.fixture
def env(home, tiny):
    for name in ("maker/Tiny-GGUF/Tiny-Q8_0", "maker/Twin/Twin-Q8_0", "maker/Twin/Twin-Q4_0"):
        file = home[0] / f".lmstudio/models/{name}.gguf"
        file.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(tiny, file)
    return home[1]


def test_the_first_word_may_be_the_model(tiny, env):
    assert asked(tiny, "hi") == asked("-t", 1, tiny, input="hi") == asked("tiny-gguf", input="hi", env=env) == "hi"
    assert "typo: no such file" in hunch("run", "typo", "-f", "-", input="hi", env=env).stderr
    assert asked("-m", tiny, "other.gguf") == "other.gguf"
    assert "put the prompt in quotes" in hunch("run", "-m", tiny, "two", "words").stderr


@pytest.mark.parametrize("word", ["hello", "TCP/IP", "1/2", "12:30", "note:this", "what is x.gguf", "tiny"])
def test_a_word_that_is_no_model_stays_the_prompt_of_the_default_model(env, word):
    assert "SmolLM2-1.7B-Instruct is not in" in hunch("run", word, env=env).stderr


@pytest.mark.parametrize("word", ["x.gguf", "owner/some-repo", "owner/repo:Q4_0", "llama3:8b"])
def test_a_word_that_looks_like_a_model_is_never_a_prompt(env, word):
    assert f"{word} is taken for the model" in hunch("run", word, env=env).stderr
    result = hunch("run", word, input="hi", env=env)
    assert (result.returncode, result.stderr.startswith(f"hunch: {word}")) == (3, True)


def test_short_names_and_near_misses(env):
    assert asked("twin:q4_0", "hi", env=env) == "hi"
    assert "several models: maker/Twin:Q4_0, maker/Twin:Q8_0" in hunch("run", "twin", "hi", env=env).stderr
    for command in (["run", "tiny-guff", "hi"], ["info", "makr/Tiny-GGUF"], ["rm", "tiny-gguf"], ["run", "tiny"]):
        assert "did you mean maker/Tiny-GGUF:Q8_0?" in hunch(*command, env=env).stderr
    assert "did you mean" not in hunch("info", "unlike", env=env).stderr


def test_other_commands_take_the_model_first(tiny, env):
    assert json.loads(hunch("tokenize", "tiny-gguf", "hi", "--ids", env=env).stdout) == list(b"hi")
    assert hunch("template", tiny, "-f", "-", input='{"messages": [{"role": "user", "content": "é"}]}').stdout.count(
        "é"
    )
    assert json.loads(hunch("perplexity", tiny, "-f", "-", "-c", 8, "--json", input="a" * 16).stdout)["chunks"] == 2
    assert "absent.gguf: no such file" in hunch("serve", "absent.gguf", "--port", 0).stderr


def test_teach_bench_and_stage_take_the_model_first(tiny, tmp_path, home):
    env = home[1]  # which lacks the default model
    taught = hunch("teach", tiny, "-f", "-", "-o", tmp_path / "corpus", "-n", 3, input="hi\n", env=env)
    assert taught.returncode == 0, taught.stderr
    assert len(next((tmp_path / "corpus").glob("shard-*.jsonl")).read_text().splitlines()) == 1
    for command in (["decode", tiny, "-n", 2], ["stages", tiny, "-n", 2, "--simulate", "--costs", "1,1"]):
        result = hunch("bench", *command, "-t", 1, "--json", env=env)
        assert result.returncode == 0 and json.loads(result.stdout), result.stderr
    assert "absent.gguf: no such file" in hunch("bench", "steps", "absent.gguf", env=env).stderr
    command = [HUNCH, "stage", tiny, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=env) as stage:
        join = stage.stdout.readline()
        stage.terminate()
    assert "127.0.0.1" in join and stage.returncode == 0


def test_hf_is_never_taken_for_help(env):
    assert "owner/repo is not in" in hunch("run", "-hf", "owner/repo", "hi", env=env).stderr
    result = hunch("info", "-hf", "owner/repo", env=env)
    assert (result.returncode, result.stdout, "-hf cannot be used here" in result.stderr) == (2, "", True)


def test_a_tag_converts_a_safetensors_repository(home, tmp_path):
    folder, env = home
    repository = folder / ".cache/huggingface/hub/models--owner--repo"
    snapshot = repository / "snapshots" / ("a" * 40)
    snapshot.parent.mkdir(parents=True)
    write_checkpoint(snapshot, CASES["qwen3"]["config"], tensors_of(CASES["qwen3"]))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(snapshot.name)

    def bits(*model):
        result = hunch("run", *model, "hello", "--raw", "--json", "-n", 2, "--temp", 0, "--top-logprobs", 2, env=env)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)["top_logprobs"]

    def names():
        return [model["name"] for model in json.loads(hunch("list", "--json", env=env).stdout)["models"]]

    hunch("convert", snapshot, "-o", tmp_path / "q4.gguf", "--type", "q4_k_m")
    small = bits(tmp_path / "q4.gguf")
    assert bits("repo:q4_k_m") == bits("owner/repo:Q4_K_M") == small != bits("owner/repo")
    assert bits("-hf", "owner/repo") == bits("owner/repo:Q8_0") == bits("owner/repo")
    assert hunch("info", "owner/repo:F16", env=env).returncode == 0
    assert names() == ["owner/repo", "owner/repo:F16", "owner/repo:Q4_K_M"]
    assert hunch("rm", "owner/repo:F16", env=env).returncode == hunch("rm", "-y", "owner/repo", env=env).returncode == 0
    assert (names(), bits("owner/repo:Q4_K_M")) == (["owner/repo:Q4_K_M"], small)
    assert hunch("rm", "owner/repo:Q4_K_M", env=env).returncode == 0
    assert not list((folder / ".cache/hunch/converted").iterdir())


def test_piped_text_or_a_file_comes_before_the_prompt(tiny, tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("a\nb\n")
    with notes.open("rb", buffering=0) as file:
        assert asked(tiny, "Q", stdin=file) == asked(tiny, "Q", input="a\nb\n") == "a\nb\n\nQ"
        file.seek(2)  # as `while read` leaves it
        assert asked(tiny, "Q", stdin=file) == asked(tiny, "Q", input="") == "Q"
    assert asked(tiny, "Q", "-f", notes) == "a\nb\n\nQ"


def test_a_slow_writer_is_waited_for_with_a_notice(tiny, tmp_path):
    script = '(until grep -qs /dev/null err; do sleep 0.1; done; echo late) | "$@" 2>err'
    command = ["bash", "-c", script, "-", HUNCH, "run", tiny, "Q", *map(str, RAW)]
    output = subprocess.check_output(command, cwd=tmp_path, start_new_session=True, timeout=120)
    assert bytes(json.loads(output)["prompt_ids"]) == b"late\n\nQ"


def test_thoughts_stay_out_of_piped_output_and_of_the_text(thinker):
    flags = ("hi", "-n", 20, "--seed", 1)
    [thought], [direct] = replies(thinker, *flags, "--think"), replies(thinker, *flags, "--no-think")
    assert (thought["text"], bool(thought["reasoning"]), bool(direct["text"])) == ("", True, True)
    assert "reasoning" not in direct
    piped = hunch("run", thinker, *flags)
    assert (piped.stdout, "while the model was thinking" in piped.stderr) == ("\n", True)


def test_a_reply_is_split_as_the_server_splits_it(thinker, tmp_path):
    line = {"messages": [{"role": "user", "content": "hi"}], "seed": 1, "reasoning_budget": 5, "max_tokens": 40}
    with serve(thinker, "-c", 256, "-t", 1) as server:
        message = server.json("/v1/chat/completions", line)["choices"][0]["message"]
    [reply] = replies(thinker, "-f", write_lines(tmp_path / "p.jsonl", [line]))
    assert (reply["reasoning"], reply["text"]) == (message["reasoning_content"], message["content"])
    assert reply["text"] and "think>" not in reply["text"]


def test_a_schema_or_a_grammar_binds_the_answer(tiny, tmp_path):
    schema = json.dumps({"enum": ["yes", "no"]})
    (tmp_path / "s.json").write_text(schema, "utf-8-sig")
    (tmp_path / "g.gbnf").write_text('root ::= "ab" [0-9]\r\n')
    for given in (schema, tmp_path / "s.json"):
        assert json.loads(hunch("run", tiny, "hi", "--json-schema", given, "--seed", 1).stdout) in ("yes", "no")
    for raw in ([], ["--raw"]):
        assert replies(tiny, "hi", "--grammar-file", tmp_path / "g.gbnf", *raw)[0]["text"][:-1] == "ab"
    assert hunch("run", tiny, "hi", "--json-schema", "{").returncode == 2
    assert hunch("run", tiny, "hi", "--json-schema", tmp_path / "absent").returncode == 3
