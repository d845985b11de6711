"""Times the first token after one picture, and the decoding after it, on several servers in turn.

    bench/images.py a.png b.jpg --server "hunch=build/hunch serve -m model.gguf --mmproj mmproj.gguf -t 2" \\
        --server "llama.cpp=PATH/llama-server -m model.gguf --mmproj mmproj.gguf -t 2"

Each picture is one round, so that no cache knows it. The first server is the baseline.
"""

import argparse
import base64
import json
import mimetypes
import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from server_process import add_server_option, call, running_all, summary


@dataclass
class Timing:
    prompt_tokens: int
    first_token: float  # seconds: the whole request less its decoding, so reading and resizing the picture count
    rate: float


def ask(url: str, picture: Path, question: str, tokens: int) -> Timing:
    data = f"data:{mimetypes.guess_type(picture)[0]};base64,{base64.b64encode(picture.read_bytes()).decode()}"
    content = [{"type": "image_url", "image_url": {"url": data}}, {"type": "text", "text": question}]
    body = {"messages": [{"role": "user", "content": content}], "temperature": 0, "max_tokens": tokens}
    start = time.perf_counter()
    status, text = call(url, "/v1/chat/completions", body)
    seconds = time.perf_counter() - start
    if status != 200:
        sys.exit(f"{url} answered {status}: {text[:300]!r}")
    reply = json.loads(text)
    decoding, decoded = reply["timings"]["predicted_ms"] / 1000, reply["timings"]["predicted_n"] - 1
    print(f"  {picture.name}: {reply['choices'][0]['message']['content']!r}", file=sys.stderr)
    return Timing(reply["usage"]["prompt_tokens"], seconds - decoding, max(decoded, 1) / decoding)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pictures", type=Path, nargs="+")
    add_server_option(parser)
    parser.add_argument("--question", default="Describe this picture in detail.")
    parser.add_argument("--tokens", type=int, default=128)
    options = parser.parse_args()

    with running_all(options.server) as urls:
        rounds = [
            [ask(url, each, options.question, options.tokens) for url in urls.values()] for each in options.pictures
        ]
    print("| Server | Prompt tokens | First token, s | The first's speed | Decoding, tok/s | The first's speed |")
    print("|---|---|---|---|---|---|")
    for index, name in enumerate(urls):
        pairs = [(each[0], each[index]) for each in rounds]
        cells = [
            name,
            ", ".join(str(own.prompt_tokens) for _, own in pairs),
            f"{statistics.median(own.first_token for _, own in pairs):.1f}",
            summary([own.first_token / first.first_token for first, own in pairs]),
            f"{statistics.median(own.rate for _, own in pairs):.1f}",
            summary([first.rate / own.rate for first, own in pairs]),
        ]
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
