"""hunch info, hunch perplexity, the cache types, and the memory check."""

import json
import math
import resource

import pytest
from conftest import hunch, peak_kilobytes, replies


def report(*args, **options):
    result = hunch(*args, "--json", **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_info_describes_the_file_and_the_cache(tiny):
    info = report("info", tiny, "-c", 640, "-t", 3, "--isa", "scalar")
    assert (info["architecture"], info["layers"], info["isa"], info["threads"]) == ("llama", 2, "scalar", 3)
    assert {name: use["tensors"] for name, use in info["types"].items()} == {"Q8_0": 16, "F32": 5}
    positions, heads = 640 + 64, 2 * 2
    assert info["memory"]["cache"] == positions * heads * (24 + 32) * 2
    assert report("info", tiny, "-c", 640, "-ctk", "q8_0", "-ctv", "Q8_0")["memory"]["cache"] == positions * heads * (
        34 + 34
    )
    nibbles = report("info", tiny, "-c", 640, "-ctk", "q4_0", "-ctv", "q4_0")
    assert nibbles["memory"]["cache"] == positions * heads * (18 + 18)
    assert "it fits" in hunch("info", "-m", tiny, "-c", 640).stdout


def test_the_memory_estimate_is_close(smol):
    estimate = report("info", smol, "-c", 1024)["memory"]["total"]
    assert 0.8 < peak_kilobytes("run", "-m", smol, "-n", 20, "word " * 970) * 1024 / estimate < 1.15


def test_a_model_that_cannot_fit_is_refused_with_the_figures(smol):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (120 << 20, 120 << 20))

    result = hunch("run", "-m", smol, "hi", preexec_fn=limit)
    assert result.returncode == 6
    assert "does not fit in memory: it needs 144 MB for its weights" in result.stderr
    assert "it does not fit" in hunch("info", smol, preexec_fn=limit).stdout
    assert "cannot allocate" in hunch("run", "-m", smol, "hi", "--no-memory-check", preexec_fn=limit).stderr


def test_perplexity_scores_the_second_half_of_each_chunk(tiny):
    text = "Seven grey\r\ngeese flew home"
    surprises = []
    for chunk in (text[:12], text[12:24]):
        for end in range(7, 12):
            [reply] = replies(tiny, "--raw", "-n", 1, "--top-logprobs", 258, "--", chunk[:end])
            surprises.append(-dict(reply["top_logprobs"][0])[ord(chunk[end])])
    result = report("perplexity", "-m", tiny, "-f", "-", "-c", 12, input=text)
    assert (result["chunks"], result["scored_tokens"]) == (2, 10)
    assert result["perplexity"] == pytest.approx(math.exp(sum(surprises) / 10), rel=1e-5)
    assert report("perplexity", "-m", tiny, "-f", "-", "-c", 12, "--chunks", 1, input=text)["chunks"] == 1


def test_perplexity_needs_a_whole_chunk(tiny):
    result = hunch("perplexity", "-m", tiny, "-f", "-", input="short")
    assert (result.returncode, "the text has 5 tokens, and a chunk needs 512" in result.stderr) == (2, True)


def test_a_q8_0_cache_is_close_to_f16_and_exact_under_speculation(smol, tmp_path):
    # With quantised weights, any change moves a log-probability by about 0.1, since activations then round differently.
    model = tmp_path / "f16.gguf"
    assert hunch("convert", smol, "-o", model, "--type", "f16").returncode == 0
    cache = ("-ctk", "q8_0", "-ctv", "q8_0")
    flags = ("Name three rivers.", "--temp", 0, "-n", 40, "--top-logprobs", 2)
    [plain] = replies(model, *flags, *cache, "--drafters", "none")
    [drafted] = replies(model, *flags, *cache, "--tree-size", 6)
    [wide] = replies(model, *flags)
    assert drafted["top_logprobs"] == plain["top_logprobs"] != wide["top_logprobs"]
    assert plain["top_logprobs"][0][0] == pytest.approx(wide["top_logprobs"][0][0], abs=0.2)
