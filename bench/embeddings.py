"""Times /v1/embeddings on several servers, in alternating rounds, and compares their vectors.

    bench/embeddings.py texts.txt --server "hunch=build/hunch serve -m model.gguf -t 2" \\
        --server "llama.cpp=PATH/llama-server -m model.gguf -t 2 --embeddings"

Each line of the file is a text, and a request has `--batch` of them. The first server is the baseline.
"""

import argparse
import base64
import json
import math
import statistics
import sys
import time
from array import array
from pathlib import Path

from server_process import add_server_option, call, running_all, summary

Vector = list[float]


def embed(url: str, texts: list[str], batch: int) -> tuple[float, list[Vector]]:
    """Texts a second, and the vectors."""
    start = time.perf_counter()
    replies = [
        call(url, "/v1/embeddings", {"input": texts[first : first + batch], "encoding_format": "base64"})
        for first in range(0, len(texts), batch)
    ]
    rate = len(texts) / (time.perf_counter() - start)
    vectors = []
    for status, body in replies:
        if status != 200:
            sys.exit(f"{url} answered {status}: {body[:300]!r}")
        vectors += [list(array("f", base64.b64decode(item["embedding"]))) for item in json.loads(body)["data"]]
    return rate, vectors


def cosine(a: Vector, b: Vector) -> float:
    return sum(x * y for x, y in zip(a, b, strict=True)) / math.hypot(*a) / math.hypot(*b)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("texts", type=Path, nargs="+", help="each file is timed by itself")
    add_server_option(parser)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    with running_all(options.server) as urls:
        print("| Texts | Server | Texts a second | The first's speed over it | Least cosine with the first |")
        print("|---|---|---|---|---|")
        for path in options.texts:
            texts = path.read_text(encoding="utf-8-sig").splitlines()
            for url in urls.values():
                embed(url, texts[: options.batch], options.batch)
            rounds = [[embed(url, texts, options.batch) for url in urls.values()] for _ in range(options.rounds)]
            for index, name in enumerate(urls):
                rate = statistics.median(each[index][0] for each in rounds)
                speed = summary([each[0][0] / each[index][0] for each in rounds])
                least = min(map(cosine, rounds[0][0][1], rounds[0][index][1]))
                print(f"| {path.name} | {name} | {rate:.0f} | {speed} | {least:.5f} |")


if __name__ == "__main__":
    main()
