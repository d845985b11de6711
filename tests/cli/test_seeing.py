"""A chat with pictures, from the request to its log-probabilities, against transformers; and real SmolVLM reading."""

import base64
import io

import numpy as np
import pytest
from conftest import fetched, replies, serve
from PIL import Image, ImageDraw, ImageFont
from seers import recorded
from servers import wait_until
from test_image_encoders import SMOLVLM, converted_seer, every_case, read_file
from vision_cases import CHAT, REPLY, VOCABULARY, picture

FLAGS = ("-c", 512, "-t", 1, "--cold")


def part_of(each):
    if isinstance(each, str):
        return {"type": "text", "text": each}
    file = io.BytesIO()
    Image.fromarray(picture(*each)).save(file, "PNG")
    url = "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
    return {"type": "image_url", "image_url": {"url": url}}


def error_in_chat(case, server):
    """The largest among the 20 likeliest tokens, at each position of the forced reply."""
    body = {"messages": [{"role": "user", "content": [part_of(each) for each in CHAT]}], "max_tokens": len(REPLY)}
    body |= {"temperature": 0, "logit_bias": {str(ord(REPLY[0])): 100}, "logprobs": True, "top_logprobs": 20}
    reply = server.json("/v1/chat/completions", body)
    (choice,) = reply["choices"]
    assert (choice["message"]["content"], reply["usage"]["prompt_tokens"]) == (REPLY, recorded(case)["prompt_tokens"])
    expected = np.reshape(recorded(case)["logprobs"], (len(REPLY), VOCABULARY))
    steps = zip(choice["logprobs"]["content"], expected, strict=True)
    return max(abs(top["logprob"] - row[top["id"]]) for step, row in steps for top in step["top_logprobs"])


@every_case
def test_log_probabilities_are_those_of_transformers(tmp_path, case):
    with serve(converted_seer(tmp_path, case)[0], *FLAGS) as server:
        assert error_in_chat(case, server) <= recorded(case)["logprobs_tolerance"]


@pytest.mark.parametrize(("case", "is_joint"), [("gemma4", True), ("gemma4-joint", False)])
def test_the_other_kind_of_attention_would_be_noticed(tmp_path, case, is_joint):
    model, encoder = converted_seer(tmp_path, case)
    read_file(encoder).changed({"vision.is_joint": is_joint}).write(encoder)
    with serve(model, *FLAGS) as server:
        assert error_in_chat(case, server) > recorded(case)["logprobs_tolerance"]


def test_a_server_wakes_with_the_new_encoder(tmp_path):
    model, encoder = converted_seer(tmp_path, "smolvlm")
    right, tolerance = read_file(encoder), recorded("smolvlm")["logprobs_tolerance"]
    right.changed({"vision.image_mean": [0.0] * 3}).write(encoder)
    with serve(model, *FLAGS, "--sleep-idle-seconds", 1) as server:
        assert error_in_chat("smolvlm", server) > tolerance
        right.write(encoder)
        wait_until(lambda: server.json("/props")["is_sleeping"])
        assert error_in_chat("smolvlm", server) <= tolerance


@pytest.mark.parametrize("words", ["PURPLE ELEPHANT", "Invoice 4827"])
def test_smolvlm_reads_the_words_in_a_picture(tmp_path, words):
    sign = Image.new("RGB", (800, 200), "white")  # one row of tiles
    ImageDraw.Draw(sign).text((400, 100), words, "black", ImageFont.load_default(72), anchor="mm")
    sign.save(tmp_path / "sign.png")
    question = "What does the text in the image say?"
    (reply,) = replies(fetched(SMOLVLM), "--image", tmp_path / "sign.png", "--temp", 0, "-n", 24, "--cold", question)
    assert words.lower() in reply["text"].lower()
