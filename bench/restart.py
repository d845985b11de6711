"""Times a long prompt's first token at the client, cold and after a restart: restart.py MODEL TEXT_FILE"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

from server_process import Json, call, running

HUNCH = str(Path(__file__).parent.parent / "build/hunch")


def first_token(options: argparse.Namespace, folder: str) -> tuple[float, float, Json]:
    """The seconds of the start and of the request, and the reply."""
    start = time.monotonic()
    with running([HUNCH, "serve", "-m", options.model, "--cold", "--cache-dir", folder]) as server:
        loading = time.monotonic() - start
        tokens = json.loads(call(server.url, "/tokenize", {"content": options.text.read_text()})[1])["tokens"]
        if len(tokens) < options.tokens:
            sys.exit(f"{options.text} has only {len(tokens)} tokens")
        body = {"prompt": tokens[: options.tokens], "n_predict": 1, "n_probs": 20, "seed": 1}
        start = time.monotonic()
        reply = json.loads(call(server.url, "/completion", body)[1])
        return loading, time.monotonic() - start, reply


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("text", type=Path)
    parser.add_argument("--tokens", type=int, default=4000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for _ in range(options.rounds):
        with tempfile.TemporaryDirectory(dir=".") as folder:  # /tmp may be in memory
            (_, cold, expected), (loading, warm, reply) = first_token(options, folder), first_token(options, folder)
        if reply["completion_probabilities"] != expected["completion_probabilities"]:
            sys.exit("the log-probabilities differ")
        print(
            f"cold {cold:.2f} s, restarted {warm:.2f} s: {cold / warm:.1f}x, the same bits; "
            f"{reply['timings']['cache_n']} tokens from disk, after a start of {loading:.1f} s"
        )


if __name__ == "__main__":
    main()
