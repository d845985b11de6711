import json

import pytest
from conftest import hunch, replies, write_lines
from stages import Stage

USAGE = 2
POLICIES = [
    ["--accept-threshold", 0.7],
    ["--split-probability", 0.3],
    ["--window", 2],
    ["--pipeline-depth", 64, "--window", 1],
]


@pytest.fixture
def bench(tiny, tmp_path):
    """Replies of 12 tokens are too short to loop."""
    prompts = write_lines(tmp_path / "prompts.jsonl", [{"prompt": "one two one two"}, {"prompt": "three"}])
    return lambda *flags: hunch("bench", "stages", "-m", tiny, "-t", 1, "-n", 12, "-f", prompts, *flags)


def report(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def token_milliseconds(mode):
    return mode["predicted_ms"] / mode["predicted_n"]


def test_every_mode_gives_the_same_ids_over_a_slow_link(bench):
    measured = report(
        bench("--modes", "local,plain,serial,pipelined", "--delay", 2, "--jitter", 2, "--bandwidth", 500, "--json")
    )
    assert measured["same_ids"] and not measured["simulated"]
    assert list(measured["modes"]) == ["local", "plain", "serial", "pipelined"]
    assert measured["modes"]["plain"]["draft_n"] == 0
    assert token_milliseconds(measured["modes"]["plain"]) >= 4, "each token crosses two delayed links"


def test_a_simulated_plain_token_costs_its_step_and_every_link(bench):
    ring = ["--machines", 8, "--delay", 5, "--row-width", 8192, "--bandwidth", 262.144]
    simulated = report(bench("--simulate", "--costs", "100,0", *ring, "--json"))
    assert simulated["same_ids"] and simulated["simulated"]
    assert token_milliseconds(simulated["modes"]["plain"]) == pytest.approx(100 + 8 * (5 + 1))


def test_a_simulation_with_given_costs_repeats_and_pays_for_lost_packets(bench):
    ring = ["--simulate", "--costs", "100,5", "--row-width", 2048, "--shared-cores", 1, "--json"]
    lossy = report(bench(*ring, "--loss", 5))
    assert lossy == report(bench(*ring, "--loss", 5))
    assert token_milliseconds(lossy["modes"]["plain"]) > token_milliseconds(report(bench(*ring))["modes"]["plain"])


def test_a_simulation_without_costs_charges_the_work_on_the_planned_layers(bench):
    result = bench("--simulate", "--delay", 5, "--json")
    assert "Running with --layers 1,1" in result.stderr
    assert token_milliseconds(report(result)["modes"]["plain"]) > 2 * 5


def test_running_stages_can_be_measured(bench, tiny):
    with Stage(tiny, "--secure") as stage:
        measured = report(bench("--stage", stage.join, "--json"))
    assert measured["same_ids"] and measured["machines"] == 2 and measured["modes"]["pipelined"]["predicted_n"] > 0


def test_plain_decoding_takes_only_the_shortest_prompts(tiny, tmp_path):
    texts = ["long " * 60, "one", "two", "long " * 50, "three"]
    prompts = write_lines(tmp_path / "prompts.jsonl", [{"prompt": text} for text in texts])
    flags = ["-m", tiny, "-n", 2, "-f", prompts, "--simulate", "--costs", "1,1", "--delay", 0, "--json"]
    modes = report(hunch("bench", "stages", *flags))["modes"]
    assert (modes["plain"]["predicted_n"], modes["serial"]["predicted_n"]) == (3, 5)
    assert modes["plain"]["prompt_ms"] < 250, "a long prompt has so many tokens"


def test_the_table_says_whether_it_was_measured(bench):
    assert bench("--delay", 0).stdout.startswith("Measured: 2 machines")
    assert bench("--simulate").stdout.startswith("Simulated: 2 machines")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--machines", 1], "--machines"),
        (["--delay", -1], "--delay"),
        (["--bandwidth", 0], "--bandwidth"),
        (["--modes", "fast"], "fast"),
        (["--costs", "1,1"], "--simulate"),
        (["--simulate", "--costs", "0,1"], "a step"),
        (["--loss", 1], "--simulate"),
        (["--simulate", "--loss", 11], "--loss"),
        (["--simulate", "--shared-cores", 0], "--shared-cores"),
        (["--simulate", "--layers", "1,5"], "--layers"),
        (["--stage", "@joins.txt", "--delay", 5], "--stage"),
        (["--accept-threshold", 1.5], "threshold"),
        (["--split-probability", -1], "split"),
        (["--window", 0], "window"),
        (["--pipeline-depth", 65], "depth"),
    ],
)
def test_a_bad_setting_is_named(bench, flags, cause):
    result = bench(*flags)
    assert result.returncode == USAGE and cause in result.stderr


@pytest.mark.parametrize("policy", POLICIES)
def test_no_policy_changes_a_reply(smol, policy):
    request = ["-n", 24, "--seed", 5, "Repeat three times: the quick brown fox."]
    assert replies(smol, *request, *policy)[0]["ids"] == replies(smol, *request, "--drafters", "none")[0]["ids"]


def test_a_simulated_ring_takes_pinned_layers(bench):
    result = bench("--simulate", "--costs", "100,5", "--layers", "1,1", "--modes", "local,pipelined", "--json")
    assert report(result)["same_ids"]
