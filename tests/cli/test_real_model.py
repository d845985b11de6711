"""SmolLM2 end to end: right against transformers, and the same with speculation as without."""

import json

import pytest
from conftest import ROOT, hunch, peak_kilobytes, real_model, replies, write_lines

TOLERANCE = 0.03

VARIED_PROMPTS = [
    "Explain how a canal lock works",
    "Write a Python function that merges two sorted lists.",
    "List the planets in order, with one fact about each.",
    "Translate into French: The train leaves at nine and the museum opens at ten.",
    "Write a short story about a lighthouse keeper's cat.",
    "What is 17 times 23? Show your work.",
    "Give me a JSON object for a book, with five fields.",
    "Compare bicycles and buses as ways to get to work, in a table.",
    "Write a polite email that asks a landlord to mend a tap.",
    "Copy this, changing 'red' to 'blue': The red kite flew over the red barn, and the red fox watched the red kite.",
    "Why does bread rise?",
    "Write a SQL query for the ten customers with the most orders.",
    "Compose a poem about fog in four stanzas.",
    "Summarise: Tides come from the Moon's pull. The Sun adds to it. When they line up, tides are strongest.",
    "Give step-by-step directions for making lentil soup.",
    "你好，请介绍一下你自己。",
    "What are the arguments for and against daylight saving time?",
    'Fix this C code: int main() { printf("hi") return 0 }',
    "Count from 1 to 60.",
    "Plan a three-day walking trip with a packing list.",
]


def reference_file(size):
    return ROOT / f"tests/data/smollm2-{size.lower()}.jsonl"


def outcome(reply):
    return {key: value for key, value in reply.items() if key != "timings"}


def assert_same_without_drafts(model, *flags):
    """The drafted lines run one at a time, since a full batch leaves no rows for drafts."""
    plain, drafted = replies(model, *flags, "--drafters", "none"), replies(model, *flags, "-np", 1)
    assert [outcome(each) for each in drafted] == [outcome(each) for each in plain]
    assert all(each["timings"]["passes"] == len(each["ids"]) for each in plain)
    assert sum(each["timings"].get("draft_n_accepted", 0) for each in drafted) > 0
    return drafted


@pytest.mark.parametrize("size", ["135M", "360M"])
def test_f32_agrees_with_transformers(size, tmp_path):
    model = tmp_path / "f32.gguf"
    assert hunch("convert", real_model(size), "-o", model, "--type", "f32").returncode == 0
    answers = replies(model, "-f", reference_file(size), "--temp", 0, "-n", 40, "--top-logprobs", 10)
    model.unlink()
    for line, answer in zip(reference_file(size).read_text().splitlines(), answers, strict=True):
        expected = json.loads(line)
        assert answer["prompt_ids"] == expected["prompt_ids"]
        for step, top in enumerate(expected["top5"]):
            ours = dict(answer["top_logprobs"][step])
            assert [ours[token] for token, _ in top] == pytest.approx([value for _, value in top], abs=TOLERANCE)
            if answer["ids"][step] != expected["reply_ids"][step]:
                assert top[0][1] - top[1][1] < TOLERANCE
                break


def test_peak_memory_is_little_more_than_the_file(smol, tmp_path):
    model = tmp_path / "f32.gguf"
    assert hunch("convert", smol, "-o", model, "--type", "f32").returncode == 0
    assert peak_kilobytes("run", "-m", model, "hi", "-n", 8) * 1024 < 1.1 * model.stat().st_size + 100e6
    model.unlink()


def test_the_rendered_prompts_tokenize_as_transformers_does(smol, tmp_path):
    cases = [json.loads(line) for line in reference_file("135M").read_text().splitlines()]
    prompts = write_lines(tmp_path / "p.jsonl", [{"prompt": case["rendered"]} for case in cases])
    answers = replies(smol, "-f", prompts, "--raw", "-n", 0)
    assert [each["prompt_ids"] for each in answers] == [case["prompt_ids"] for case in cases]


@pytest.mark.parametrize(
    ("label", "temperature", "tokens"),
    [*(pytest.param(label, 0, 300, marks=pytest.mark.long) for label in ("q8_0", "q4_k_m")), ("q8_0", 0.8, 60)],
)
def test_speculation_changes_no_reply(smol, tmp_path, label, temperature, tokens):
    model = tmp_path / "m.gguf"
    assert hunch("convert", smol, "-o", model, "--type", label).returncode == 0
    prompts = write_lines(tmp_path / "p.jsonl", [{"prompt": prompt} for prompt in VARIED_PROMPTS])
    assert_same_without_drafts(
        model, "-f", prompts, "--temp", temperature, "--seed", 1, "-n", tokens, "--top-logprobs", 2
    )


@pytest.mark.parametrize("temperature", [0, 0.8])
def test_a_draft_model_changes_no_reply(smol, tmp_path, temperature):
    prompts = write_lines(tmp_path / "p.jsonl", [{"prompt": prompt} for prompt in VARIED_PROMPTS[:3]])
    flags = ("-f", prompts, "--temp", temperature, "--seed", 1, "-n", 40, "-md", smol, "--draft-passes", 2)
    drafted = assert_same_without_drafts(real_model("360M"), *flags)
    assert all(each["timings"]["drafters"]["model"]["share"] > 0.1 for each in drafted)


def test_log_probabilities_are_real_under_speculation(smol):
    [reply] = assert_same_without_drafts(
        smol, "Repeat 'green tea' ten times", "--temp", 0, "--seed", 1, "-n", 60, "--top-logprobs", 3
    )
    assert all(
        step[0][0] == token and step[2][1] < step[0][1] < 0
        for token, step in zip(reply["ids"], reply["top_logprobs"], strict=True)
    )


def test_penalties_are_the_same_for_a_hundred_seeds(smol, tmp_path):
    prompts = write_lines(tmp_path / "p.jsonl", [{"prompt": "Keep going: la la la"}] * 100)
    penalties = ("--repeat-penalty", 1.05, "--frequency-penalty", 0.05, "--presence-penalty", 0.05)
    answers = assert_same_without_drafts(smol, "-f", prompts, "--raw", "--seed", 1, "-n", 12, *penalties)
    assert len({each["text"] for each in answers}) > 10


@pytest.mark.parametrize(("stop", "text"), [("HALT", " cat "), ("t HA", " ca")])
def test_a_stop_string_inside_a_copy(smol, stop, text):
    prompt = "ant bee cat HALT dog\n" * 4 + "ant bee"
    [reply] = assert_same_without_drafts(smol, prompt, "--raw", "--temp", 0, "--seed", 1, "--stop", stop)
    assert (reply["text"], reply["finish_reason"]) == (text, "stop")
    assert reply["timings"]["predicted_n"] == len(reply["ids"]) <= 4


def test_threads_and_instruction_sets_change_no_bit(smol):
    flags = ("Why is the sky blue?", "--raw", "--seed", 3, "-n", 8, "--top-logprobs", 5)
    expected = outcome(replies(smol, *flags)[0])
    for machine in (("-t", 1), ("-t", 3), ("--isa", "scalar")):
        assert outcome(replies(smol, *flags, *machine)[0]) == expected


# A change here breaks users' seeded output: it pins conversion, the kernels and the sampler together.
def test_the_recorded_logits_hash_and_seeded_reply(smol):
    report = json.loads(hunch("bench", "steps", "-m", smol, "-c", 300, "--rows", 1, "--repeats", 1, "--json").stdout)
    assert report["logits_hash"] == "6652dff2b4e51ad3"
    assert replies(smol, "Why is the sky blue?", "--seed", 42, "-n", 12)[0]["ids"] == [
        504,
        6376,
        314,
        4461,
        975,
        282,
        253,
        980,
        1217,
        13739,
        43464,
        24484,
    ]
